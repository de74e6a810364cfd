/**
 * A release leaves `reroll.dev/pins` as it is, so its pods would start on the data from before it. Without pins they
 * would read the live data, and they may not work on any other.
 */

import { digestOf } from "../hash/digest.ts";
import { lacksNoMoreThanBefore } from "../record/availability.ts";
import type { PinRecord } from "../record/pins.ts";
import { isStatusCurrent } from "../record/revisions.ts";
import { type ClusterView, pendingChanges, type WorkloadState } from "../record/state.ts";
import { MAX_REVISIONS } from "../record/stored_entry.ts";
import type { Pod } from "../workload/pod.ts";
import { worstProblem } from "../workload/pod_problem.ts";

/** Tells revisions apart by what their pods run and read. */
export const revisionKey = (spec: string, pins = ""): string => digestOf(spec, pins);

const withLast = (keys: readonly string[] = [], key: string): readonly string[] =>
  keys.at(-1) === key ? keys : [...keys.filter((other) => other !== key), key].slice(-MAX_REVISIONS);

/** The record after a version of the workload that has pins. `isUndo` says that another writer has changed those. */
export function followRelease(state: WorkloadState, pins: PinRecord, isUndo: boolean): PinRecord {
  const { template: { spec = "", pins: text }, progress } = state.workload;
  const key = revisionKey(spec, text);
  const isOtherSpec = pins.spec !== undefined && pins.spec !== spec;
  const isNew = isOtherSpec && !isUndo && !pins.revisions?.includes(key);
  const hasRun = isStatusCurrent(state) && progress.replicas !== 0 &&
    (progress.complete || (progress.allUpdated && lacksNoMoreThanBefore(state)));
  const release = hasRun ? undefined : isNew ? {} : isOtherSpec || isUndo ? undefined : pins.release;
  const between = pins.between?.filter((other) => other !== key);
  // A release that has failed for lack of data would fail again, so a return to it counts as a new spec.
  const earlier = isOtherSpec && pins.release?.failure !== undefined ? pins.revisions?.slice(0, -1) : pins.revisions;
  return {
    ...pins,
    spec,
    release,
    revisions: withLast(earlier, key),
    between: between?.length ? between : undefined,
  };
}

/** The record once reroll has replaced the present pins. `kubectl rollout undo` must not go back to this revision. */
export function withRevisionBetween(
  { workload: { template }, pins: before }: WorkloadState,
  pins: PinRecord,
): PinRecord {
  if (!before?.release || template.spec === undefined || pins.current === template.pins) return pins;
  const key = revisionKey(template.spec, template.pins);
  // If the release had dropped the pins, a revision without any came first.
  const earlier = before.drops ? withLast(pins.between, revisionKey(template.spec)) : pins.between;
  return {
    ...pins,
    release: { isPinnedAnew: true },
    between: withLast(earlier, key),
    revisions: pins.revisions?.filter((other) => other !== key),
  };
}

/** Adds the revision that a roll is about to create. Otherwise reroll would have to save the record again after the roll. */
export function withNextRevision({ workload: { template } }: WorkloadState, pins: PinRecord): PinRecord {
  if (template.spec === undefined || pins.current === undefined) return pins;
  return { ...pins, revisions: withLast(pins.revisions, revisionKey(template.spec, pins.current)) };
}

/** Whether a release of a new spec is under way, and lacks data that its pins keep from it. */
export function releaseLacksData(state: WorkloadState): boolean {
  return state.pins?.release !== undefined && pendingChanges(state).some(([, { pin }]) => pin);
}

/**
 * Whether a change is pending while another writer's rollout is under way, even one of the same spec. A debounce would
 * only let that rollout replace pods that the roll then replaces again.
 */
export function awaitsDataForRollout(state: WorkloadState): boolean {
  const good = state.pins?.good;
  return (good ? good.template !== state.workload.template.digest : !state.finished) &&
    pendingChanges(state).some(([, { pin, rolledBack }]) => pin?.copy && !rolledBack);
}

/** Notes whether a release fails on the old pins. No delivery carries it, so nothing else looks at its pods. */
export function checkRelease(state: WorkloadState, pods: readonly Pod[], view: ClusterView): void {
  const { pins, workload: { template, progress } } = state;
  if (!pins?.release || !releaseLacksData(state) || !isStatusCurrent(state)) return;
  const failing = pods.filter(({ terminating, problem, createdAt, pins }) =>
    !terminating && pins === template.pins && problem && problem.kind !== "no-node" &&
    (problem.kind === "crashing" || progress.failed ||
      (view.serverSecond() - createdAt) * 1000 >= view.settings.rolloutTimeoutMs)
  );
  const failure = failing.length > 0 ? pins.release.failure ?? worstProblem(failing)?.text : undefined;
  state.pins = { ...pins, release: { ...pins.release, failure } };
}
