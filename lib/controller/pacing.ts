/** When each action may next be tried for one workload. */

import { doubling } from "../base/clock.ts";
import type { Action, Situation, WaitReason } from "../decide/plan.ts";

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

export class Pacing {
  deferred: Situation["deferred"] = NONE;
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
