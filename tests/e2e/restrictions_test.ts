/** A hold keeps rolls waiting when the read of it fails, and wherever it is written. */

import assert from "node:assert/strict";
import { type Cluster, eventually, startCluster } from "../support/cluster.ts";
import { startReroll } from "../support/reroll.ts";
import { scenario } from "../support/scenario.ts";
import { calls, notYetAuthorized } from "./core/faults.ts";
import { Relay } from "./core/relay.ts";

let cluster: Cluster;
Deno.test.beforeAll(async () => {
  cluster = await startCluster();
});
Deno.test.afterAll(() => cluster.stop());

const HOLD = { "reroll.dev/hold": "true" };

/** A Deployment with a record, whose ConfigMap has changed while no reroll ran. */
async function staleApp(annotations?: Record<string, string>) {
  const ns = await scenario(cluster, { annotations });
  const settings = await ns.configMap("settings");
  const app = await ns.deployment("app", { uses: [settings] });
  const before = await ns.reroll();
  await app.adopted();
  await before.stop();
  await settings.change();
  return { ns, settings, app };
}

for (const [how, verb] of [["polled", "GET"], ["watched", "LIST"]] as const) {
  Deno.test(`the hold of a ${how} namespace applies although the first read of it got a 403`, async () => {
    const { ns, app } = await staleApp(HOLD);
    await using relay = await Relay.before(cluster);
    const refused = relay.inject(calls(verb, "namespaces"), notYetAuthorized, 1);
    const args = how === "polled" ? [`--namespaces=${ns.name}`] : [];
    await using _ = await startReroll(cluster, { ...relay.route, args });
    assert.match((await app.event("Waiting")).message, /the namespace has reroll\.dev\/hold/);
    assert.deepEqual([refused.hits, await app.rolls()], [1, 0]);
  });
}

Deno.test("a namespace's hold stays once reroll may no longer read it", async () => {
  await using ns = await scenario(cluster, { annotations: HOLD });
  const settings = await ns.configMap("settings");
  const app = await ns.deployment("app", { uses: [settings] });
  await using relay = await Relay.before(cluster);
  const reroll = await ns.reroll(relay.route);
  await app.adopted();
  relay.inject(calls("GET", "namespaces"), notYetAuthorized);
  await settings.change();
  await reroll.logged("last read from the namespace stay in force");
  await ns.barrier({ annotations: { "reroll.dev/hold": "false" } });
  assert.equal(await app.rolls(), 0);
});

Deno.test("the live configuration's hold outlives a 403 at start, an invalid key beside it, and later 403s", async () => {
  const { ns, app } = await staleApp();
  const home = await scenario(cluster);
  const config = await home.secret("config", { hold: "true", debounce: "soon" });
  await using relay = await Relay.before(cluster);
  const readsConfig = ({ query }: { query: URLSearchParams }) => query.get("fieldSelector") === "metadata.name=config";
  relay.inject((call) => readsConfig(call) && call.plural === "secrets", notYetAuthorized, 1);
  await using _ = ns;
  const reroll = await ns.reroll({
    ...relay.route,
    args: ["--live-config=config"],
    env: { RELOADER_NAMESPACE: home.name },
  });
  assert.match((await app.event("Waiting")).message, /hold in its live configuration/);
  assert.match((await config.event("InvalidConfiguration")).message, /except what restricts rolls.*debounce/);
  {
    using _refused = relay.inject(readsConfig, notYetAuthorized);
    relay.wires.reset();
    const forbidden = { resource: "secrets/config", health: "forbidden" };
    await eventually(async () => (await reroll.metrics()).value("reroll_watch_health", forbidden));
    await ns.barrier({ annotations: { "reroll.dev/hold": "false" } });
    assert.equal(await app.rolls(), 0);
  }
  await config.delete();
  await app.rolled(1);
});

Deno.test("a hold on the pod template keeps a roll waiting, until the workload's own annotation lifts it", async () => {
  await using ns = await scenario(cluster);
  const settings = await ns.configMap("settings");
  const app = await ns.deployment("app", { uses: [settings], templateAnnotations: HOLD });
  await ns.reroll();
  await app.adopted();
  await settings.change();
  assert.match((await app.event("Waiting")).message, /the pod template has reroll\.dev\/hold/);
  assert.deepEqual([await app.rolls(), await app.events("InvalidAnnotation")], [0, []]);
  await app.annotate({ "reroll.dev/hold": "false" });
  await app.rolled(1);
});
