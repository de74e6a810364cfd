/** What has become of the rollout, the eviction or the reload that carries a workload's sent changes. */

import type { RolloutLimits } from "../options/settings.ts";
import type { Sent } from "../record/format.ts";
import { isStatusCurrent } from "../record/revisions.ts";
import { hasSentMarker, whyStopped } from "../record/sent.ts";
import { isReloading, pendingChanges, type WorkloadState } from "../record/state.ts";

export type RolloutStatus =
  /** Old pods are being replaced. Only a rollout that reroll started takes a slot, and only until it is complete. */
  | { readonly state: "progressing"; readonly timesOutAt: number; readonly takesSlot: boolean }
  /** A rollout that failed because of its pods keeps its slot until it would have timed out. */
  | { readonly state: "failed"; readonly how: Failure; readonly keepsSlotUntil?: number | undefined }
  /** Pods have old data, and nothing is replacing them. */
  | { readonly state: "stale-pods"; readonly why: keyof typeof WHY_PODS_STAY }
  | { readonly state: "reverted" }
  | { readonly state: "none" };

type Failure = "has failed" | "has timed out" | "was aborted" | "was refused";

export const NO_ROLLOUT: RolloutStatus = { state: "none" };

const EVICT = "set reroll.dev/reload-strategy: evict";

/** Each completes the sentence "Pods keep the old data because …", and says what to do. */
export const WHY_PODS_STAY = {
  "paused": "the workload is paused: resume it",
  "on-delete": `its update strategy replaces no pods: delete them, or ${EVICT}`,
  "partition": "the partition in its update strategy keeps them: lower it, or delete them",
  "pause-step": "the Rollout rests at a pause step: promote it",
  "not-replaced": `nothing shows that the workload's controller has replaced them: delete them, or ${EVICT}`,
  "immutable": "a kubelet keeps its copy of an immutable source that was deleted and created again, " +
    "and gives it even to new pods: put the new data in a source with a new name",
} as const;

export function rolloutOf(state: WorkloadState, limits: RolloutLimits, now: number): RolloutStatus {
  const { workload: { progress, terminating }, roll, sent, immutable, eviction, reload, reverted } = state;
  if (terminating || progress.replicas === 0) return NO_ROLLOUT;
  if (reload?.refusal && !reload.restartBecause) {
    // As with pods that crash, giving up the slot at once would let a bad change spread faster.
    const timesOutAt = (roll?.at ?? 0) + limits.rolloutTimeoutMs;
    return { state: "failed", how: "was refused", keepsSlotUntil: now < timesOutAt ? timesOutAt : undefined };
  }
  // A reload rests while a newer change is pending, and that change's roll takes its place.
  if (roll && (eviction || (isReloading(state) && pendingChanges(state).length === 0))) {
    const timesOutAt = roll.at + limits.rolloutTimeoutMs;
    return now < timesOutAt
      ? { state: "progressing", timesOutAt, takesSlot: true }
      : { state: "failed", how: "has timed out" };
  }
  if (reverted) return { state: "reverted" };
  if (sent) return statusOfSent(state, sent, limits, now);
  return immutable ? { state: "stale-pods", why: "immutable" } : NO_ROLLOUT;
}

function statusOfSent(state: WorkloadState, sent: Sent, limits: RolloutLimits, now: number): RolloutStatus {
  const { workload: { progress, pause }, finished, mayHaveOldPods } = state;
  const stopped = whyStopped(state);
  if (stopped && !sent.replaced) return { state: "stale-pods", why: stopped };
  if (progress.failed && !finished && isStatusCurrent(state)) {
    return { state: "failed", how: progress.aborted ? "was aborted" : "has failed" };
  }

  const timesOutAt = sent.at + limits.rolloutTimeoutMs;
  const progressing = (timesOutAt: number): RolloutStatus => (
    { state: "progressing", timesOutAt, takesSlot: hasSentMarker(state) && !finished && timesOutAt < Infinity }
  );
  if (state.podProblem?.isFatal && !finished) {
    const keepsSlotUntil = hasSentMarker(state) && now < timesOutAt ? timesOutAt : undefined;
    return { state: "failed", how: "has failed", keepsSlotUntil };
  }
  if (now < timesOutAt) return progressing(timesOutAt);
  // Paused time does not count, so a pause is never a failure. It can be of any length, so it gives up the slot.
  if (progress.atPauseStep) return { state: "stale-pods", why: "pause-step" };
  if (pause?.pausedByReroll) return progressing(Infinity);
  if (!finished) return { state: "failed", how: "has timed out" };
  return mayHaveOldPods ? { state: "stale-pods", why: "not-replaced" } : progressing(Infinity);
}

/** Completes the sentence "The rollout …", with the pod's reason if that is known. */
export function describeFailure({ podProblem, reload }: WorkloadState, { how }: { readonly how: Failure }): string {
  const reason = reload?.refusal ?? podProblem?.text;
  return reason ? `${how}: ${reason}` : how;
}

export const ADVICE_ON_FAILURE = "Check the pods and their logs. If the new data is at fault, mend the source.";
