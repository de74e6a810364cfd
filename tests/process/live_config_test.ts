import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { systemClock } from "../../lib/base/clock.ts";
import { followLiveConfig, type LiveConfig } from "../../lib/process/live_config.ts";
import type { Emit, Watcher } from "../../lib/watch/events.ts";
import { createWatcher } from "../../lib/watch/list_watch.ts";
import { clientOf } from "../report/client.ts";
import { eventually, startCluster } from "../support/cluster.ts";
import { grant, rule, tokenWith } from "../support/rights.ts";

function follow(watcher: Watcher, namespace: string) {
  const stop = new AbortController();
  const calls: (LiveConfig | undefined)[] = [];
  const health: string[] = [];
  const started = followLiveConfig(
    {
      watcher,
      namespace,
      name: "config",
      report: (occurrence) => "health" in occurrence && health.push(occurrence.health),
    },
    (found) => calls.push(found),
    stop.signal,
  );
  let read = 0;
  async function next() {
    await eventually(() => calls.length > read);
    const found = calls[read++];
    return found && [found.kind, found.data];
  }
  return { started, calls, health, next, [Symbol.dispose]: () => stop.abort() };
}

Deno.test("on a real API server", async (t) => {
  await using cluster = await startCluster();
  const quickly = { firstBackoffMs: 50, longestBackoffMs: 100 };
  const metadata = { name: "config" };

  await t.step("the Secret replaces the ConfigMap, even if empty, and each removal falls back", async () => {
    const namespace = await cluster.namespace();
    const [configMaps, secrets] = ["configmaps", "secrets"].map((plural) =>
      `/api/v1/namespaces/${namespace}/${plural}`
    );
    await cluster.request("POST", secrets!, { metadata: { name: "other" }, stringData: { hold: "true" } });
    using api = clientOf(cluster);
    using config = follow(createWatcher(api, systemClock), namespace);
    await config.started;
    assert.equal(config.calls.length, 1);
    assert.equal(await config.next(), undefined);

    await cluster.request("POST", configMaps!, { metadata, data: { hold: "true" } });
    assert.deepEqual(await config.next(), ["ConfigMap", { hold: "true" }]);
    const secret = await cluster.request("POST", secrets!, { metadata });
    assert.deepEqual(await config.next(), ["Secret", {}]);
    assert.equal(config.calls.at(-1)!.uid, secret.metadata.uid);
    await cluster.request("PATCH", `${secrets}/config`, { metadata: { labels: { changes: "nothing" } } });
    await cluster.request("PATCH", `${secrets}/config`, { data: { note: Buffer.from("é").toString("base64") } });
    assert.deepEqual(await config.next(), ["Secret", { note: "é" }]);
    await cluster.request("DELETE", `${secrets}/config`);
    assert.deepEqual(await config.next(), ["ConfigMap", { hold: "true" }]);
    await cluster.request("DELETE", `${configMaps}/config`);
    assert.equal(await config.next(), undefined);
  });

  await t.step("the ConfigMap serves while Secrets are forbidden, and rights to the one name are enough", async () => {
    const namespace = await cluster.namespace();
    const rightsTo = (plural: string) => ({
      namespaces: { [namespace]: [{ ...rule("", plural, "list watch"), resourceNames: ["config"] }] },
    });
    await cluster.request("POST", `/api/v1/namespaces/${namespace}/configmaps`, { metadata, data: { from: "map" } });
    await cluster.request("POST", `/api/v1/namespaces/${namespace}/secrets`, { metadata, stringData: { a: "b" } });
    const token = await tokenWith(cluster, rightsTo("configmaps"));
    using api = clientOf(cluster, token);
    using config = follow(createWatcher(api, systemClock, quickly), namespace);
    assert.deepEqual(await config.next(), ["ConfigMap", { from: "map" }]);
    await grant(cluster, token, rightsTo("secrets"));
    assert.deepEqual(await config.next(), ["Secret", { a: "b" }]);
  });
});

/** A watcher whose events the test sends, for orders that a server cannot be made to produce on demand. */
function scripted() {
  const feeds: Record<string, Emit> = {};
  const watcher: Watcher = {
    watch({ resource }, emit, signal) {
      feeds[resource.plural] = emit;
      return new Promise((resolve) => signal.addEventListener("abort", () => resolve()));
    },
    list: () => assert.fail("only watches are expected"),
  };
  function list(plural: string, ...data: object[]) {
    const emit = feeds[plural]!;
    emit({ type: "listStarted" });
    for (const each of data) {
      emit({ type: "listed", object: { metadata: { name: "config", uid: "1", resourceVersion: "1" }, data: each } });
    }
    emit({ type: "listEnded", version: "1" });
  }
  return { watcher, feeds, list };
}

Deno.test("a failing feed is waited for at the start, and later keeps the last data", async () => {
  const { watcher, feeds, list } = scripted();
  using config = follow(watcher, "ops");
  list("configmaps", { hold: "false" });
  feeds.secrets!({ type: "health", health: "failing" });
  feeds.secrets!({ type: "health", health: "failing" });
  assert.deepEqual([config.calls.length, config.health], [0, ["failing"]]);

  list("secrets", { hold: btoa("true") });
  await config.started;
  feeds.secrets!({ type: "listStarted" });
  feeds.secrets!({ type: "health", health: "failing" });
  list("secrets", { hold: btoa("true") });
  assert.deepEqual(config.calls.map((found) => found?.data), [{ hold: "true" }]);

  list("secrets");
  assert.deepEqual(config.calls.at(-1)?.data, { hold: "false" });
});

Deno.test("an object that has been read keeps its data through a 403, until a list shows that it is gone", () => {
  const { watcher, feeds, list } = scripted();
  using config = follow(watcher, "ops");
  list("configmaps", { "max-rollouts": "1" });
  list("secrets", { hold: btoa("true") });
  for (const emit of Object.values(feeds)) emit({ type: "health", health: "forbidden" });
  assert.deepEqual(config.calls.map((found) => found?.data), [{ hold: "true" }]);
  list("secrets");
  assert.deepEqual(config.calls.at(-1)?.data, { "max-rollouts": "1" });
});

Deno.test("an abort ends the wait for the first data", async () => {
  const config = follow(scripted().watcher, "ops");
  config[Symbol.dispose]();
  await config.started;
  assert.deepEqual(config.calls, []);
});
