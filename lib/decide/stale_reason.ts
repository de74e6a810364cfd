import type { Knowledge } from "../record/state.ts";
import type { Plan, WaitReason } from "./plan.ts";
import type { Rollout } from "./rollout.ts";

export type StaleReason = WaitReason | "due" | "evicting" | "reverted" | "stale-pods";

/** Why some of a workload's pods may be on old data. None where they are current, or are being replaced by a rollout. */
export function staleReason(
  { eviction }: Knowledge,
  { action, wait }: Plan,
  { state }: Rollout,
): StaleReason | undefined {
  if (action === "roll") return "due";
  if (wait) return wait.reason;
  if (eviction) return "evicting";
  return state === "reverted" || state === "stale-pods" ? state : undefined;
}
