/** What has become of the last rollout that reroll started. */

import type { RolloutLimits } from "../options/settings.ts";
import type { WorkloadState } from "../record/state.ts";

export type Rollout =
  /** It holds a slot. */
  | { readonly state: "progressing"; readonly timesOutAt: number }
  | { readonly state: "failed" }
  /** The template has changed, but the workload leaves its pods to someone else. */
  | { readonly state: "stale-pods" }
  | { readonly state: "reverted" }
  | { readonly state: "none" };

export function rolloutOf(state: WorkloadState, limits: RolloutLimits, now: number): Rollout {
  const { workload: { progress, pause, terminating }, roll, rolling, eviction, reverted, templateGeneration } = state;
  if (reverted) return { state: "reverted" };
  if (!roll || terminating || !(rolling || eviction) || progress.replicas === 0) return { state: "none" };
  if (!eviction && (progress.replaces === "none" || (progress.paused && !pause?.ours))) return { state: "stale-pods" };

  // The time runs anew from the end of a pause. A pause can be of any length, so it keeps its slot no longer than that.
  const resumedAt = roll.at + Math.max(0, pause?.periodMs ?? 0);
  const timesOutAt = (pause?.ours || now < resumedAt ? roll.at : resumedAt) + limits.rolloutTimeoutMs;
  if (pause?.ours && now >= timesOutAt) return { state: "none" };
  // Until the status has caught up, a failure in it is that of the rollout before.
  const gaveUp = !eviction && progress.failed && progress.observedGeneration >= templateGeneration;
  return gaveUp || now >= timesOutAt ? { state: "failed" } : { state: "progressing", timesOutAt };
}
