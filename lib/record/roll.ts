/** Plans a roll by reroll, and applies it to the workload's state once the write has succeeded. */

import { type Eviction, type LastRoll, MAX_STORED_SOURCES } from "./format.ts";
import { beginRollout } from "./observe.ts";
import { type Change, markDelivered } from "./sources.ts";
import { type ClusterView, pendingChanges, recordText, type WorkloadState } from "./state.ts";

/** A change that comes within this time of the last roll continues the streak that flap damping counts. */
const STREAK_GAP_MS = 60_000;
/** How much of a marker the record keeps: enough to recognise it, and the whole of an Argo Rollout's `restartAt`. */
const MARKER_TAIL_LENGTH = 20;

/** A roll as it was planned. Its sources may change again before reroll learns that the write succeeded. */
export interface Roll {
  readonly changes: readonly Change[];
  readonly last: LastRoll;
  readonly eviction?: Eviction | undefined;
}

/** How many rolls in a row came just before the pending changes. 0 if they came over a minute after the last roll. */
export function streakSoFar(state: WorkloadState): number {
  const { roll } = state;
  const continues = roll && pendingChanges(state).some(([, pending]) => pending.since - roll.at <= STREAK_GAP_MS);
  return continues ? roll.streak : 0;
}

export function planRoll(
  state: WorkloadState,
  changes: readonly Change[],
  marker: string | undefined,
  now: number,
): Roll {
  const last: LastRoll = {
    at: now,
    sources: changes.slice(0, MAX_STORED_SOURCES).map(({ id }) => id),
    streak: streakSoFar(state) + 1,
    written: marker === undefined
      ? undefined
      : { marker: marker.slice(-MARKER_TAIL_LENGTH), template: state.workload.template.digest },
  };
  return { changes, last };
}

const fieldsAfter = (roll: Roll) => ({ roll: roll.last, eviction: roll.eviction, reverted: false, notice: undefined });

/** The record as it will be after the roll. It is sent in the same write as the roll. */
export function recordTextAfter(state: WorkloadState, roll: Roll, view: ClusterView): string | undefined {
  const sources = new Map([...state.sources, ...roll.changes.map(({ id, current }) => [id, current] as const)]);
  return recordText({ ...state, ...fieldsAfter(roll), sources }, view.policyOf(state.workload));
}

/** Applies a roll to the state, once it is known to have happened. */
export function commitRoll(state: WorkloadState, roll: Roll, view: ClusterView): void {
  Object.assign(state, fieldsAfter(roll), { outgoing: undefined, rolling: roll.last.written !== undefined });
  if (state.rolling) beginRollout(state);
  markDelivered(state, roll.changes, view);
}

/** Ends this eviction. If a later roll has begun another one meanwhile, that one goes on. */
export function finishEviction(state: WorkloadState, eviction: Eviction): void {
  if (state.eviction === eviction) state.eviction = undefined;
}
