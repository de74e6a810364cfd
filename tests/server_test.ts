import assert from "node:assert/strict";
import { type Endpoints, serve } from "../lib/server.ts";
import { memoryLog } from "./report/support.ts";

function start(endpoints: Partial<Endpoints> = {}, address = "127.0.0.1:0") {
  const log = memoryLog();
  const server = serve(address, { metrics: () => "up 1\n", readiness: () => [], ...endpoints }, log);
  async function get(path: string) {
    const response = await fetch(`http://${log.lines[0]!.address}${path}`);
    return [response.status, await response.text()];
  }
  return { ...server, log, get, [Symbol.asyncDispose]: server.close };
}

Deno.test("the logged address serves metrics and health, and nothing else", async () => {
  await using server = start();
  assert.deepEqual(server.log.lines, [{ level: "info", msg: "Listening", address: server.address }]);
  assert.deepEqual(await server.get("/metrics?x=1"), [200, "up 1\n"]);
  assert.deepEqual(await server.get("/live"), [200, "alive"]);
  assert.deepEqual(await server.get("/healthz"), [200, "ok"]);
  assert.deepEqual(await server.get("/debug/pprof/"), [404, "not found"]);
});

Deno.test("readiness says what is wrong, and leaves liveness alone", async () => {
  let problems = ["secrets have not synced"];
  await using server = start({ readiness: () => problems });
  assert.deepEqual(await server.get("/readyz"), [503, "secrets have not synced"]);
  assert.deepEqual(await server.get("/live"), [200, "alive"]);
  problems = [];
  assert.deepEqual(await server.get("/readyz"), [200, "ok"]);
});

Deno.test("a scrape that fails is logged and ends nothing", async () => {
  await using server = start({ metrics: () => assert.fail("broken") });
  assert.deepEqual(await server.get("/metrics"), [500, "internal error"]);
  assert.equal(server.log.lines[1]!.error, "broken");
  assert.deepEqual(await server.get("/live"), [200, "alive"]);
});

Deno.test("an IPv6 address is served, or named in the error where the machine has none", async () => {
  try {
    Deno.listen({ hostname: "::1", port: 0 }).close();
  } catch {
    return assert.throws(() => start({}, "[::1]:0"), /Cannot listen on "\[::1\]:0"/);
  }
  await using server = start({}, "[::1]:0");
  assert.deepEqual(await server.get("/live"), [200, "alive"]);
});

Deno.test("a port in use and a malformed address are errors that name the cause", async () => {
  await using server = start();
  assert.throws(() => start({}, server.address), /Cannot listen on "127.0.0.1:\d+": the port is already in use/);
  for (const address of ["9090", "::1:80", "localhost:", "localhost:65536"]) {
    assert.throws(() => start({}, address), /expected host:port/);
  }
});

Deno.test("a client that never finishes its request does not hold up closing", async () => {
  const server = start();
  using client = await Deno.connect({ hostname: "127.0.0.1", port: Number(server.address.split(":")[1]) });
  await client.write(new TextEncoder().encode("GET /live HTTP/1.1\r\n"));
  await server.get("/live");
  await server.close();
  await assert.rejects(server.get("/live"));
});
