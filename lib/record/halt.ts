/**
 * A halt belongs to the data, not to the workload that failed on it. So each workload that waits for that data stores
 * the halt in its own record, where it outlasts an undo or a deletion of the failed workload, and a restart of reroll.
 */

import { type SourceId, sourceRef } from "../source/id.ts";
import type { Halt } from "./format.ts";
import { isStatusCurrent } from "./revisions.ts";
import { hasSentMarker } from "./sent.ts";
import type { ClusterView, WorkloadState } from "./state.ts";

/** What `updateHalts` needs to know of the other workloads. */
export interface OtherWorkloads {
  /** The workloads in this namespace whose rollout has failed. A failure, real or forged, halts no other namespace. */
  failedIn(namespace: string): Iterable<WorkloadState>;
  stateOf(uid: string): WorkloadState | undefined;
}

const hasCurrentData = ({ sources }: WorkloadState, id: SourceId): boolean =>
  sources.has(id) && !sources.get(id)?.stale;

/**
 * Only a rollout that has the marker of reroll's roll counts. Another writer's rollout in its place may have failed for
 * a change of their own. One on top of it counts, because nothing tells which of the two changes is at fault.
 */
function failedOn(state: WorkloadState, id: SourceId): boolean {
  const carried = state.eviction ? state.roll : hasSentMarker(state) ? state.sent : undefined;
  return (carried?.sources.includes(id) ?? false) && hasCurrentData(state, id);
}

function isHealthyOn(state: WorkloadState, id: SourceId): boolean {
  const { roll, sent, eviction, workload: { progress } } = state;
  // Without a roll, the workload has lost its record and been adopted again, which says nothing about its pods.
  if (!roll) return false;
  const hasNoOldPod = hasCurrentData(state, id) && !eviction && (!sent || sent.replaced === true);
  return hasNoOldPod && isStatusCurrent(state) && progress.complete && progress.replicas !== 0;
}

/** Halts each pending change on which another workload has failed, and ends the halts that no longer apply. */
export function updateHalts(state: WorkloadState, others: OtherWorkloads, view: ClusterView): void {
  for (const [id, entry] of state.sources) {
    if (!entry.halt && !(entry.pending && view.settings.haltOnFailure)) continue;
    const halt = view.settings.haltOnFailure ? haltOf(state, id, entry.halt, others, view) : undefined;
    if (halt !== entry.halt) state.sources.set(id, { ...entry, halt });
  }
}

function haltOf(
  state: WorkloadState,
  id: SourceId,
  stored: Halt | undefined,
  others: OtherWorkloads,
  view: ClusterView,
): Halt | undefined {
  const { namespace } = state.workload;
  const ref = sourceRef(id, namespace);
  const source = ref && view.getSource(ref)?.source;
  const digest = state.sources.get(id)?.pending?.data;
  // While the source is deleted or cannot be read, or the cache is behind the record, nothing shows that it changed.
  if (!source || source.deleted || !digest) return stored;
  if (stored?.digest === digest) {
    const failed = others.stateOf(stored.uid);
    if (failed?.workload.namespace !== namespace || !isHealthyOn(failed, id)) return stored;
  }
  const failed = Iterator.from(others.failedIn(namespace)).find((other) => other !== state && failedOn(other, id));
  return failed &&
    { digest, workload: `${failed.workload.kindName} ${failed.workload.name}`, uid: failed.workload.uid };
}
