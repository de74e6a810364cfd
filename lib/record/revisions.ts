/**
 * What a workload's status shows about its pods. A revision is one pod template, as the workload's controller tells
 * templates apart. If all pods are of a revision that did not exist before a change, then all pods have that change.
 */

import { NO_ITEMS } from "../base/memory.ts";
import { digestOf } from "../hash/digest.ts";
import { fingerprint } from "../workload/template.ts";
import { hasMarker, type Workload } from "../workload/workload.ts";
import type { WorkloadState } from "./state.ts";
import { MAX_REVISIONS } from "./stored_entry.ts";

/** Whether the status describes the current pod template, and not the one before. */
export function isStatusCurrent({ workload, templateGeneration, delivery }: WorkloadState): boolean {
  const way = delivery?.way.name === "rollout" ? delivery.way : undefined;
  // Argo reports the new generation while it creates the ReplicaSet, and the rest of its status only in a later write.
  const hasHashFromBeforeRoll = way?.podHash !== undefined && way.podHash === workload.argo?.podHash &&
    way.marker !== undefined && hasMarker(workload, way.marker);
  return workload.progress.observedGeneration >= templateGeneration && !hasHashFromBeforeRoll;
}

/** Whether the status shows that every pod is of the current revision. The pods need not be ready. */
export function areAllPodsUpdated(state: WorkloadState): boolean {
  return isStatusCurrent(state) && state.workload.progress.allUpdated;
}

export const revisionOf = ({ template }: Workload): string => digestOf(fingerprint(template));

/**
 * What identifies the current revision. An Argo Rollout's template can be respelled without a new revision, so it also
 * needs Argo's own hash. Undefined until Argo has reported that.
 */
function currentRevision(state: WorkloadState): string[] | undefined {
  const { argo } = state.workload;
  const digest = revisionOf(state.workload);
  if (!argo) return [digest];
  return argo.podHash && isStatusCurrent(state) ? [digest, argo.podHash] : undefined;
}

/** Every revision that may have pods now. Undefined if reroll does not know them all. */
export function revisionsWithPods(state: WorkloadState): readonly string[] | undefined {
  const [earlier, current] = [state.earlierRevisions, currentRevision(state)];
  const all = earlier && current && [...new Set([...earlier, ...current])];
  return all && all.length <= MAX_REVISIONS ? all : undefined;
}

/** Whether the current revision is known to be none of these. */
export function isNewRevision(state: WorkloadState, revisions: readonly string[] | undefined): boolean {
  return revisions !== undefined && (currentRevision(state)?.every((id) => !revisions.includes(id)) ?? false);
}

/** Whether the workload is back at the pod template of one of these revisions. */
export function isRestoredTemplate(workload: Workload, revisions: readonly string[]): boolean {
  return revisions.includes(revisionOf(workload));
}

/** Notes that a rollout has begun, which the status does not describe yet. */
export function markUnfinished(state: WorkloadState): void {
  state.templateGeneration = state.workload.generation;
  state.finished = false;
  state.mayHaveOldPods = false;
}

export function applyStatus(state: WorkloadState): void {
  if (!state.finished && isStatusCurrent(state) && state.workload.progress.complete) {
    state.finished = true;
    // Old pods that a check found while the rollout was under way are no sign that any has outlasted it.
    state.mayHaveOldPods = false;
  }
  if (!areAllPodsUpdated(state)) return;
  state.earlierRevisions = NO_ITEMS;
  state.earlierEntries = undefined;
  if (state.skippedSince) state.skippedSince = undefined;
}
