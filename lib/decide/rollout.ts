/** What has become of the last rollout that reroll started. */

import type { RolloutLimits } from "../options/settings.ts";
import type { WorkloadState } from "../record/state.ts";

export type RolloutStatus =
  /** The rollout is in progress, and takes one of the slots that `--max-rollouts` limits. */
  | { readonly state: "progressing"; readonly timesOutAt: number }
  | { readonly state: "failed" }
  /** The pod template has changed, but the workload is paused or its update strategy replaces no pods. */
  | { readonly state: "stale-pods" }
  | { readonly state: "reverted" }
  | { readonly state: "none" };

export function rolloutOf(state: WorkloadState, limits: RolloutLimits, now: number): RolloutStatus {
  const { workload: { progress, pause, terminating }, roll, rolling, eviction, reverted, templateGeneration } = state;
  if (reverted) return { state: "reverted" };
  if (!roll || terminating || !(rolling || eviction) || progress.replicas === 0) return { state: "none" };
  if (!eviction && (progress.replaces === "none" || (progress.paused && !pause?.pausedByReroll))) {
    return { state: "stale-pods" };
  }

  // The timeout starts again when a `pause-period` ends. A pause can be of any length, so a workload that is still
  // paused when the first timeout passes gives up its slot, without counting as failed.
  const resumedAt = roll.at + Math.max(0, pause?.periodMs ?? 0);
  const timesOutAt = (pause?.pausedByReroll || now < resumedAt ? roll.at : resumedAt) + limits.rolloutTimeoutMs;
  if (pause?.pausedByReroll && now >= timesOutAt) return { state: "none" };
  // Until `observedGeneration` reaches this pod template, a failure in the status belongs to the previous rollout.
  const gaveUp = !eviction && progress.failed && progress.observedGeneration >= templateGeneration;
  return gaveUp || now >= timesOutAt ? { state: "failed" } : { state: "progressing", timesOutAt };
}
