import assert from "node:assert/strict";
import type { Api } from "../../lib/api/types.ts";
import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import { pendingChanges } from "../../lib/record/state.ts";
import { Tracker } from "../../lib/tracker/tracker.ts";
import type { Emit, Watcher } from "../../lib/watch/events.ts";
import { VirtualClock } from "../support/virtual_clock.ts";

const BUSY_WORKLOADS = 300;

const metadata = (namespace: string, name: string, version = 1) => ({
  namespace,
  name,
  uid: `${namespace}/${name}`,
  resourceVersion: `${version}`,
});

const configMap = (name: string, version = 1) => ({
  metadata: metadata("busy", name, version),
  data: { k: `${version}` },
});

/** A Deployment that follows the ConfigMap with the same name. */
const deployment = (namespace: string, name: string) => ({
  metadata: { ...metadata(namespace, name), annotations: { "configmap.reloader.stakater.com/reload": name } },
  spec: { template: { spec: { containers: [{ name: "app" }] } } },
});

/** A synced tracker of a large namespace and a small one. `calls` collects the later calls to its listener. */
async function tracking() {
  const clock = new VirtualClock();
  const stop = new AbortController();
  const feeds = new Map<string, Emit>();
  const watcher: Watcher = {
    watch: ({ resource, namespace }, emit) => Promise.resolve(void feeds.set(`${namespace}/${resource.plural}`, emit)),
    list: () => Promise.reject(new Error("Everything is watched")),
  };
  const api = { request: ({ name = "" }) => Promise.resolve({ metadata: metadata("", name) }) } as Api;
  const settings = { ...DEFAULT_SETTINGS, namespaces: ["busy", "quiet"], argoRollouts: true };
  const calls: string[] = [];
  const tracker = new Tracker({ api, watcher, clock, report() {}, settings, signal: stop.signal }, {
    stateChanged: ({ workload }) => calls.push(workload.uid),
    dropped() {},
    unblocked: () => calls.push("unblocked"),
  });
  void tracker.cluster.run();
  await clock.advance(0);

  const lists = new Map(Object.entries({
    "busy/configmaps": [configMap("app-0")],
    "busy/deployments": Array.from({ length: BUSY_WORKLOADS }, (_, at) => deployment("busy", `app-${at}`)),
    "quiet/deployments": [deployment("quiet", "web")],
  }));
  for (const [feed, emit] of feeds) {
    emit({ type: "listStarted" });
    for (const object of lists.get(feed) ?? []) emit({ type: "listed", object });
    emit({ type: "listEnded", version: "1" });
  }
  await clock.advance(0);
  assert.equal(tracker.all().toArray().length, BUSY_WORKLOADS + 1);
  calls.length = 0;
  const change = () => feeds.get("busy/configmaps")!({ type: "applied", object: configMap("app-0", 2) });
  return { clock, tracker, calls, feeds, change, [Symbol.dispose]: () => stop.abort() };
}

Deno.test("reading a namespace before a roll recomputes none of its workloads, if its policy is the same", async () => {
  using view = await tracking();
  view.change();
  assert.equal(view.tracker.cluster.namespaces.isPolicyKnown("busy"), false);
  await view.clock.advance(0);
  assert.deepEqual(view.calls, ["busy/app-0", "unblocked"]);
});

Deno.test("a change does not put its namespace's tracked workloads ahead of another's", async () => {
  using view = await tracking();
  view.tracker.reconsider("quiet");
  view.tracker.reconsider("busy");
  view.change();
  await view.clock.advance(0);
  assert.deepEqual(view.calls.slice(0, 3), ["busy/app-0", "quiet/web", "busy/app-0"]);
});

Deno.test("a Rollout is stale if its listed Deployment may have used the source before the change", async () => {
  using view = await tracking();
  const annotations = { "reloader.stakater.com/auto": "true" };
  const workloadRef = { kind: "Deployment", name: "template" };
  const rollout = { metadata: { ...metadata("busy", "rollout"), annotations }, spec: { workloadRef } };
  view.feeds.get("busy/rollouts")!({ type: "applied", object: rollout });
  view.change();
  const containers = [{ name: "app", envFrom: [{ configMapRef: { name: "app-0" } }] }];
  const templateOwner = { metadata: metadata("busy", "template", 3), spec: { template: { spec: { containers } } } };
  view.feeds.get("busy/deployments")!({ type: "listStarted" });
  view.feeds.get("busy/deployments")!({ type: "listed", object: templateOwner });
  assert.deepEqual(pendingChanges(view.tracker.stateOf("busy/rollout")!).map(([id]) => id), ["cm/app-0"]);
});
