/** What pins, stages, conditions and the bake cost together: one change that reaches a tenth of the workloads. */
import assert from "node:assert/strict";
import { projectPath } from "../project.ts";
import { eventually } from "../eventually.ts";
import { auditSince } from "./audit.ts";
import { appName } from "./chart_objects.ts";
import type { Cluster } from "./cluster.ts";
import { concurrently } from "./concurrently.ts";
import type { Figures } from "./figures.ts";
import { times } from "./measurements.ts";
import { deploymentsPath, freshData, type Source, sourcePath, type Space } from "./objects.ts";
import { memoryOf, totalCpuMs, untilQuiet } from "./proc.ts";
import { grantPinRights } from "./rights.ts";
import { RECORD } from "./roll_watch.ts";
import { rollOut, Rollouts } from "./rollouts.ts";
import type { Trial } from "./trial.ts";

const WRITERS = 16;
/** A run fails if no roll comes and no delivery ends for this long. */
const STALL_MS = 180_000;
const FEATURES = { "reroll.dev/pin": "true", "reroll.dev/conditions": "true", "reroll.dev/stage": "2" };

const workloadsIn = (space: Space) =>
  times(space.workloads, (index) => `${deploymentsPath(space.name)}/${appName(index)}`);
const teamsAmong = (spaces: readonly Space[]) => spaces.filter(({ workloads }) => workloads > 0);

/** The namespaces that the change reaches. Only their workloads get pods. */
function reachedAmong(spaces: readonly Space[]): Space[] {
  const teams = teamsAmong(spaces);
  return teams.slice(0, Math.max(2, teams.length / 10));
}

async function annotate({ client }: Cluster, path: string, annotations: Record<string, string | null>): Promise<void> {
  await client.write("PATCH", path, { metadata: { annotations } });
}

/** Also removes the copies and the order of stages that an earlier run has left. */
async function allowPins(cluster: Cluster, teams: readonly Space[]): Promise<void> {
  await grantPinRights(cluster.plane, cluster.token);
  await cluster.plane.kubectl("apply", "-f", projectPath("manifests/chart/pin/policies.yaml"));
  await concurrently(teams, WRITERS, async ({ name }) => {
    await annotate(cluster, `/api/v1/namespaces/${name}`, { "reroll.dev/stage": null });
    await cluster.plane.request("DELETE", `/api/v1/namespaces/${name}/configmaps?labelSelector=reroll.dev/copy-for`);
  });
}

/** Each two namespaces become a pipeline of two stages. In each namespace, one workload goes before the others. */
async function orderStages(cluster: Cluster, teams: readonly Space[]): Promise<void> {
  await concurrently(teams.entries(), WRITERS, async ([index, space]) => {
    const ofNamespace = { "reroll.dev/stage": String(1 + index % 2), "reroll.dev/pipeline": `team-${index >> 1}` };
    await annotate(cluster, `/api/v1/namespaces/${space.name}`, ofNamespace);
    await annotate(cluster, workloadsIn(space)[0]!, { "reroll.dev/stage": "1" });
  });
}

/** A run in which reroll ignored the stages would give better figures. */
function assertOrderOfStages(reached: readonly Space[], rolledAt: ReadonlyMap<string, number>): void {
  for (const [index, space] of reached.entries()) {
    const [first, ...others] = workloadsIn(space).map((workload) => rolledAt.get(workload)!);
    const earlier = index % 2 === 0 ? [] : workloadsIn(reached[index - 1]!).map((workload) => rolledAt.get(workload)!);
    const isInOrder = Math.max(...earlier) < first! && first! < Math.min(...others);
    assert.ok(isInOrder, `reroll has not rolled the workloads of ${space.name} in the order of their stages`);
  }
}

/** Leaves each workload with a finished rollout, and without the record and the pins of an earlier run. */
export async function prepareWorkloads(cluster: Cluster, spaces: readonly Space[], isOn: boolean): Promise<void> {
  const [teams, reached] = [teamsAmong(spaces), reachedAmong(spaces)];
  if (isOn) await allowPins(cluster, teams);
  await concurrently(teams, WRITERS, async (space) => {
    for (const path of workloadsIn(space)) {
      await cluster.client.write("PATCH", path, {
        metadata: { annotations: { [RECORD]: null, ...isOn && FEATURES } },
        spec: { template: { metadata: { annotations: { "reroll.dev/pins": null } } } },
      });
      await rollOut(cluster, path, reached.includes(space));
    }
  });
  await cluster.watch.catchUp();
}

/** Goes through the first adoption, in which pins roll each workload once, and then the change to its last bake. */
export async function oneChange(trial: Trial, spaces: readonly Space[], isOn: boolean): Promise<Figures> {
  const { cluster, changes, pid } = trial;
  const reached = reachedAmong(spaces);
  const followers = reached.flatMap(workloadsIn);
  using rollouts = new Rollouts(cluster, new Set(followers));

  async function untilDelivered(workloads: readonly string[]): Promise<void> {
    const awaited = new Set(workloads);
    for (const workload of awaited) changes.ledger.expect(workload);
    using _ = cluster.watch.onRoll((workload) => awaited.delete(workload));
    const unfinished = () => [...awaited, ...cluster.watch.delivering];
    const progress = () => `${awaited.size} ${cluster.watch.delivering.size}`;
    while (unfinished().length > 0) {
      const before = progress();
      await eventually(() => {
        if (progress() === before) {
          throw new Error(`reroll has not delivered to ${unfinished().slice(0, 5).join(", ")}`);
        }
        return true;
      }, {
        timeoutMs: STALL_MS,
        check() {
          trial.assertRunning();
          rollouts.assertWorking();
        },
      });
    }
    await untilQuiet(pid);
  }

  await untilDelivered(isOn ? teamsAmong(spaces).flatMap(workloadsIn) : []);
  await trial.adopted();
  if (isOn) await orderStages(cluster, teamsAmong(spaces));
  await untilQuiet(pid);

  // `cluster-settings`, which every workload of a namespace follows.
  const sources = reached.map((space): Source => ({ space, kind: "configmaps", index: 2 * space.workloads }));
  const [data, startMs, requests] = [freshData(sources[0]!), totalCpuMs(pid), auditSince(cluster.auditLog)];
  const rolledAt = new Map<string, number>();
  using _ = cluster.watch.onRoll((workload) => rolledAt.set(workload, performance.now()));
  await Promise.all([
    untilDelivered(followers),
    concurrently(sources, WRITERS, (source) => cluster.client.write("PATCH", sourcePath(source), { data })),
  ]);
  const figures = { changeCpuMs: totalCpuMs(pid) - startMs, peakMb: memoryOf(pid).peakMb };
  const sent = requests();
  if (isOn) {
    assertOrderOfStages(reached, rolledAt);
    const statusWrites = sent.filter(({ objectRef }) => objectRef?.subresource === "status");
    assert.ok(statusWrites.length >= followers.length, "reroll has not written each workload's conditions");
  }
  return { ...figures, changeRequests: sent.length / followers.length };
}
