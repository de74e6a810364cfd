/** The gauges that take a look at every workload. */
import type { Gauges, WorkloadSample } from "../occurrence.ts";
import { type ClusterView, pendingChanges, whyInMemory, type WorkloadState } from "../record/state.ts";
import type { WorkState } from "./work_state.ts";

function sampleOf({ workload }: WorkloadState, { staleReason, rollout }: WorkState): WorkloadSample | undefined {
  const object = { namespace: workload.namespace, kind: workload.kindName, name: workload.name };
  if (rollout === "failed") return { ...object, state: "failed", reason: "" };
  if (staleReason) return { ...object, state: "stale", reason: staleReason };
  return rollout === "progressing" ? { ...object, state: "rolling", reason: "" } : undefined;
}

export function workloadGauges(workStates: ReadonlyMap<WorkloadState, WorkState>, view: ClusterView) {
  const now = view.now();
  const staleByReason = new Map<string, number>();
  const notCurrent: WorkloadSample[] = [];
  let [followers, recordsInMemory, oldestAt] = [0, 0, now];
  for (const [state, work] of workStates) {
    if (state.sources.size > 0) followers++;
    if (work.saveRefusal || whyInMemory(state, view.policyOf(state.workload))) recordsInMemory++;
    const sample = sampleOf(state, work);
    if (sample) notCurrent.push(sample);
    if (!work.staleReason) continue;
    staleByReason.set(work.staleReason, (staleByReason.get(work.staleReason) ?? 0) + 1);
    for (const [, { since }] of pendingChanges(state)) oldestAt = Math.min(oldestAt, since);
  }
  return { followers, recordsInMemory, notCurrent, staleByReason, oldestStaleMs: now - oldestAt } satisfies Partial<
    Gauges
  >;
}
