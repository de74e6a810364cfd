/** Webhook mode and alerts, from a write to the API server to a request at the receiver. */

import assert from "node:assert/strict";
import { startReceiver } from "../notify/support.ts";
import { type Cluster, eventually, startCluster } from "../support/cluster.ts";
import * as crds from "../support/crds.ts";
import { rule } from "../support/rights.ts";
import { AUTO, scenario } from "../support/scenario.ts";

let cluster: Cluster;
Deno.test.beforeAll(async () => {
  cluster = await startCluster();
});
Deno.test.afterAll(() => cluster.stop());

async function bodies({ received }: ReturnType<typeof startReceiver>, count: number): Promise<string[]> {
  await eventually(() => received.length >= count);
  return received.map(({ body }) => body);
}

Deno.test("v1's webhook is called for every change of data, whatever the annotations, and nothing is written", async () => {
  await using ns = await scenario(cluster);
  await using hook = startReceiver();
  await using alerts = startReceiver();
  const followed = await ns.configMap("followed");
  const ignored = await ns.secret("ignored", undefined, { annotations: { "reloader.stakater.com/ignore": "true" } });
  const app = await ns.deployment("app", { uses: [followed] });
  const metaInfo = await ns.configMap("reloader-meta-info");
  const env = { ALERT_ON_RELOAD: "true", ALERT_WEBHOOK_URL: alerts.url, RELOADER_NAMESPACE: ns.name };
  const reroll = await ns.reroll({ rights: "reloader-v1", args: ["--webhook-url", hook.url], env });

  await metaInfo.change();
  await followed.label({ touched: "yes" });
  await (await ns.configMap("passing")).delete();
  await followed.change();
  await ignored.change();
  await bodies(hook, 2);
  const metrics = await reroll.metrics();
  assert.equal(metrics.value("reloader_events_received_total", { event_type: "update" }), 4);
  assert.equal(await reroll.stop(), 0);

  assert.deepEqual(await bodies(hook, 2), Array(2).fill('{"webhook":"update successful"}'));
  assert.deepEqual([(await app.versions()).length, await app.events(), alerts.received], [1, [], []]);
  assert.doesNotMatch(reroll.lines.join("\n"), /T0KEN/);
});

Deno.test("v2's webhook names the followers, skips a source without any, and is retried", async () => {
  await using ns = await scenario(cluster);
  await using hook = startReceiver({ replies: [{ status: 404 }] });
  const [password, unused] = await Promise.all([ns.secret("password"), ns.secret("unused")]);
  const reroll = await ns.reroll({
    rights: "reloader-v1",
    args: ["--webhook-format=v2"],
    env: { WEBHOOK_URL: hook.url },
  });
  // Created after the first list, and these rights allow no watch.
  const app = await ns.deployment("app", { uses: [password] });
  await ns.deployment("bystander", { uses: [password], annotations: {} });

  await unused.change();
  await password.change();
  const [refused, accepted] = await bodies(hook, 2);
  assert.equal(accepted, refused);
  const { hash, timestamp, ...call } = JSON.parse(accepted!);
  assert.deepEqual(call, {
    kind: "secret",
    namespace: ns.name,
    resourceName: "password",
    resourceType: "secret",
    workloads: [{ kind: "Deployment", name: "app", namespace: ns.name }],
  });
  assert.match(hash, /^[0-9a-f]{40}$/);
  assert.ok(Date.parse(timestamp) > 0);
  assert.equal((await app.versions()).length, 1);
  assert.doesNotMatch(reroll.lines.join("\n"), /T0KEN/);
});

Deno.test("v2's webhook matches as the controller does: by workloadRef, namespace policy and consent", async () => {
  await crds.install(cluster, crds.ROLLOUT);
  await using ns = await scenario(cluster, { annotations: { "reroll.dev/ignore-keys": "note" } });
  const other = await scenario(cluster);
  await using hook = startReceiver();
  const annotations = { "reroll.dev/allow-namespaces": other.name };
  const settings = await ns.configMap("settings", { key: "1", note: "1" }, { annotations });
  await ns.deployment("template", { uses: [settings], annotations: {} });
  const workloadRef = { apiVersion: "apps/v1", kind: "Deployment", name: "template" };
  await crds.customWorkload(ns, crds.ROLLOUT, "canary", { spec: { template: undefined, workloadRef } });
  await other.deployment("distant", {
    annotations: {
      "wave.pusher.com/update-on-config-change": "true",
      "wave.pusher.com/extra-configmaps": `${ns.name}/settings`,
    },
  });
  await ns.reroll({
    rights: [rule("*", "*", "get list watch")],
    args: ["--webhook-format=v2", "--is-Argo-Rollouts=true", "--wave", `--namespaces=${other.name}`],
    env: { WEBHOOK_URL: hook.url },
  });

  const followers = async (call: number) => JSON.parse((await bodies(hook, call))[call - 1]!).workloads;
  const distant = { kind: "Deployment", name: "distant", namespace: other.name };
  await settings.set({ key: "2" });
  assert.deepEqual(await followers(1), [{ kind: "Rollout", name: "canary", namespace: ns.name }, distant]);
  await settings.set({ note: "2" });
  assert.deepEqual(await followers(2), [distant]);
});

Deno.test("a standby calls no webhook, until it takes over a change that the dead leader missed", async () => {
  await using ns = await scenario(cluster);
  await using hook = startReceiver();
  const settings = await ns.configMap("settings");
  const lease = `/apis/coordination.k8s.io/v1/namespaces/${ns.name}/leases`;
  const metadata = { name: "stakater-reloader-lock" };
  await cluster.request("POST", lease, { metadata, spec: { holderIdentity: "dead", leaseDurationSeconds: 600 } });
  const reroll = await ns.reroll({
    rights: [rule("", "configmaps secrets", "list watch"), rule("coordination.k8s.io", "leases", "get create update")],
    args: [`--webhook-url=${hook.url}`, "--enable-ha", "--leader-election-retry-period=200ms"],
    env: { POD_NAME: "second", POD_NAMESPACE: ns.name },
  });
  await settings.change();
  await reroll.until(async () => (await reroll.metrics()).value("reloader_events_received_total"));
  assert.deepEqual(hook.received, []);

  await cluster.request("PATCH", `${lease}/${metadata.name}`, { spec: { holderIdentity: "" } });
  await bodies(hook, 1);
  await reroll.stop();
  assert.equal(hook.received.length, 1);
});

Deno.test("the chart's alert variables give one alert for each roll or notice, and a silent receiver delays no roll", async () => {
  await using ns = await scenario(cluster);
  await using slack = startReceiver({ replies: [{}, {}, "silence"] });
  const [settings, password] = await Promise.all([ns.configMap("settings"), ns.secret("password")]);
  const app = await ns.deployment("app", { uses: [settings] });
  await ns.statefulSet("database", { uses: [password], annotations: { ...AUTO, "reroll.dev/mode": "notify" } });
  const reroll = await ns.reroll({
    rights: "reloader-v1",
    env: {
      ALERT_ON_RELOAD: "true",
      ALERT_SINK: "slack",
      ALERT_WEBHOOK_URL: slack.url,
      ALERT_ADDITIONAL_INFO: "<prod>",
    },
  });

  await settings.change();
  await bodies(slack, 1);
  await password.set({ key: "hunter2" });
  const [rolled, stale] = (await bodies(slack, 2)).map((body) => JSON.parse(body).attachments[0].text);
  assert.match(rolled, /^&lt;prod&gt; : .*\*settings\*.*\*CONFIGMAP\*.*Rolled \*app\*.*\*Deployment\*/);
  assert.match(stale, /\*password\*.*\*SECRET\*.*stale: \*database\*/);

  for (const count of [2, 3]) {
    await settings.change();
    await app.rolled(count);
    await bodies(slack, 3);
  }
  assert.equal(await reroll.stop(), 0);
  assert.doesNotMatch(reroll.lines.join("\n"), /T0KEN|hunter2/);
});

Deno.test("under v2's format a URL is enough for alerts, and one that is refused is counted as dropped", async () => {
  await using ns = await scenario(cluster);
  await using receiver = startReceiver({ replies: [{ status: 403 }] });
  const settings = await ns.configMap("settings");
  await ns.deployment("app", { uses: [settings] });
  const args = ["--alert-format=v2", "--alert-structured", `--alert-webhook-url=${receiver.url}`];
  const reroll = await ns.reroll({ args });

  await settings.change();
  const { event, workloadName, resourceName } = JSON.parse((await bodies(receiver, 1))[0]!);
  assert.deepEqual([event, workloadName, resourceName], ["reload", "app", "settings"]);
  await reroll.logged("HTTP 403");
  assert.equal((await reroll.metrics()).value("reroll_dropped_total", { kind: "alert" }), 1);
  assert.doesNotMatch(reroll.lines.join("\n"), /T0KEN/);
});
