import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import type { ApiRequest, FinishedRequest } from "../../lib/api/types.ts";
import { findCredentials } from "../../lib/kube/auth/credentials.ts";
import { KubeClient, type KubeClientOptions } from "../../lib/kube/client.ts";
import { eventually } from "../support/cluster.ts";
import { createAuthority } from "../support/tls.ts";
import { VirtualClock } from "../support/virtual_clock.ts";
import { folder, kubeconfig, serve } from "./servers.ts";

const GET: ApiRequest = { method: "GET", resource: { group: "", version: "v1", plural: "secrets" } };
const PATCH: ApiRequest = { ...GET, method: "PATCH", namespace: "n", name: "a", body: {} };
const ok = () => Response.json({});
const refusal = (status: number, seconds: string) =>
  new Response("Too many requests\n", { status, headers: { "retry-after": seconds } });

let usesFetch = false;

/** Runs a test with the transport of a kubeconfig, and again with `fetch`, as in a pod. */
function test(name: string, body: () => Promise<void>): void {
  for (const transport of ["node:https", "fetch"]) {
    Deno.test(`${name}, with ${transport}`, () => (usesFetch = transport === "fetch", body()));
  }
}

async function credentialsFor(...args: Parameters<typeof findCredentials>) {
  const found = await findCredentials(...args);
  return { ...found, current: async () => Object.assign(await found.current(), usesFetch && { send: undefined }) };
}

async function setUp(
  answer: (request: Request, nth: number) => Response | Promise<Response>,
  options: Partial<KubeClientOptions> = {},
) {
  const clock = new VirtualClock();
  const seen: { url: URL; headers: Headers; port: number }[] = [];
  const reports: FinishedRequest[] = [];
  const server = serve((request, { remoteAddr }) => {
    const { port } = remoteAddr as Deno.NetAddr;
    seen.push({ url: new URL(request.url), headers: new Headers(request.headers), port });
    return answer(request, seen.length);
  });
  const files = folder();
  files.write("token", "first\n");
  files.write("ca", server.ca);
  const config = kubeconfig({ server: `${server.url}/prefix/`, "certificate-authority": "ca" }, { tokenFile: "token" });
  const credentials = await credentialsFor({ kubeconfig: files.write("config", config) }, clock);
  const api = new KubeClient(credentials, { clock, userAgent: "ua", onRequest: (r) => reports.push(r), ...options });
  return {
    ...{ api, clock, seen, reports, files, server },
    async [Symbol.asyncDispose]() {
      api.close();
      files[Symbol.dispose]();
      await server[Symbol.asyncDispose]();
    },
  };
}

test("requests share a connection, and leave no timer or listener behind", async () => {
  await using s = await setUp(ok);
  const { signal } = new AbortController();
  for (let at = 0; at < 10; at++) {
    await s.api.request({ ...GET, signal });
    await Array.fromAsync(s.api.stream({ ...GET, signal }));
  }
  assert.ok(new Set(s.seen.map(({ port }) => port)).size < 10);
  assert.deepEqual([s.clock.pending, getEventListeners(signal, "abort").length], [0, 0]);
  assert.deepEqual(s.reports[0], { method: "GET", host: `127.0.0.1:${s.server.port}`, code: "200", durationMs: 0 });
  assert.equal(s.seen[0]!.headers.get("accept-encoding"), "identity");
  assert.equal(s.seen[0]!.headers.get("user-agent"), "ua");
});

test("a name stays one segment of the path, or is refused", async () => {
  await using s = await setUp(ok);
  for (const name of ["", ".", "..", "a/status", "%2e%2e", "\ud800"]) {
    await assert.rejects(s.api.request({ ...PATCH, name }), { failure: "invalid" });
    await assert.rejects(s.api.request({ ...PATCH, namespace: name }), { failure: "invalid" });
  }
  await s.api.request({ ...PATCH, name: "a?b#c\\ d" });
  assert.deepEqual(s.seen.map(({ url }) => url.pathname + url.search), [
    "/prefix/api/v1/namespaces/n/secrets/a%3Fb%23c%5C%20d?fieldManager=reroll",
  ]);
});

test("a read-only client sends no write", async () => {
  await using s = await setUp(ok, { readOnly: true });
  for (const method of ["POST", "PUT", "PATCH", "DELETE"] as const) {
    await assert.rejects(s.api.request({ ...PATCH, method }), /read-only/);
    await assert.rejects(s.api.stream({ ...PATCH, method }).next(), /read-only/);
  }
  await s.api.request(GET);
  assert.equal(s.seen.length, 1);
});

test("a redirect is not followed", async () => {
  await using s = await setUp(() => new Response(null, { status: 307, headers: { location: "/elsewhere" } }));
  await assert.rejects(s.api.request(GET), /307 is a redirect/);
  assert.equal(s.seen.length, 1);
});

test("a reply that is not JSON is not quoted", async () => {
  await using s = await setUp(() => new Response('{"password":hunter2'));
  const error = await s.api.request(GET).catch((error) => error);
  assert.equal(error.failure, "server");
  assert.doesNotMatch(Deno.inspect(error), /hunter2/);
});

test("a short Retry-After is waited out", async () => {
  await using s = await setUp((_, nth) => nth === 1 ? refusal(429, "2") : ok());
  const reply = s.api.request(PATCH);
  await eventually(() => s.clock.pending === 2);
  await s.clock.advance(1999);
  assert.equal(s.clock.pending, 2);
  await s.clock.advance(1);
  assert.deepEqual(await reply, {});
});

test("throttling that goes on, or asks for long, goes to the caller", async () => {
  await using s = await setUp((_, nth) => refusal(429, nth === 1 ? "60" : "0"));
  await assert.rejects(s.api.request(GET), { failure: "throttled", retryAfterMs: 60_000, message: /429 Too many/ });
  let failure: unknown;
  s.api.request(GET).catch((error) => failure = error.failure);
  while (!failure) await s.clock.advance(0);
  assert.deepEqual([failure, s.seen.length], ["throttled", 5]);
});

test("a write that may have been applied is not sent again", async () => {
  await using s = await setUp(() => refusal(504, "0"));
  await assert.rejects(s.api.request(PATCH), { failure: "server", status: 504 });
  assert.equal(s.seen.length, 1);
});

test("a write whose reply is lost on a reused connection is not sent again", async () => {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  let writes = 0;
  async function answerOnlyReads(connection: Deno.Conn) {
    for await (const chunk of connection.readable) {
      if (new TextDecoder().decode(chunk).startsWith("PATCH")) return writes++;
      await connection.write(new TextEncoder().encode("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}"));
    }
  }
  (async () => {
    for await (const connection of listener) answerOnlyReads(connection);
  })();
  using files = folder();
  const clock = new VirtualClock();
  const config = files.write("config", kubeconfig({ server: `http://127.0.0.1:${listener.addr.port}` }));
  const api = new KubeClient(await credentialsFor({ kubeconfig: config }, clock), { clock, userAgent: "ua" });
  for (let at = 0; at < 3; at++) await api.request(GET);
  await assert.rejects(api.request(PATCH), { failure: "network" });
  assert.equal(writes, 1);
});

test("a request ends at its deadline, on its signal or on close, and a stall drops idle connections", async () => {
  const { promise: late, resolve: release } = Promise.withResolvers<void>();
  await using s = await setUp((request) => request.method === "GET" ? ok() : late.then(ok));
  const stop = new AbortController();
  const stalled = assert.rejects(s.api.request({ ...PATCH, timeoutMs: 5000 }), { failure: "network", message: /5 s/ });
  const aborted = assert.rejects(s.api.request({ ...PATCH, signal: stop.signal }), { failure: "aborted" });
  const closed = assert.rejects(s.api.request(PATCH), { failure: "aborted" });
  await eventually(() => s.seen.length === 3);
  await s.api.request(GET);
  stop.abort();
  await s.clock.advance(5000);
  await Promise.all([stalled, aborted]);
  await s.api.request(GET);
  assert.notEqual(s.seen[4]!.port, s.seen[3]!.port);
  s.api.close();
  await closed;
  await assert.rejects(s.api.request(GET), { failure: "aborted" });
  release();
});

test("a watch's deadline is for silence, and leaving a stream closes it", async () => {
  const bodies: ReadableStreamDefaultController[] = [];
  let cancelled = 0;
  await using s = await setUp(() =>
    new Response(new ReadableStream({ start: (body) => void bodies.push(body), cancel: () => void cancelled++ }))
  );
  const stream = s.api.stream({ ...GET, timeoutMs: 1000, isWatch: true });
  assert.equal((await stream.next()).value.length, 0);
  for (let at = 0; at < 3; at++) {
    const next = stream.next();
    await s.clock.advance(900);
    bodies[0]!.enqueue(new Uint8Array(1));
    assert.equal((await next).value.length, 1);
  }
  await Promise.all([assert.rejects(stream.next(), { failure: "network" }), s.clock.advance(1000)]);
  for await (const _ of s.api.stream(GET)) break;
  await eventually(() => cancelled === 2);
  assert.equal(s.clock.pending, 0);
});

test("a list's deadline is for each chunk, and not for the whole reply", async () => {
  let body;
  await using s = await setUp(() => new Response(new ReadableStream({ start: (opened) => void (body = opened) })));
  const stream = s.api.stream({ ...GET, timeoutMs: 1000 });
  await stream.next();
  for (const length of [1024, 8192, 65_536]) {
    const next = stream.next();
    await s.clock.advance(900);
    body.enqueue(new Uint8Array(length));
    assert.equal((await next).value.length, length);
  }
  await Promise.all([assert.rejects(stream.next(), { failure: "network" }), s.clock.advance(1000)]);
});

test("a list arrives whole, wherever it ends within a chunk", async () => {
  let sent = new Uint8Array();
  await using s = await setUp(() => new Response(ReadableStream.from([sent.slice(0, 700), sent.slice(700)])));
  for (const length of [0, 1, 1023, 1024, 1025, 9216, 74_752, 200_000]) {
    sent = Uint8Array.from({ length }, (_, at) => at % 251);
    const received = [];
    for await (const chunk of s.api.stream(GET)) received.push(...chunk);
    assert.deepEqual(Uint8Array.from(received), sent);
  }
});

test("a rotated token is used at once after a 401, and an unchanged one is not tried twice", async () => {
  await using s = await setUp(({ headers }) =>
    headers.get("authorization") === "Bearer second" ? ok() : new Response(null, { status: 401 })
  );
  await assert.rejects(s.api.request(PATCH), { failure: "unauthorized" });
  s.files.write("token", "second");
  await s.api.request(PATCH);
  assert.deepEqual(s.reports.map(({ code }) => code), ["401", "401", "200"]);
});

test("an unknown certificate is refused, and a rotated CA is used at once", async () => {
  await using s = await setUp(ok);
  s.files.write("ca", createAuthority().cert);
  await s.clock.advance(60_000);
  await assert.rejects(s.api.request(GET), {
    failure: "network",
    message: /secrets: 127[.\d:]+ .*(UnknownIssuer|unable to verify)/,
  });
  s.files.write("ca", s.server.ca);
  await s.api.request(GET);
  assert.deepEqual(s.reports.map(({ code }) => code), ["<error>", "<error>", "200"]);
});
