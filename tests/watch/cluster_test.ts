import assert from "node:assert/strict";
import { cp } from "node:fs/promises";
import type { ApiRequest, KubeObject, StreamingApi } from "../../lib/api/types.ts";
import { systemClock as clock } from "../../lib/base/clock.ts";
import { findCredentials } from "../../lib/kube/auth/credentials.ts";
import { KubeClient } from "../../lib/kube/client.ts";
import type { Target, WatchEvent } from "../../lib/watch/events.ts";
import { createWatcher, type WatcherOptions } from "../../lib/watch/list_watch.ts";
import { eventually, startCluster } from "../support/cluster.ts";

const resource = { group: "", version: "v1", plural: "configmaps" };

function follow(api: StreamingApi, target: Target, options: Partial<WatcherOptions> = {}) {
  const stop = new AbortController();
  const events: WatchEvent[] = [];
  const watcher = createWatcher(api, clock, { firstBackoffMs: 20, longestBackoffMs: 200, ...options });
  const done = watcher.watch(target, (event) => events.push(event), stop.signal);
  const lines = () =>
    events.map((event) =>
      "object" in event ? `${event.type} ${event.object.metadata.name}` : "health" in event ? event.health : event.type
    );
  return {
    events,
    count: (line: string) => lines().filter((one) => one === line).length,
    sees: (line: string, times = 1) => eventually(() => lines().filter((one) => one === line).length >= times),
    lastList: () => lines().slice(lines().lastIndexOf("listStarted")).filter((line) => line.startsWith("listed ")),
    [Symbol.asyncDispose]() {
      stop.abort();
      return done;
    },
  };
}

Deno.test("on a real API server", async (t) => {
  await using cluster = await startCluster();
  const credentials = await findCredentials({ kubeconfig: cluster.kubeconfig }, clock);
  using clients = new DisposableStack();
  const connect = (overrides = {}) =>
    clients.adopt(new KubeClient({ ...credentials, ...overrides }, { clock, userAgent: "test" }), (api) => api.close());
  const api = connect();
  const path = (namespace: string) => `/api/v1/namespaces/${namespace}/configmaps`;
  const create = (namespace: string, name: string, data = {}, labels = {}) =>
    cluster.request("POST", path(namespace), { metadata: { name, labels }, data });
  const holding = (before: (request: ApiRequest) => unknown): StreamingApi => ({
    request: (request) => api.request(request),
    async *stream(request) {
      await before(request);
      yield* api.stream(request);
    },
  });

  await t.step("a paged list is followed by every change, across the ends of watches", async () => {
    const namespace = await cluster.namespace();
    await Promise.all(Array.from({ length: 60 }, (_, at) => create(namespace, `c${at}`)));
    await using feed = follow(api, { resource, namespace }, { watchSeconds: 1 });
    await feed.sees("watching", 2);
    const text = '\u0001"\\é}\n'.repeat(140_000);
    await create(namespace, "large", { text });
    await cluster.request("DELETE", `${path(namespace)}/c0`);
    await feed.sees("deleted c0");
    assert.equal(new Set(feed.lastList()).size, 60);
    assert.deepEqual([feed.count("listStarted"), feed.count("applied large")], [1, 1]);
    assert.ok(feed.events.some((event) => event.type === "applied" && Object(event.object.data).text === text));
  });

  await t.step("selectors and metadataOnly apply to the list and to the watch", async () => {
    const namespace = await cluster.namespace();
    await create(namespace, "in", { a: "b" }, { on: "yes" });
    await create(namespace, "out");
    await using feed = follow(api, { resource, namespace, labelSelector: "on in (yes)", metadataOnly: true });
    await feed.sees("watching");
    await cluster.request("PATCH", `${path(namespace)}/in`, { metadata: { labels: { on: "no" } } });
    await feed.sees("deleted in");
    assert.deepEqual(feed.lastList(), ["listed in"]);
    assert.ok(feed.events.every((event) => !("object" in event && "data" in event.object)));
  });

  await t.step("an unknown resource is absent, and a single list of it rejects", async () => {
    const target = { resource: { group: "example.com", version: "v1", plural: "widgets" } };
    await using feed = follow(api, target);
    await feed.sees("absent", 2);
    await assert.rejects(createWatcher(api, clock).list(target, () => {}), { failure: "not-found" });
  });

  await t.step("rights are picked up as they are granted", async () => {
    const namespace = await cluster.namespace();
    const rbac = `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}`;
    const metadata = { name: "reader" };
    const rules = (...verbs: string[]) => [{ apiGroups: [""], resources: ["configmaps"], verbs }];
    await cluster.request("POST", `/api/v1/namespaces/${namespace}/serviceaccounts`, { metadata });
    const headers = { authorization: `Bearer ${await cluster.tokenFor(`${namespace}/reader`)}` };
    const reader = connect({ current: async () => ({ ...await credentials.current(), headers }) });
    await using feed = follow(reader, { resource, namespace }, { unwatchableRelistMs: 100 });
    await feed.sees("forbidden");
    await cluster.request("POST", `${rbac}/roles`, { metadata, rules: rules("list") });
    await cluster.request("POST", `${rbac}/rolebindings`, {
      metadata,
      roleRef: { kind: "Role", name: "reader" },
      subjects: [{ kind: "ServiceAccount", name: "reader", namespace }],
    });
    await feed.sees("unwatchable");
    await cluster.request("PATCH", `${rbac}/roles/reader`, { rules: rules("list", "watch") });
    await feed.sees("watching");
  });

  await t.step("a server that goes silent is noticed, and the feed goes on once it is back", async () => {
    const namespace = await cluster.namespace();
    await using feed = follow(api, { resource, namespace }, { watchSeconds: 1, stallGraceMs: 500 });
    await feed.sees("watching");
    const failures = feed.count("failing");
    cluster.apiserver.signal("SIGSTOP");
    await feed.sees("failing", failures + 1).finally(() => cluster.apiserver.signal("SIGCONT"));
    await create(namespace, "after");
    await eventually(() => feed.count("applied after") + feed.count("listed after") > 0);
  });

  await t.step("after etcd is restored from a snapshot, what it lost is seen to be gone", async () => {
    const namespace = await cluster.namespace();
    await create(namespace, "kept");
    cluster.etcd.signal("SIGSTOP");
    await cp(`${cluster.dir}/etcd`, `${cluster.dir}/snapshot`, { recursive: true });
    cluster.etcd.signal("SIGCONT");
    await using feed = follow(api, { resource, namespace });
    await feed.sees("watching");
    for (let at = 0; at < 100; at++) await create(namespace, `lost${at}`);
    await feed.sees("applied lost99");

    await cluster.apiserver.kill();
    await cluster.etcd.kill();
    await Deno.remove(`${cluster.dir}/etcd`, { recursive: true });
    await Deno.rename(`${cluster.dir}/snapshot`, `${cluster.dir}/etcd`);
    await cluster.etcd.start();
    // Without its watch cache, the API server forgets a resourceVersion as soon as etcd does. The next step needs that.
    await cluster.apiserver.start(["--watch-cache=false"]);
    await feed.sees("listEnded", 2);
    assert.deepEqual(feed.lastList(), ["listed kept"]);
  });

  await t.step("a continue token, and then a watch's version, that etcd has compacted each bring a list", async () => {
    const namespace = await cluster.namespace();
    await Promise.all(Array.from({ length: 60 }, (_, at) => create(namespace, `c${at}`)));
    const spoiled = new Set<string>();
    const compacting = holding(async ({ query }) => {
      const step = query!.watch ? "watch" : query!.continue && "continue";
      if (!step || spoiled.has(step)) return;
      spoiled.add(step);
      await create(namespace, `${step}-1`);
      const { metadata }: KubeObject = await create(namespace, `${step}-2`);
      const body = JSON.stringify({ revision: metadata.resourceVersion, physical: true });
      await (await fetch(`${cluster.etcdUrl}/v3/kv/compaction`, { method: "POST", body })).text();
    });
    await using feed = follow(compacting, { resource, namespace });
    await feed.sees("listEnded", 2);
    assert.equal(feed.count("listStarted"), 3);
    assert.equal(feed.lastList().length, 64);
  });
});
