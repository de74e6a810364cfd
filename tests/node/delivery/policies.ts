/** Damping, halts and the policies on a pod template, with rollouts that really finish or fail. */
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import type { WorkloadKind } from "../../support/objects.ts";
import { rule } from "../../support/rights.ts";
import { createApp, NEVER_READY } from "../support/app.ts";
import { type Behaviours, each, KEEPS_AN_OLD_POD, KINDS, oneOfEachKind, type Setting } from "../support/behaviours.ts";
import { undo } from "../support/release.ts";

/** Longer than the ten seconds within which a change continues a streak. */
const LEASE_MS = 11_000;

async function haltOutlastsUndo(kind: WorkloadKind, { ns, start }: Setting): Promise<void> {
  const settings = await ns.configMap("settings", { key: "old" });
  const apps = await each(
    ["a", "b", "c"],
    (name) => createApp(ns, name, { ...KEEPS_AN_OLD_POD[kind], uses: [settings] }),
  );
  const reroll = await start(apps, ["--max-rollouts=1", "--halt-on-failure", "--rollout-timeout=10s"]);
  await settings.set({ key: NEVER_READY });
  await reroll.counts({ failed: 1, halted: 2 });
  const failed = apps[(await each(apps, (app) => app.rolls())).indexOf(1)]!;
  const halted = apps.filter((app) => app !== failed);
  await failed.servesEach(["old", NEVER_READY]);
  assert.match((await failed.event("RolloutFailed")).message, /mend the source/);

  await undo(ns, failed);
  const { message } = await failed.event("Reverted");
  assert.match(message, /mend the source/);
  assert.doesNotMatch(message, /restart/i);
  await reroll.counts({ reverted: 1, halted: 2 });
  await reroll.process.stop();
  await reroll.launch();
  await reroll.counts({ reverted: 1, halted: 2 });
  await reroll.says("stale halted", halted);
  await each(halted, (app) => app.serves("old"));
  assert.deepEqual(await each(halted, (app) => app.rolls()), [0, 0]);

  await settings.set({ key: "new" });
  await each(apps, (app) => app.serves("new"));
  await reroll.counts({});
  await reroll.says("current", apps);
  await each(halted, (app) => app.rolled(1));
}

export const POLICIES: Behaviours = {
  async "a password that changes at a steady pace is never damped"({ ns, start }) {
    const lease = await ns.secret("lease", { key: "old" });
    const apps = await oneOfEachKind(ns, () => ({ uses: [lease] }));
    const reroll = await start(apps, ["--flap-limit=2"]);
    for (const [index, key] of ["first", "second", "third"].entries()) {
      await lease.set({ key });
      await each(apps, (app) => app.rolled(index + 1));
      const nextLease = sleep(key === "third" ? 0 : LEASE_MS);
      await each(apps, (app) => app.serves(key));
      await Promise.all([reroll.counts({}), nextLease]);
    }
    await reroll.says("current", apps);
    assert.equal((await reroll.process.metrics()).value("reroll_warnings_total", { reason: "Flapping" }) ?? 0, 0);
    for (const app of apps) assert.deepEqual(await app.events("Waiting"), []);
  },

  ...Object.fromEntries(KINDS.map((kind) => [
    `a halt outlasts an undo of the failed ${kind} and a restart, and ends when the source is mended`,
    (setting: Setting) => haltOutlastsUndo(kind, setting),
  ])),

  async "a policy on the pod template counts, unless the workload has its own"({ ns, start, mayListPods }) {
    const tls = await ns.secret("tls", { key: "old" });
    const templateAnnotations = {
      "secret.reloader.stakater.com/reload": tls.name,
      "reroll.dev/reload-strategy": "evict",
    };
    const options = { uses: [tls], annotations: {}, templateAnnotations };
    const evicted = await oneOfEachKind(ns, () => options);
    const annotations = { "reroll.dev/reload-strategy": "env-vars" };
    const rolled = await createApp(ns, "own-strategy", { ...options, annotations });
    const apps = [...evicted, rolled];
    const reroll = await start(apps);
    const mayEvict = rule("", "pods/eviction", "create");
    if (mayListPods) await reroll.allow(mayEvict);
    await tls.set({ key: "new" });

    if (!mayListPods) {
      await reroll.process.logged("keep their old pods");
      await reroll.says("stale retry", evicted);
      await each(evicted, (app) => app.serves("old"));
      await reroll.allow(rule("", "pods", "list"), rule("apps", "replicasets", "get"), mayEvict);
    }
    await each(apps, (app) => app.serves("new"));
    await reroll.counts({});
    await reroll.says("current", apps);
    assert.deepEqual(await each(apps, (app) => app.rolls()), [0, 0, 0, 1]);
  },
};
