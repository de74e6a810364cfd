/** Where workloads cannot be watched, whatever is waited for must be looked for. */

import type { Wait } from "../decide/plan.ts";
import type { Rollout } from "../decide/rollout.ts";
import type { RolloutLimits } from "../options/settings.ts";
import { pendingChanges, type WorkloadState } from "../record/state.ts";

/** A workload that was read longer ago than this is read again before it is rolled. */
export const FRESH_ENOUGH_MS = 5000;

const SHORTEST_MS = 2000;
const LONGEST_MS = 60_000;

export function countsRollouts({ maxRollouts, maxRolloutsPerNamespace, haltOnFailure }: RolloutLimits): boolean {
  return maxRollouts > 0 || maxRolloutsPerNamespace > 0 || haltOnFailure;
}

/** The longer that something has lasted, the less often it is looked at. */
const patience = (lastedMs: number): number => Math.min(Math.max(lastedMs / 4, SHORTEST_MS), LONGEST_MS);

/** How long until the workload should be read again, given how old the last read is. */
export function nextReadInMs(
  state: WorkloadState,
  { wait, rollout }: { readonly wait: Wait | undefined; readonly rollout: Rollout },
  limits: RolloutLimits,
  ageMs: number,
  now: number,
): number {
  if (wait?.reason === "unread") return 0;
  const delays = [Infinity];
  if (wait) {
    delays.push(patience(now - pendingChanges(state).reduce((at, [, { since }]) => Math.min(at, since), now)) - ageMs);
  }
  const holdsUpOthers = countsRollouts(limits) && (rollout.state === "progressing" || rollout.state === "failed");
  if (holdsUpOthers) delays.push(patience(now - (state.roll?.at ?? now)) - ageMs);
  // One last look, so that a rollout that has finished is not called failed.
  if (rollout.state === "progressing") {
    delays.push(Math.max(rollout.timesOutAt - FRESH_ENOUGH_MS - now, SHORTEST_MS - ageMs));
  }
  return Math.min(...delays);
}
