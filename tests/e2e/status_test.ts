/** Approvals, holds and failures work the same for every way of delivery, and the commands say what has happened. */

import assert from "node:assert/strict";
import { MUTATING_POLICY_FLAGS } from "../../tools/control_plane/apiserver.ts";
import { concurrently } from "../node/support/concurrently.ts";
import { pinPolicy } from "../node/support/pin_policy.ts";
import { startReceiver } from "../notify/support.ts";
import { eventually, type Json, startCluster } from "../support/cluster.ts";
import { command, commandJson, spawnCommand } from "../support/commands.ts";
import type { Workload } from "../support/objects.ts";
import type { RerollOptions } from "../support/reroll.ts";
import { grant, rule, tokenWith } from "../support/rights.ts";
import { type Scenario, scenario, type WorkloadOptions } from "../support/scenario.ts";
import { Pods, RIGHTS_FOR_EVERY_WAY } from "./policy/pods.ts";
import { auto, barrier, policy, stale, waiting } from "./policy/support.ts";

const EVICT = { "reload-strategy": "evict" };

Deno.test("the status of a delivery", async (t) => {
  await using cluster = await startCluster({
    audit: true,
    controllerManager: ["deployment", "replicaset", "statefulset", "disruption"],
    apiserverFlags: MUTATING_POLICY_FLAGS,
  });
  const token = await tokenWith(cluster, RIGHTS_FOR_EVERY_WAY);

  /** Each reroll publishes its settings in its scenario's namespace, where the commands read them. */
  async function start(ns: Scenario, { args, env }: RerollOptions = {}) {
    const reroll = await ns.reroll({ token, args, env: { ...env, RELOADER_NAMESPACE: ns.name } });
    await eventually(() => cluster.request("GET", `/api/v1/namespaces/${ns.name}/configmaps/reloader-meta-info`));
    return reroll;
  }
  const run = (ns: Scenario, line: string) =>
    commandJson(cluster, `${line} -n ${ns.name} --controller-namespace=${ns.name}`);
  const statusOf = async (ns: Scenario, { kind, name }: Workload) =>
    (await run(ns, `status ${kind.toLowerCase()}/${name}`)).workloads[0];
  const endsIn = async (ns: Scenario) => (await run(ns, "history deploy/app")).deliveries.map(({ end }: Json) => end);
  const deleteEvents = (ns: Scenario) => cluster.request("DELETE", `/api/v1/namespaces/${ns.name}/events`);

  /** A Deployment `app` with ready pods, which follows the ConfigMap `settings`. */
  async function runningApp(ns: Scenario, replicas: number, annotations: WorkloadOptions["annotations"]) {
    const [pods, settings] = [new Pods(ns), await ns.configMap("settings")];
    const app = await ns.deployment("app", { uses: [settings], annotations, spec: { replicas } });
    await pods.start(replicas);
    return { pods, settings, app };
  }

  async function assertFailed(ns: Scenario, app: Workload, reason: RegExp) {
    const { state, detail } = await statusOf(ns, app);
    assert.equal(state, "failed", detail);
    assert.match(detail, reason);
    const { code, outcome, workloads } = await run(ns, "wait deploy/app --timeout=60s");
    assert.deepEqual([code, outcome, workloads[0].state], [1, "failed", "failed"]);
    assert.match(workloads[0].detail, reason);
  }

  const failsOnRefusal = (afterMs: number, ...args: string[]) => async () => {
    await using ns = await scenario(cluster);
    const { pods, settings, app } = await runningApp(ns, 1, auto(EVICT));
    const other = await ns.deployment("other", { uses: [settings], annotations: auto({ hold: "true" }) });
    await new Pods(ns, "other").start(1);
    // The API server answers 500 for a pod that two budgets cover, whatever they allow.
    const budgets = `/apis/policy/v1/namespaces/${ns.name}/poddisruptionbudgets`;
    const spec = { minAvailable: 0, selector: { matchLabels: { app: "app" } } };
    for (const name of ["first", "second"]) await cluster.request("POST", budgets, { metadata: { name }, spec });
    await start(ns, { args: ["--halt-on-failure", ...args] });
    await Promise.all([app.adopted(), other.adopted()]);

    const changedAt = Date.now();
    await settings.change();
    const reason = /^[Tt]he eviction was refused: .*more than one PodDisruptionBudget[^.]*\. reroll keeps trying/;
    assert.match((await app.event("RolloutFailed")).message, reason);
    assert.ok(Date.now() - changedAt >= afterMs);
    await assertFailed(ns, app, reason);
    await other.annotate(policy({ hold: "false" }));
    await other.rolled(1);

    await cluster.request("DELETE", `${budgets}/second`);
    await pods.start(1);
    await eventually(async () => !(await app.record()).delivery);
    assert.deepEqual([await endsIn(ns), await pods.evicted(), await app.rolls()], [["delivered"], 1, 0]);
  };

  /** The next roll is due as soon as reroll starts, so reroll has not checked the pods before it. */
  const endOfUnseenDelivery = (annotations: Record<string, string>, pods: number, end: string) => async () => {
    await using ns = await scenario(cluster);
    const { pods: kubelet, settings, app } = await runningApp(ns, 1, auto(annotations));
    const reroll = await start(ns);
    await app.adopted();
    await settings.change();
    await kubelet.pending(pods, 1);
    await reroll.stop();
    if (end === "delivered") {
      await kubelet.start(pods, 1);
      await cluster.kubectl("rollout", "status", `--namespace=${ns.name}`, "deployment/app");
    }
    await settings.change();
    await start(ns);
    await eventually(async () => (await app.record()).history.length === 2);
    assert.equal((await endsIn(ns))[0], end);
  };

  await concurrently(t, {
    "a rollout that ended just before the next roll was delivered": endOfUnseenDelivery({}, 2, "delivered"),
    "so was such an eviction": endOfUnseenDelivery(EVICT, 1, "delivered"),
    "a rollout that had not ended is superseded": endOfUnseenDelivery({}, 2, "superseded"),
    "so is such an eviction": endOfUnseenDelivery(EVICT, 1, "superseded"),

    "an eviction that the server refuses fails after 30 seconds, with its reason, and halts nothing": failsOnRefusal(
      30_000,
    ),
    "or after a shorter --rollout-timeout": failsOnRefusal(2000, "--rollout-timeout=2s"),

    async "an eviction whose new pod crashes fails, goes no further, and halts the other followers"() {
      await using ns = await scenario(cluster);
      const { pods, settings, app } = await runningApp(ns, 2, auto(EVICT));
      const other = await ns.deployment("other", { uses: [settings], annotations: auto({ hold: "true" }) });
      await new Pods(ns, "other").start(1);
      const reroll = await start(ns, { args: ["--halt-on-failure"] });
      await Promise.all([app.adopted(), other.adopted()]);
      await settings.change();
      await pods.crash(2, 1);
      await app.event("RolloutFailed");
      await assertFailed(ns, app, /the eviction has failed: .*keeps exiting with code 1/);
      await other.annotate(policy({ hold: "false" }));
      await stale(reroll, "halted", 1);
      await pods.evictedOnly(1);
      assert.equal(await other.rolls(), 0);
    },

    async "the approval of an eviction is used up, and a later hold stops that eviction"() {
      await using ns = await scenario(cluster);
      const { pods, settings, app } = await runningApp(ns, 3, auto({ ...EVICT, mode: "notify" }));
      const reroll = await start(ns);
      await app.adopted();
      await settings.change();
      await app.event("Stale");
      assert.equal((await run(ns, "approve deploy/app")).approvals[0].outcome, "approved");
      await pods.pending(3, 1);
      const approvalIsGone = () =>
        eventually(async () => !Object.keys((await app.get()).metadata.annotations).some((key) => /approv/.test(key)));
      await approvalIsGone();

      await app.annotate(policy({ hold: "true" }));
      await stale(reroll, "hold", 1);
      await pods.start(3, 1);
      await pods.evictedOnly(1);
      assert.equal((await statusOf(ns, app)).reason, "hold");

      // A second approval lets the rest past this hold.
      assert.equal((await run(ns, "approve deploy/app")).approvals[0].outcome, "approved");
      await pods.start(3, 1);
      await pods.start(3, 1);
      await approvalIsGone();
      assert.equal((await run(ns, "wait deploy/app --timeout=60s")).code, 0);
      assert.deepEqual([await pods.evicted(), await app.rolls()], [3, 0]);
    },

    async "the strategy evict, set on the advice of StalePods, evicts the old pods"() {
      await using ns = await scenario(cluster);
      const [pods, settings] = [new Pods(ns), await ns.configMap("settings")];
      const spec = { replicas: 2, podManagementPolicy: "Parallel", updateStrategy: { type: "OnDelete" } };
      const app = await ns.statefulSet("app", { uses: [settings], spec });
      await pods.start(2);
      const old = await pods.uids();
      await start(ns);
      await app.adopted();
      await settings.change();
      assert.match((await app.event("StalePods")).message, /set reroll.dev\/reload-strategy: evict/);

      await app.annotate(policy(EVICT));
      await pods.start(2, 1);
      await pods.start(2, 1);
      assert.equal((await run(ns, "wait sts/app --timeout=60s")).code, 0);
      assert.ok((await pods.uids()).isDisjointFrom(old));
      assert.deepEqual([await pods.evicted(), await app.rolls()], [2, 1]);
    },

    async "status names a long debounce and its end after the Events have expired"() {
      await using ns = await scenario(cluster);
      const { settings, app } = await runningApp(ns, 1, auto({ debounce: "3h", "debounce-max": "3h" }));
      await start(ns);
      await app.adopted();
      const changedAt = Date.now();
      await settings.change();
      await waiting(app, "debounce");
      await barrier(ns);
      await deleteEvents(ns);
      const { state, reason, until } = await statusOf(ns, app);
      assert.deepEqual([state, reason], ["stale", "debounce"]);
      const beganAt = Date.parse(until) - 3 * 3600_000;
      assert.ok(beganAt >= changedAt - 1000 && beganAt <= Date.now() + 1000, until);
    },

    async "status in one namespace names the stage in another that a roll waits for"() {
      await using dev = await scenario(cluster, { annotations: policy({ stage: "1" }) });
      await using prod = await scenario(cluster, { annotations: policy({ stage: "2" }) });
      const [first, second] = [await runningApp(dev, 1, auto({})), await runningApp(prod, 1, auto({}))];
      await start(prod, { args: [`--namespaces=${dev.name},${prod.name}`, "--bake=1s"] });
      await Promise.all([first.app.adopted(), second.app.adopted()]);
      await first.settings.set({ key: "new" });
      await first.app.rolled(1);
      await second.settings.set({ key: "new" });
      await waiting(second.app, "stage");
      await barrier(prod);
      await deleteEvents(prod);
      const { state, reason, detail } = await statusOf(prod, second.app);
      assert.deepEqual([state, reason], ["stale", "stage"], detail);

      await first.pods.start(2, 1);
      await second.pods.start(2, 1);
      assert.equal((await run(prod, "wait deploy/app --timeout=60s")).code, 0);
    },

    async "the commands show a bake with the record's end, and wait outlasts it"() {
      await using ns = await scenario(cluster);
      const { pods, settings, app } = await runningApp(ns, 1, auto({}));
      await start(ns, { args: ["--bake=1h"] });
      await app.adopted();
      await settings.change();
      await pods.start(2, 1);
      const until = new Date(await eventually(async () => (await app.record()).delivery?.bake?.until)).toISOString()
        .replace(/\.\d+/, "");
      const here = `-n ${ns.name} --controller-namespace=${ns.name}`;

      const { code, workloads: [status], notes } = await run(ns, "status --wait");
      assert.deepEqual([code, status.state, status.reason, status.until], [0, "current", "baking", until]);
      assert.match(notes.join(), /still bakes/);
      assert.match((await command(cluster, `explain deploy/app ${here}`)).stdout, RegExp(`baking.\nUntil: +${until}`));
      assert.deepEqual(await endsIn(ns), ["baking"]);
      assert.equal((await run(ns, "approve deploy/app")).approvals[0].outcome, "unchanged");

      const twoHoursAhead = "--preload=data:text/javascript,const{now}=Date;Date.now=()=>now()+72e5";
      const child = await spawnCommand(cluster.kubeconfig, `status -o wide ${here}`.split(" "), [twoHoursAhead]);
      assert.match(
        new TextDecoder().decode((await child.output()).stdout),
        RegExp(`current .* baking: .*until ${until}`),
      );

      const waited = run(ns, "wait cm/settings --timeout=2m");
      const timedOut = await run(ns, "wait deploy/app --timeout=8s");
      assert.deepEqual([timedOut.outcome, timedOut.problems[0].detail], ["timed-out", `it bakes until ${until}`]);
      await app.annotate(policy({ bake: "1s" }));
      const { outcome, workloads } = await waited;
      assert.deepEqual([outcome, workloads[0].reason], ["delivered", null]);
      await eventually(async () => !(await app.record()).delivery);
      assert.deepEqual(await endsIn(ns), ["delivered"]);
    },

    async "approve ends a bake that waits for alerts, also for a user who may not read the namespace"() {
      await using ns = await scenario(cluster, { annotations: policy({ alerts: "HighErrorRate" }) });
      const { pods, settings, app } = await runningApp(ns, 1, auto({}));
      const tenant = await tokenWith(cluster, {});
      const rules = [rule("", "configmaps secrets pods", "*"), rule("apps", "*", "*"), rule("batch", "*", "*")];
      await grant(cluster, tenant, { namespaces: { [ns.name]: rules } });
      // This reroll has no Prometheus to ask.
      await start(ns);
      await app.adopted();
      await settings.change();
      await pods.start(2, 1);
      await eventually(async () => {
        const { bake, alerts } = (await app.record()).delivery;
        return alerts.areUnreadable && bake.until < Date.now();
      });
      const [{ reason, detail, until }] = (await run(ns, `status --token=${tenant}`)).workloads;
      assert.deepEqual([reason, until], ["baking", null]);
      assert.match(detail, /cannot read its alerts.*kubectl reroll approve/);
      assert.equal((await run(ns, `approve cm/settings --token=${tenant}`)).approvals[0].outcome, "approved");
      assert.equal((await run(ns, "wait deploy/app --timeout=60s")).code, 0);
      await eventually(async () => !(await app.get()).metadata.annotations["reroll.dev/approve"]);
      assert.equal(await app.rolls(), 1);
    },

    async "history says that a finished delivery was undone with its data"() {
      await using ns = await scenario(cluster);
      await using _policy = await pinPolicy(ns);
      const { pods, settings, app } = await runningApp(ns, 1, auto({ pin: "true" }));
      await start(ns, { args: ["--enable-pins"] });
      const finish = async (rolls: number) => {
        await pods.start(2, 1);
        await eventually(async () => (await app.record()).history[rolls - 1].end === "delivered");
      };
      await finish(1);
      await settings.change();
      await finish(2);

      await cluster.kubectl("rollout", "undo", `--namespace=${ns.name}`, "deployment/app");
      await app.event("RolledBack");
      await pods.start(2, 1);
      await pods.pending(1, 0);
      await barrier(ns);
      assert.deepEqual(await endsIn(ns), ["delivered", "rolled-back"]);
    },

    async "the alert for turning pin on or off does not say that a source has changed"() {
      await using ns = await scenario(cluster);
      await using _policy = await pinPolicy(ns);
      await using receiver = startReceiver();
      const { pods, settings, app } = await runningApp(ns, 1, auto({}));
      await start(ns, { args: ["--enable-pins"], env: { ALERT_ON_RELOAD: "true", ALERT_WEBHOOK_URL: receiver.url } });
      await app.adopted();
      const alertFor = async (write: () => Promise<unknown>) => {
        const earlier = receiver.received.length;
        await write();
        await pods.start(2, 1);
        await pods.pending(1, 0);
        return (await eventually(() => receiver.received[earlier])).body;
      };
      assert.match(await alertFor(() => app.annotate(policy({ pin: "true" }))), /^No change of data, but a new pin/);
      assert.match(await alertFor(() => settings.change()), /^Change in .*settings/);
      assert.match(await alertFor(() => app.annotate(policy({ pin: "false" }))), /^No change of data, but no more pin/);
    },
  });
});
