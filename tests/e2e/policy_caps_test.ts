import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { eventually, startCluster } from "../support/cluster.ts";
import type { Workload } from "../support/objects.ts";
import { startReroll } from "../support/reroll.ts";
import { type Scenario, scenario } from "../support/scenario.ts";
import { auto, policy, stale, waiting } from "./policy/support.ts";

async function followers(ns: Scenario, count: number) {
  const secret = await ns.secret("ca");
  const apps = Array.from({ length: count }, (_, index) => ns.deployment(`app-${index}`, { uses: [secret] }));
  return { secret, apps: await Promise.all(apps) };
}

const adopted = (apps: Workload[]) => Promise.all(apps.map((app) => app.adopted()));

/** Waits until at least `count` of these have rolled, and returns all that have. */
function rolledOf(apps: Iterable<Workload>, count: number): Promise<Workload[]> {
  return eventually(async () => {
    const rolled = await Promise.all([...apps].map(async (app) => await app.rolls() > 0 ? [app] : []));
    return rolled.flat().length >= count && rolled.flat();
  });
}

/** From every stored version, in the server's order: a new template begins a rollout, and a new status ends it. */
async function mostAtOnce(apps: Workload[]): Promise<number> {
  const steps = (await Promise.all(apps.map((app) => app.versions()))).flatMap((versions) =>
    versions.slice(1).map(({ metadata, spec, status }, index) => ({
      at: Number(metadata.resourceVersion),
      by: Number(!isDeepStrictEqual(spec.template, versions[index].spec.template)) -
        Number(!isDeepStrictEqual(status, versions[index].status)),
    }))
  );
  let inProgress = 0;
  return Math.max(...steps.sort((a, b) => a.at - b.at).map(({ by }) => inProgress += by));
}

async function fail({ cluster }: Scenario, app: Workload): Promise<void> {
  const conditions = [{ type: "Progressing", status: "False", reason: "ProgressDeadlineExceeded" }];
  const status = { observedGeneration: (await app.get()).metadata.generation, conditions };
  await cluster.request("PATCH", `${app.path}/status`, { status });
}

Deno.test("caps and halts", async (t) => {
  await using cluster = await startCluster();

  // Without a watch, each batch waits for the next list.
  for (const [rights, count] of [["manifests", 30], ["reloader-v1", 9]] as const) {
    await t.step(`${count} workloads roll once each, three at a time, across a crash (${rights})`, async () => {
      await using ns = await scenario(cluster);
      const { secret, apps } = await followers(ns, count);
      const start = () => ns.reroll({ rights, args: ["--max-rollouts=3"] });
      let reroll = await start();
      await adopted(apps);
      await secret.change();

      const left = new Set(apps);
      while (left.size > 0) {
        const batch = await rolledOf(left, 3);
        if (left.size === count - 3) {
          for (const app of left) if (!batch.includes(app)) await waiting(app, "max-rollouts");
          await reroll.kill();
          reroll = await start();
        }
        await stale(reroll, "max-rollouts", left.size - 3);
        assert.equal((await reroll.metrics()).value("reroll_rollouts_in_progress"), 3);
        for (const app of batch) left.delete(app);
        await Promise.all(batch.map((app) => app.finishRollout()));
      }
      await ns.barrier();
      assert.equal(await mostAtOnce(apps), 3);
      for (const app of apps) assert.equal(await app.rolls(), 1);
      const told = reroll.logs.filter(({ msg }) => msg === "Waiting").map(({ name }) => name);
      assert.equal(told.length, new Set(told).size, "a wait is told once, however many slots go to others");
    });

    await t.step(`a failed rollout holds the rest until it recovers, across a crash (${rights})`, async () => {
      await using ns = await scenario(cluster);
      const { secret, apps } = await followers(ns, 2);
      const start = () => ns.reroll({ rights, args: ["--max-rollouts=1", "--halt-on-failure"] });
      const first = await start();
      await adopted(apps);
      await secret.change();
      const canary = (await rolledOf(apps, 1))[0]!;
      const other = apps.find((app) => app !== canary)!;
      await fail(ns, canary);
      assert.equal((await canary.event("RolloutFailed")).type, "Warning");
      assert.match(await waiting(other, "halted"), new RegExp(`Deployment ${canary.name} failed`));

      await first.kill();
      // Saving the failure in the record raises the generation, and Kubernetes' controller would report on that one too.
      await fail(ns, canary);
      await stale(await start(), "halted", 1);
      assert.equal(await other.rolls(), 0);
      await canary.finishRollout();
      await other.rolled(1);
    });
  }

  await t.step("a rollout that times out halts the rest, until the source changes again", async () => {
    await using ns = await scenario(cluster);
    const { secret, apps } = await followers(ns, 2);
    const reroll = await ns.reroll({ args: ["--max-rollouts=1", "--halt-on-failure", "--rollout-timeout=1s"] });
    await adopted(apps);
    await secret.change();
    await stale(reroll, "halted", 1);
    const canary = (await rolledOf(apps, 1))[0]!;
    // Or it could take the slot, fail again and halt the other anew.
    await canary.annotate(policy({ hold: "true", debounce: "soon" }));
    await canary.event("InvalidAnnotation");
    await secret.change();
    await rolledOf(apps, 2);
  });

  await t.step("a paused, OnDelete, zero-replica or deleted workload gives up its slot", async () => {
    await using ns = await scenario(cluster);
    const secret = await ns.secret("ca");
    const uses = [secret];
    const onDelete = { uses, spec: { updateStrategy: { type: "OnDelete" } } };
    const idle = await Promise.all([
      ns.deployment("paused", { uses, spec: { paused: true } }),
      ns.statefulSet("on-delete", onDelete),
      ns.daemonSet("on-delete", onDelete),
      ns.deployment("zero", { uses, spec: { replicas: 0 } }),
    ]);
    const held = (name: string) => ns.deployment(name, { uses, annotations: auto({ hold: "true" }) });
    const [doomed, last] = [await held("doomed"), await held("last")];
    const reroll = await ns.reroll({ args: ["--max-rollouts=1"] });
    await adopted([...idle, doomed, last]);
    await secret.change();
    for (const workload of idle) await workload.rolled(1);
    await stale(reroll, "stale-pods", 3);
    for (const workload of idle.slice(0, 3)) assert.equal((await workload.event("StalePods")).type, "Warning");

    await doomed.annotate(policy({ hold: "false" }));
    await doomed.rolled(1);
    await last.annotate(policy({ hold: "false" }));
    await waiting(last, "max-rollouts");
    await doomed.delete();
    await last.rolled(1);

    await idle[1]!.finishRollout();
    await stale(reroll, "stale-pods", 2);
  });

  await t.step("a namespace at its cap holds up no other", async () => {
    const [one, two] = [await scenario(cluster), await scenario(cluster)];
    const groups = [await followers(one, 2), await followers(two, 2)];
    const args = [`--namespaces=${one.name},${two.name}`, "--max-rollouts-per-namespace=1"];
    await using reroll = await startReroll(cluster, { args });
    for (const { secret, apps } of groups) {
      await adopted(apps);
      await secret.change();
      await rolledOf(apps, 1);
    }
    await stale(reroll, "max-rollouts", 2);
    for (const { apps } of groups) assert.equal(await mostAtOnce(apps), 1);
  });
});
