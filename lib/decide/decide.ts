/** From what is known of a workload to the one thing to do for it next. */

import { noticeOf, pendingChanges, recordText, type WorkloadState } from "../record/state.ts";
import { resumeAt } from "../workload/pause.ts";
import { GATES, hold, unread } from "./gates.ts";
import type { Action, DecisionInput, Plan, Wait, WaitReason } from "./plan.ts";
import type { Rollout } from "./rollout.ts";

/** A wait that ends within this time is not worth a write of its own: the roll will carry the record. */
const BRIEF_WAIT_MS = 10_000;

const UNVERIFIED: Wait = {
  reason: "unverified",
  detail: "the record tells of a change that our watch has not brought yet",
};

function isDeferred({ deferred, now }: DecisionInput, action: Action): boolean {
  return (deferred[action]?.until ?? 0) > now;
}

function whyRollWaits(input: DecisionInput): Wait | "go" | undefined {
  const { state, deferred } = input;
  if (state.sources.values().some((known) => known.ahead)) return UNVERIFIED;
  const pendingList = pendingChanges(state);
  if (pendingList.length === 0) return state.eviction && hold(input);
  for (const gate of GATES) {
    const wait = gate(input, pendingList);
    if (wait) return wait.reason === "notify" ? unread(input, pendingList) ?? wait : wait;
  }
  return unread(input, pendingList) ?? (isDeferred(input, "roll") ? deferred.roll : undefined) ?? "go";
}

function isWorthSaving({ state, policy, now }: DecisionInput, wait: Wait | undefined): boolean {
  const isMomentary = wait?.reason === "unverified" || wait?.reason === "unread";
  // Without a record, nothing but a save would let a change outlive a crash.
  const rollIsNear = state.annotation === "readable" && wait?.reason === "debounce" &&
    (wait.until ?? Infinity) - now <= BRIEF_WAIT_MS;
  return !isMomentary && !rollIsNear && recordText(state, policy) !== state.workload.stored;
}

export function decide(input: DecisionInput): Plan {
  const { state, policy, settings, deferred, now } = input;
  const { workload } = state;
  if (workload.terminating) return { action: "nothing" };

  const wait = whyRollWaits(input);
  if (wait === "go") return { action: "roll" };
  if (wait?.reason === "notify" && state.notice !== noticeOf(state)) return { action: "notify", wait };

  const resumesAt = resumeAt(workload.pause);
  const wanted: [Action, boolean][] = [
    ["verify", wait === UNVERIFIED],
    ["replace", workload.isSpare === true],
    ["resume", resumesAt !== undefined && resumesAt <= now],
    // Before any eviction, so that a restart takes up the same pods.
    ["save", isWorthSaving(input, wait)],
    ["evict", state.eviction !== undefined && !policy.hold],
  ];
  const chores = wanted.filter(([action, isWanted]) => isWanted && (!settings.dryRun || action === "verify")).map((
    [action],
  ) => action);
  const times = [wait?.until, resumesAt, ...chores.map((action) => deferred[action]?.until)]
    .filter((at): at is number => at !== undefined && at > now);
  return {
    action: chores.find((action) => !isDeferred(input, action)) ?? "nothing",
    wait,
    wakeAt: times.length > 0 ? Math.min(...times) : undefined,
  };
}

export type StaleReason = WaitReason | "due" | "evicting" | "reverted" | "stale-pods";

/** Why some of a workload's pods may be on old data. None where they are current, or are being replaced by a rollout. */
export function staleReason(
  { eviction }: WorkloadState,
  { action, wait }: Plan,
  { state }: Rollout,
): StaleReason | undefined {
  if (action === "roll") return "due";
  if (wait) return wait.reason;
  if (eviction) return "evicting";
  return state === "reverted" || state === "stale-pods" ? state : undefined;
}
