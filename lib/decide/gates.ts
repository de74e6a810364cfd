/** The reasons that a roll may have to wait, one function each. */

import { quote } from "../base/text.ts";
import { formatDuration } from "../options/duration.ts";
import { windowAt } from "../options/window.ts";
import { streakSoFar } from "../record/roll.ts";
import { RUN_SUSPENDED_ANNOTATION } from "../workload/workload.ts";
import type { DecisionInput, Gate, Wait } from "./plan.ts";

const FIRST_DAMPING_MS = 30_000;

/** Without a watch, the workload may have stopped following the source, or been put on hold, since it was read. */
export const unread: Gate = ({ polled, state }, pendingList) =>
  polled && pendingList.some(([, { live, last }]) => live && last.sequence > state.readSequence)
    ? { reason: "unread", detail: "the workload is being read again, as it cannot be watched" }
    : undefined;

/** A source that pods can start without may never return, so it holds up no change of another. */
const sourceAbsent: Gate = (_situation, pendingList) => {
  const absent = pendingList.filter(([, pending]) => pending.awaitsReturn);
  if (absent.length < pendingList.length && !absent.some(([, pending]) => pending.required)) return undefined;
  return {
    reason: "source-absent",
    detail: `${absent.map(([id]) => id).slice(0, 3).join(", ")} changed and was then deleted`,
  };
};

const notifyOnly: Gate = ({ policy }) =>
  policy.mode === "notify"
    ? { reason: "notify", detail: "mode is notify: restart the workload to deliver the change" }
    : undefined;

/** The one gate that also stops an eviction half-way. */
export function hold({ policy: { hold, heldBy } }: DecisionInput): Wait | undefined {
  return hold ? { reason: "hold", detail: heldBy ? `${heldBy} is malformed` : "hold is set" } : undefined;
}

const suspended: Gate = ({ state: { workload: { cron } } }) =>
  cron?.suspended && !cron.runSuspended
    ? {
      reason: "suspended",
      detail: `the CronJob is suspended: set ${RUN_SUSPENDED_ANNOTATION}: "true" to run it all the same`,
    }
    : undefined;

const halted: Gate = ({ settings, rollouts }, pendingList) => {
  for (const [id] of settings.haltOnFailure ? pendingList : []) {
    const failed = rollouts.failureOf(id);
    if (failed) return { reason: "halted", detail: `the rollout of ${failed} failed on this change of ${id}` };
  }
};

const outsideWindow: Gate = ({ policy, now }) => {
  const window = policy.window ? windowAt(policy, now) : undefined;
  if (!window || window.open) return undefined;
  const detail = `the window ${quote(policy.window)} (${policy.windowTimezone}) ${
    window.opensAt ? "is closed" : "never opens"
  }`;
  return { reason: "window", detail, until: window.opensAt };
};

/** Debouncing and damping are one wait for quiet, of whichever length is greater. */
const debouncing: Gate = ({ state, policy, now }, pendingList) => {
  const streak = streakSoFar(state);
  const excess = policy.flapLimit > 0 ? streak - policy.flapLimit : -1;
  const dampingMs = excess < 0 ? 0 : Math.min(FIRST_DAMPING_MS * 2 ** excess, policy.debounceMaxMs);
  const quietMs = Math.max(policy.debounceMs, dampingMs);
  const firstAt = pendingList.reduce((at, [, pending]) => Math.min(at, pending.since), Infinity);
  const lastAt = pendingList.reduce((at, [, pending]) => Math.max(at, pending.last.at), firstAt);
  const until = Math.min(lastAt + quietMs, firstAt + policy.debounceMaxMs);
  if (quietMs === 0 || until <= now) return undefined;
  const quiet = `its sources must be quiet for ${formatDuration(quietMs)}`;
  return dampingMs > policy.debounceMs
    ? { reason: "flapping", detail: `after ${streak} rolls in a row, ${quiet}`, until }
    : { reason: "debounce", detail: quiet, until };
};

const noSlot: Gate = ({ state, settings: { maxRollouts, maxRolloutsPerNamespace }, rollouts }) => {
  if (state.workload.kind.batch) return undefined;
  const isFull = (inProgress: number, cap: number) => cap > 0 && inProgress >= cap;
  if (isFull(rollouts.inNamespace, maxRolloutsPerNamespace)) {
    return { reason: "max-rollouts", detail: `the namespace is at its cap of ${maxRolloutsPerNamespace} rollouts` };
  }
  return isFull(rollouts.inCluster, maxRollouts)
    ? { reason: "max-rollouts", detail: `the cap of ${maxRollouts} rollouts is reached` }
    : undefined;
};

/** The first that applies gives the reason, so those that last longest and need a person come first. */
export const GATES: readonly Gate[] = [
  sourceAbsent,
  notifyOnly,
  hold,
  suspended,
  halted,
  outsideWindow,
  debouncing,
  noSlot,
];
