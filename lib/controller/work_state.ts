/** The controller's own bookkeeping for each workload: its timer, its retry delays and what has been reported. */

import { type Cancel, exponentialBackoffMs } from "../base/clock.ts";
import { NO_ITEMS } from "../base/memory.ts";
import type { Action, DecisionInput } from "../decide/plan.ts";
import { isBakeDue } from "../delivery/bake.ts";
import { rolloutOf } from "../delivery/by_rollout.ts";
import { mayBeOver, newPodsCheckedFrom } from "../delivery/phase.ts";
import { CURRENT, type Status } from "../delivery/status.ts";
import { BARE_POD_LIST_GAP_MS, hasUnreadPods, isIdleWithBarePods } from "../observe/from_pods.ts";
import { releaseLacksData } from "../pins/release.ts";
import { areAllPodsUpdated, revisionOf } from "../record/revisions.ts";
import { type ClusterView, pendingChanges, type WorkloadState } from "../record/state.ts";
import type { WaitReason } from "../record/wait.ts";
import type { Workload } from "../workload/workload.ts";
import type { StepResult } from "./steps/step.ts";

/** After a write fails its guards, how long the controller waits for the watch to bring the newer workload. */
const WAIT_FOR_WATCH_MS = 2000;
const HOUR_MS = 3_600_000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 30_000;
/** The cause of a refused save, such as RBAC or an admission policy, rarely goes away, and no pod waits for it. */
const LONGEST_REFUSED_SAVE_MS = 10 * 60_000;
const SAVES_WITHOUT_DELAY = 3;
const SHORTEST_POD_CHECK_GAP_MS = 1000;
/** Replacing a pod changes its workload's status, which ends the wait. So an unchanged workload can wait long. */
const LONGEST_POD_CHECK_GAP_MS = 30 * 60_000;
/** A pod that begins to crash, or that gets a node at last, does not change its workload's status. */
const LONGEST_GAP_DURING_ROLLOUT_MS = 30_000;
/** An operator can add a bare pod without a write to its resource. A change of any source ends this wait early. */
const LONGEST_GAP_FOR_REFERENCES_MS = 5 * 60_000;

/** One empty object for all workloads, to save memory: most never have an action deferred. */
const NONE = {};

/** What the controller keeps for one workload beside its `WorkloadState`. None of it is stored. */
export class WorkState {
  readonly backoff = new Backoff();
  cancelTimer: Cancel | undefined;
  /** The keys of the conditions that `Announcer` has already reported. */
  announced: readonly string[] = NO_ITEMS;
  /** As of the last evaluation. */
  status: Status = CURRENT;
  /** Why the last attempt to save the record was refused, by the API server or by an admission policy. */
  saveRefusal: Extract<StepResult, { type: "refused" }> | undefined;
  /** Set if a Secret is about to go past a blocked stage. */
  stageWarning?: string | undefined;
  /** True while the requests of a roll are in flight. */
  sendingRoll = false;
  /** The action whose write failed its guards, and the outdated copy of the workload that the write was built from. */
  #outdated: { readonly action: Action; readonly workload: Workload } | undefined;

  /** The last check of the pods: when it ended, what it was for, and how many checks in a row were for the same. */
  #podCheck: { readonly at: number; readonly subject: string; readonly count: number } | undefined;

  get awaitsWatch(): boolean {
    return this.#outdated !== undefined;
  }

  /** If an action was deferred because the cached workload was outdated, a newer copy lets it run at once. */
  resumeIfUpdated(workload: Workload): void {
    if (!this.#outdated || this.#outdated.workload === workload) return;
    this.backoff.clear(this.#outdated.action);
    this.#outdated = undefined;
  }

  /** Lets the next check of the pods run soon if the workload or its sources have changed since the last one. */
  resumePodCheckIfChanged(state: WorkloadState, view: ClusterView, awaitsVerdict: boolean): void {
    const last = this.#podCheck;
    if (!last) return;
    if (last.subject === podCheckSubject(state, view) && !awaitsVerdict) {
      const mayMissChange = state.sourceEventAt !== undefined && !state.cannotReadPods && isIdleWithBarePods(state);
      if (mayMissChange) this.backoff.hasten("check-pods", last.at + BARE_POD_LIST_GAP_MS);
      return;
    }
    this.backoff.defer("check-pods", last.at + SHORTEST_POD_CHECK_GAP_MS);
    this.#podCheck = undefined;
  }

  /** Delays the next check of the pods, for longer each time that nothing has changed. */
  podsChecked(state: WorkloadState, view: ClusterView): void {
    const now = view.now();
    const count = (this.#podCheck?.count ?? 0) + 1;
    this.#podCheck = { at: now, subject: podCheckSubject(state, view), count };
    const isUndecided = (newPodsCheckedFrom(state) !== undefined && !state.delivery?.failure) ||
      (releaseLacksData(state) && !state.pins?.release?.failure);
    const longestGapMs = isUndecided
      ? LONGEST_GAP_DURING_ROLLOUT_MS
      : hasUnreadPods(state)
      ? LONGEST_GAP_FOR_REFERENCES_MS
      : LONGEST_POD_CHECK_GAP_MS;
    this.backoff.defer("check-pods", now + exponentialBackoffMs(SHORTEST_POD_CHECK_GAP_MS, longestGapMs, count));
  }

  /** Updates the retry delays after a step. `workload` is the copy that the step started from. */
  applyResult(action: Action, workload: Workload, result: StepResult, now: number): void {
    const { backoff } = this;
    switch (result.type) {
      case "done":
        if (action === "save") this.saveRefusal = undefined;
        if (action === "roll" || action === "restore-pins") backoff.clear("check-revisions");
        if (action === "roll") backoff.clear("deliver");
        return backoff.succeeded(action, now);
      case "outdated":
        this.#outdated = { action, workload };
        return backoff.defer(
          action,
          now + WAIT_FOR_WATCH_MS,
          "retry",
          "the workload changed before reroll's write reached the API server",
        );
      case "later":
        backoff.succeeded(action, now);
        return backoff.defer(action, now + result.inMs, result.reason, result.detail);
      case "refused":
        this.saveRefusal = result;
        return backoff.failed(action, now, result.message, true);
    }
  }
}

function podCheckSubject(state: WorkloadState, view: ClusterView): string {
  const { reloadStrategy } = view.policyOf(state.workload);
  // A large rollout changes the status all the time. Until it has finished, the pods are listed with backoff alone.
  const rollout = rolloutOf(state);
  if (rollout && !rollout.bake && newPodsCheckedFrom(state) !== undefined && !mayBeOver(state)) {
    return `rollout ${rollout.at} ${releaseLacksData(state)}`;
  }
  const isOnlyForReferences = hasUnreadPods(state) && !state.delivery && pendingChanges(state).length === 0 &&
    !mayBeOver(state) && !releaseLacksData(state);
  if (isOnlyForReferences) return referencesSubject(state);
  return [
    state.workload.version,
    state.readsPodsSince,
    reloadStrategy,
    state.delivery && isBakeDue({ state, delivery: state.delivery, view }),
    ...pendingChanges(state).map(([, { last }]) => last.sequence),
  ].join();
}

/** Until there are pods, any write may announce them. After that, most writes to the status tell of no new one. */
function referencesSubject(state: WorkloadState): string {
  const { workload, fromPods } = state;
  if (!fromPods || fromPods.hasNoPods) return `first pods ${workload.version}`;
  const { specDigest: spec = revisionOf(workload), progress: { complete, replicas } } = workload;
  return `references ${spec} ${replicas} ${complete} ${areAllPodsUpdated(state)}`;
}

/** For one workload, the time before which each action may not run again. `decide` reads `deferred`. */
export class Backoff {
  deferred: DecisionInput["deferred"] = NONE;
  /** A save for a routine change waits until this time. */
  routineSaveAt = 0;
  #failures: Partial<Readonly<Record<Action, number>>> = NONE;
  #alterations: Streak | undefined;
  #saves: Streak | undefined;

  defer(action: Action, until: number, reason: WaitReason = "retry", detail = ""): void {
    this.deferred = { ...this.deferred, [action]: { reason, detail, until } };
  }

  /** Ends the action's delay by this time, unless that is the delay after a failure. */
  hasten(action: Action, until: number): void {
    if (!this.hasFailed(action) && (this.deferred[action]?.until ?? 0) > until) this.defer(action, until);
  }

  clear(action: Action): void {
    if (this.deferred[action]) this.deferred = { ...this.deferred, [action]: undefined };
  }

  failed(action: Action, now: number, detail: string, refusedSave = false): void {
    const attempt = (this.#failures[action] ?? 0) + 1;
    this.#failures = { ...this.#failures, [action]: attempt };
    const delayMs = refusedSave
      ? exponentialBackoffMs(5000, LONGEST_REFUSED_SAVE_MS, attempt)
      : exponentialBackoffMs(FIRST_RETRY_MS, LONGEST_RETRY_MS, attempt);
    this.defer(action, now + delayMs, "retry", detail);
  }

  /** Whether the last try of this action has failed. */
  hasFailed(action: Action): boolean {
    return Boolean(this.#failures[action]);
  }

  succeeded(action: Action, now: number): void {
    if (this.#failures[action]) this.#failures = { ...this.#failures, [action]: 0 };
    if (action !== "save") return;
    // A change to an ignored key rolls nothing, but it still changes the record, perhaps many times a second. So such
    // saves in quick succession are delayed more and more.
    const excess = (this.#saves ??= new Streak()).extend(now, 2 * 60_000) - SAVES_WITHOUT_DELAY;
    if (excess > 0) this.routineSaveAt = now + exponentialBackoffMs(1000, 60_000, excess);
  }

  /**
   * Delays the next save, because another writer has removed or altered the record. Returns how many times in a row
   * that has happened.
   */
  recordAltered(now: number): number {
    const count = (this.#alterations ??= new Streak()).extend(now, 2 * HOUR_MS);
    this.defer("save", now + exponentialBackoffMs(1000, HOUR_MS, count));
    return count;
  }
}

/** Counts the occurrences of something in a row. A long enough gap between two resets the count. */
class Streak {
  #count = 0;
  #lastAt = -Infinity;

  extend(now: number, resetAfterMs: number): number {
    this.#count = now - this.#lastAt > resetAfterMs ? 1 : this.#count + 1;
    this.#lastAt = now;
    return this.#count;
  }
}
