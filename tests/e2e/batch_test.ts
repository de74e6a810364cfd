import assert from "node:assert/strict";
import { digestOf } from "../../lib/hash/digest.ts";
import { jobName } from "../../lib/workload/spare.ts";
import {
  batchBarrier,
  completeJob,
  cronJob,
  type Job,
  job,
  jobManifest,
  jobsIn,
  jobsPath,
  variablesOf,
} from "../support/batch.ts";
import { type Cluster, eventually, startCluster } from "../support/cluster.ts";
import { refuse } from "../support/refusal.ts";
import { startReroll } from "../support/reroll.ts";
import { AUTO, type Scenario, scenario } from "../support/scenario.ts";

type Rights = "manifests" | "reloader-v1";

const MARKER = "STAKATER_SETTINGS_CONFIGMAP";
const HELD = { finalizers: ["example.com/hold"] };

async function withSettings(cluster: Cluster) {
  const ns = await scenario(cluster);
  const settings = await ns.configMap("settings");
  return { ns, settings, uses: [settings] };
}

function refuseJobs({ ns, name }: Job, when: string) {
  // The name is taken, so the probe creates nothing.
  const probe = () => ns.cluster.request("POST", jobsPath(ns), jobManifest(name));
  return refuse(ns, { group: "batch", resource: "jobs", operation: "CREATE", when, probe });
}

const isTerminating = async (job: Job) => (await job.get()).metadata.deletionTimestamp !== undefined;
const release = (job: Job) => job.patch({ metadata: { finalizers: null } });
const namesIn = async (ns: Scenario) => (await jobsIn(ns)).map(({ metadata }) => metadata.name);

async function jobs(t: Deno.TestContext, cluster: Cluster, logged: (text: RegExp) => Promise<unknown>) {
  await t.step("a finished Job is created again as it was written, once for each change", async () => {
    const { ns, settings, uses } = await withSettings(cluster);
    const spec = { backoffLimit: 2, ttlSecondsAfterFinished: 600 };
    const migrate = await job(ns, "migrate", { uses, spec, labels: { team: "a" } });
    await completeJob(cluster, migrate.latest);
    for (let change = 0; change < 2; change++) {
      await settings.change();
      const { metadata, spec: got, status } = await migrate.replaced();
      assert.partialDeepStrictEqual(got, { ...spec, suspend: false });
      assert.partialDeepStrictEqual(metadata, { labels: { team: "a" }, annotations: AUTO });
      assert.equal(metadata.annotations["reroll.dev/replaces"], undefined);
      assert.equal(got.template.metadata.labels["batch.kubernetes.io/controller-uid"], metadata.uid);
      assert.deepEqual(variablesOf(migrate.latest), [MARKER]);
      assert.deepEqual(status, {});
    }
    await batchBarrier(ns);
    assert.ok(await migrate.isUntouched());
  });

  await t.step("a Job keeps a selector of its own, and its own suspension", async () => {
    const { ns, settings, uses } = await withSettings(cluster);
    const spec = { manualSelector: true, selector: { matchLabels: { app: "manual" } }, suspend: true };
    const manual = await job(ns, "manual", { uses, spec });
    const podLabels = manual.latest.spec.template.metadata.labels;
    await settings.change();
    const replacement = await manual.replaced();
    assert.partialDeepStrictEqual(replacement.spec, spec);
    assert.deepEqual(replacement.spec.template.metadata.labels, podLabels);
  });

  await t.step("a Job that a finalizer holds comes back, with the finalizer, once it has gone", async () => {
    const { ns, settings, uses } = await withSettings(cluster);
    const held = await job(ns, "held", { uses, metadata: HELD });
    await settings.change();
    await eventually(() => isTerminating(held));
    assert.deepEqual((await held.spares()).map(({ spec }) => spec.suspend), [true]);
    await release(held);
    assert.deepEqual((await held.replaced()).metadata.finalizers, HELD.finalizers);
  });

  await t.step("a Job whose replacement would be refused is not deleted until it would be accepted", async () => {
    const { ns, settings, uses } = await withSettings(cluster);
    const guarded = await job(ns, "guarded", { uses });
    const allow = await refuseJobs(guarded, "object.metadata.name == 'guarded'");
    await settings.change();
    assert.match((await guarded.event("ReloadFail")).message, /refused by the test's policy/);
    assert.ok(await guarded.isUntouched());
    assert.deepEqual(await namesIn(ns), ["guarded"]);
    await allow();
    await guarded.replaced();
  });

  await t.step("a Job whose create is refused after the delete lives on as its spare, and returns", async () => {
    const { ns, settings, uses } = await withSettings(cluster);
    const unlucky = await job(ns, "unlucky", { uses });
    const allow = await refuseJobs(unlucky, "object.metadata.name == 'unlucky' && !request.dryRun");
    await settings.change();
    await logged(/^(?=.*unlucky)(?=.*refused by the test's policy)/s);
    assert.match((await namesIn(ns)).join(), /^unlucky-reroll-\w+$/);
    await allow();
    assert.deepEqual(variablesOf(await unlucky.replaced()), [MARKER]);
  });

  await t.step("--auto-reload-all runs no Job and no CronJob", async () => {
    const { ns, settings, uses } = await withSettings(cluster);
    const plain = { uses, annotations: {} };
    const [once, scheduled] = [await job(ns, "once", plain), await cronJob(ns, "scheduled", plain)];
    const app = await ns.deployment("app", plain);
    await settings.change();
    await app.rolled(1);
    await batchBarrier(ns);
    assert.ok(await once.isUntouched());
    assert.deepEqual(await scheduled.runs(), []);
  });
}

async function cronJobs(t: Deno.TestContext, cluster: Cluster) {
  await t.step("a CronJob runs once for each change, and its earlier Jobs do not run again", async () => {
    const { ns, settings, uses } = await withSettings(cluster);
    const report = await cronJob(ns, "report", { uses, annotations: {}, templateAnnotations: AUTO });
    const { spec } = await report.get();
    const uids = new Set<string>();
    for (const [index, key] of ["changed", "initial", "changed"].entries()) {
      await settings.set({ key });
      for (const run of await report.ran(index + 1)) uids.add(run.metadata.uid);
    }
    await batchBarrier(ns);
    const runs = await report.ran(3);
    assert.deepEqual(new Set(runs.map(({ metadata }) => metadata.uid)), uids);
    assert.equal(uids.size, 3);
    assert.partialDeepStrictEqual(runs[0].metadata, {
      labels: { team: "a" },
      annotations: { note: "kept", "cronjob.kubernetes.io/instantiate": "manual" },
      ownerReferences: [{ kind: "CronJob", controller: true }],
    });
    assert.deepEqual(variablesOf(runs[0]), [MARKER]);
    assert.deepEqual((await report.get()).spec, spec);
    await report.event("Reloaded");
  });

  await t.step("a suspended CronJob runs only if it asks to, or once it is resumed", async () => {
    const { ns, settings, uses } = await withSettings(cluster);
    const spec = { suspend: true };
    const resting = await cronJob(ns, "resting", { uses, spec });
    const annotations = { ...AUTO, "reroll.dev/run-suspended": "true" };
    const onDemand = await cronJob(ns, "on-demand", { uses, spec, annotations });
    await settings.change();
    await onDemand.ran(1);
    assert.match((await resting.event("Suspended")).message, /reroll\.dev\/run-suspended/);
    assert.deepEqual(await resting.runs(), []);
    await resting.patch({ spec: { suspend: false } });
    await resting.ran(1);
  });

  await t.step("under concurrencyPolicy Forbid, a run waits for the active Job", async () => {
    const { ns, settings, uses } = await withSettings(cluster);
    const serial = await cronJob(ns, "serial", { uses, spec: { concurrencyPolicy: "Forbid" } });
    await settings.change();
    const [first] = await serial.ran(1);
    await settings.change();
    await eventually(async () => (await serial.events()).some(({ message }) => message.includes("is Forbid")));
    await serial.ran(1);
    await completeJob(cluster, first);
    await serial.ran(2);
  });
}

async function crashes(t: Deno.TestContext, cluster: Cluster, rights: Rights) {
  await t.step("a Job survives SIGKILL between its delete and its create, and a start runs no CronJob", async () => {
    await using ns = await scenario(cluster);
    const settings = await ns.configMap("settings");
    const held = await job(ns, "held", { uses: [settings], metadata: HELD });
    const report = await cronJob(ns, "report", { uses: [settings] });
    const options = { rights, args: ["--reload-on-create=true", "--sync-after-restart"] };
    const first = await ns.reroll(options);
    await settings.change();
    await Promise.all([eventually(() => isTerminating(held)), report.ran(1)]);
    await first.kill();
    await release(held);
    await assert.rejects(held.get(), { status: 404 });

    await ns.reroll(options);
    assert.deepEqual(variablesOf(await held.replaced()), [MARKER]);
    assert.equal(held.latest.spec.suspend, false);
    await ns.barrier();
    assert.ok(await held.isUntouched());
    await report.ran(1);
  });
}

Deno.test("Jobs and CronJobs", async (t) => {
  await using cluster = await startCluster();
  for (const rights of ["manifests", "reloader-v1"] as const) {
    await t.step(`with the rights of ${rights}`, async (t) => {
      await crashes(t, cluster, rights);
      await using reroll = await startReroll(cluster, { rights, args: ["--auto-reload-all"] });
      await reroll.ready();
      await jobs(t, cluster, (text) => reroll.logged(text));
      await cronJobs(t, cluster);
    });
  }

  await t.step("a spare whose stored name could be no Job's is stray", async () => {
    await using ns = await scenario(cluster);
    await ns.reroll();
    // A spare's own name keeps only the start of the Job's.
    for (const [uid, tail] of ["/../other", "_Upper", "a".repeat(253)].entries()) {
      const stored = { name: "a".repeat(63) + tail, uid: String(uid) };
      const forged = await job(ns, jobName(stored.name, `reroll-${digestOf(stored.uid).slice(0, 8)}`), {
        annotations: { "reroll.dev/replaces": JSON.stringify(stored) },
      });
      await forged.event("StraySpare");
    }
    assert.equal((await jobsIn(ns)).length, 3);
  });

  await t.step("a run that a crash left unrecorded is not started again", async () => {
    await using ns = await scenario(cluster);
    const settings = await ns.configMap("settings");
    const report = await cronJob(ns, "report", { uses: [settings] });
    const record = async () => (await report.get()).metadata.annotations["reroll.dev/seen"];
    const first = await ns.reroll();
    const beforeRun = await eventually(record);
    await settings.change();
    await report.ran(1);
    await eventually(async () => await record() !== beforeRun);
    await first.kill();
    await report.annotate({ "reroll.dev/seen": beforeRun });

    await ns.reroll();
    await eventually(async () => await record() !== beforeRun);
    await report.ran(1);
  });
});
