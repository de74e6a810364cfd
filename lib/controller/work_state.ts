/** What the loop keeps for each workload, beside what is known of it. */

import { type Cancel, doubling } from "../base/clock.ts";
import { compact } from "../base/memory.ts";
import type { Action, DecisionInput, WaitReason } from "../decide/plan.ts";
import type { Workload } from "../workload/workload.ts";
import type { StepResult } from "./steps/step.ts";

const WAIT_FOR_WATCH_MS = 2000;

export class WorkState {
  readonly backoff = new Backoff();
  timer: Cancel | undefined;
  /** The conditions that have been announced. */
  told: readonly string[] = compact([]);
  /** Why it is stale, while it is. */
  reason: string | undefined;
  /** Why the API server would not store the record. */
  refusal: Extract<StepResult, { type: "refused" }> | undefined;
  /** A roll is being sent. */
  sending = false;
  /** The state that a guard found outdated, until another arrives. */
  #outdated: { readonly action: Action; readonly workload: Workload } | undefined;

  get awaitsWatch(): boolean {
    return this.#outdated !== undefined;
  }

  /** What was put off for a newer state of the workload can go on once that is here. */
  notice(workload: Workload): void {
    if (!this.#outdated || this.#outdated.workload === workload) return;
    this.backoff.lift(this.#outdated.action);
    this.#outdated = undefined;
  }

  conclude(action: Action, workload: Workload, outcome: StepResult, now: number): void {
    const { backoff } = this;
    switch (outcome.type) {
      case "done":
        if (action === "save") this.refusal = undefined;
        return backoff.succeeded(action, now);
      case "outdated":
        this.#outdated = { action, workload };
        return backoff.defer(action, now + WAIT_FOR_WATCH_MS, "retry", "the workload changed under the write");
      case "later":
        backoff.succeeded(action, now);
        return backoff.defer(action, now + outcome.inMs, outcome.reason, outcome.detail);
      case "refused":
        this.refusal = outcome;
        return backoff.failed(action, now, outcome.message, true);
    }
  }
}

const HOUR_MS = 3_600_000;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 30_000;
/** A save that is refused is refused for a reason that rarely passes, and no pod waits for it. */
const LONGEST_REFUSED_SAVE_MS = 10 * 60_000;
const UNPACED_SAVES = 3;
/** Shared, as most workloads never have anything put off. */
const NONE = {};

/** How often something has happened without a long enough break. */
class Streak {
  #count = 0;
  #lastAt = -Infinity;

  extend(now: number, breakMs: number): number {
    this.#count = now - this.#lastAt > breakMs ? 1 : this.#count + 1;
    this.#lastAt = now;
    return this.#count;
  }
}

export class Backoff {
  deferred: DecisionInput["deferred"] = NONE;
  #failures: Partial<Readonly<Record<Action, number>>> = NONE;
  #alterations: Streak | undefined;
  #saves: Streak | undefined;

  defer(action: Action, until: number, reason: WaitReason = "retry", detail = ""): void {
    this.deferred = { ...this.deferred, [action]: { reason, detail, until } };
  }

  lift(action: Action): void {
    this.deferred = { ...this.deferred, [action]: undefined };
  }

  failed(action: Action, now: number, detail: string, refusedSave = false): void {
    const attempt = (this.#failures[action] ?? 0) + 1;
    this.#failures = { ...this.#failures, [action]: attempt };
    const delayMs = refusedSave
      ? doubling(5000, LONGEST_REFUSED_SAVE_MS, attempt)
      : doubling(FIRST_RETRY_MS, LONGEST_RETRY_MS, attempt);
    this.defer(action, now + delayMs, "retry", detail);
  }

  succeeded(action: Action, now: number): void {
    if (this.#failures[action]) this.#failures = { ...this.#failures, [action]: 0 };
    if (action !== "save") return;
    // A key that counts for nothing still moves the record, and may do so many times a second.
    const excess = (this.#saves ??= new Streak()).extend(now, 2 * 60_000) - UNPACED_SAVES;
    if (excess > 0) this.defer("save", now + doubling(1000, 60_000, excess));
  }

  /** Another writer has stripped or altered the record. Says how many times in a row. */
  recordAltered(now: number): number {
    const count = (this.#alterations ??= new Streak()).extend(now, 2 * HOUR_MS);
    this.defer("save", now + doubling(1000, HOUR_MS, count));
    return count;
  }
}
