/** What the loop keeps for each workload, beside what is known of it. */

import type { Cancel } from "../base/clock.ts";
import { compact } from "../base/json.ts";
import type { Action } from "../decide/plan.ts";
import type { Workload } from "../workload/workload.ts";
import { Pacing } from "./pacing.ts";
import type { Outcome } from "./steps/step.ts";

const WAIT_FOR_WATCH_MS = 2000;

export class Slate {
  readonly pacing = new Pacing();
  timer: Cancel | undefined;
  /** The conditions that have been announced. */
  told: readonly string[] = compact([]);
  /** Why it is stale, while it is. */
  reason: string | undefined;
  /** Why the API server would not store the record. */
  refusal: Extract<Outcome, { type: "refused" }> | undefined;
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
    this.pacing.lift(this.#outdated.action);
    this.#outdated = undefined;
  }

  conclude(action: Action, workload: Workload, outcome: Outcome, now: number): void {
    const { pacing } = this;
    switch (outcome.type) {
      case "done":
        if (action === "save") this.refusal = undefined;
        return pacing.succeeded(action, now);
      case "outdated":
        this.#outdated = { action, workload };
        return pacing.defer(action, now + WAIT_FOR_WATCH_MS, "retry", "the workload changed under the write");
      case "later":
        pacing.succeeded(action, now);
        return pacing.defer(action, now + outcome.inMs, outcome.reason, outcome.detail);
      case "refused":
        this.refusal = outcome;
        return pacing.failed(action, now, outcome.message, true);
    }
  }
}
