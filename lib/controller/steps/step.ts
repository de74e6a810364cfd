/** What each step of a plan works with: guarded writes, and reads whose replies go back into the cache. */

import { failedWith, mayHaveApplied, tolerating } from "../../api/errors.ts";
import type { Api, ApiRequest, KubeObject } from "../../api/types.ts";
import type { Clock } from "../../base/clock.ts";
import type { WaitReason } from "../../decide/plan.ts";
import type { Report } from "../../occurrence.ts";
import { guardsHold } from "../../patch/writes.ts";
import type { WorkloadState } from "../../record/state.ts";
import type { Tracker } from "../../tracker/tracker.ts";
import { addressOf, carries, readWorkload, type Workload } from "../../workload/workload.ts";

export type StepResult =
  | { readonly type: "done" }
  /** The workload has moved on. The watch will bring its new state, in order. */
  | { readonly type: "outdated" }
  | { readonly type: "later"; readonly inMs: number; readonly reason?: WaitReason; readonly detail?: string }
  /** The record cannot be stored. */
  | { readonly type: "refused"; readonly message: string; readonly forbidden: boolean };

export const DONE: StepResult = { type: "done" };
export const SOON = { type: "later", inMs: 1000 } as const satisfies StepResult;
export const IN_A_WHILE = { type: "later", inMs: 5000 } as const satisfies StepResult;

export interface StepParts {
  readonly api: Api;
  readonly clock: Clock;
  readonly report: Report;
  readonly tracker: Tracker;
}

export class Step implements StepParts {
  readonly api: Api;
  readonly clock: Clock;
  readonly report: Report;
  readonly tracker: Tracker;
  readonly state: WorkloadState;
  /** The last try found the workload outdated too, so the watch is not to be waited for again. */
  readonly #skipWatchWait: boolean;
  /** Every reply that this step gets is at least as new as this moment. */
  readonly #startSequence: number;

  constructor({ api, clock, report, tracker }: StepParts, state: WorkloadState, skipWatchWait: boolean) {
    this.api = api;
    this.clock = clock;
    this.report = report;
    this.tracker = tracker;
    this.state = state;
    this.#skipWatchWait = skipWatchWait;
    this.#startSequence = tracker.cluster.sequence();
  }

  /** `object` is of the same kind as `like`. */
  read(like: Workload, object: KubeObject): Workload {
    return readWorkload(like.kind, object, this.tracker.settings);
  }

  updateFromReply(like: Workload, object: KubeObject): void {
    this.tracker.cacheOf(like)?.updateFromReply(object, this.#startSequence);
  }

  async get(workload: Workload): Promise<KubeObject | undefined> {
    const live = await tolerating(this.api.request({ ...addressOf(workload), method: "GET" }), "not-found");
    if (!live) this.tracker.cacheOf(workload)?.forget(workload);
    return live;
  }

  /** Taking `live` in would skip the events before it, and with them the proof that a rollout came after a change. */
  outdated(workload: Workload, live: KubeObject): StepResult {
    if (this.#skipWatchWait || this.tracker.cacheOf(workload)?.feed.health !== "watching") {
      this.updateFromReply(workload, live);
    }
    return { type: "outdated" };
  }

  /** Sends a guarded write. `settled` is told whether it applied, as soon as that is certain. */
  async patch(workload: Workload, request: ApiRequest, settled?: (applied: boolean) => void): Promise<StepResult> {
    let reply: KubeObject;
    try {
      reply = await this.api.request(request);
    } catch (error) {
      if (!mayHaveApplied(error)) settled?.(false);
      return await this.explain(error, workload);
    }
    this.updateFromReply(workload, reply);
    settled?.(true);
    return DONE;
  }

  /** A failed guard and a refusal have the same status. Reading the object tells them apart, and a refusal is rethrown. */
  async explain(error: unknown, workload: Workload): Promise<StepResult> {
    if (!failedWith(error, "invalid", "conflict", "not-found")) throw error;
    const live = await this.get(workload);
    if (!live) return DONE;
    const current = this.read(workload, live);
    if (guardsHold(workload, current)) throw error;
    const isOurEarlierTry = this.tracker.attempts.get(this.state)?.some(({ marker }) => carries(current, marker));
    if (!isOurEarlierTry) return this.outdated(workload, live);
    this.updateFromReply(workload, live);
    return DONE;
  }
}
