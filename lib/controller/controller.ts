/** The loop: whatever is touched is decided on, queued for the request that it needs, and decided on again afterwards. */

import { resourceName } from "../api/resources.ts";
import type { Api } from "../api/types.ts";
import { messageOf } from "../base/text.ts";
import type { ClusterParts } from "../cache/cluster.ts";
import { decide, staleReason } from "../decide/decide.ts";
import type { Action, Plan } from "../decide/plan.ts";
import { type Rollout, rolloutOf } from "../decide/rollout.ts";
import { Slots } from "../decide/slots.ts";
import type { Gauges } from "../occurrence.ts";
import type { Settings } from "../options/settings.ts";
import { resumeRequest } from "../patch/writes.ts";
import { changesOf, presumeDelivered } from "../record/sources.ts";
import { type ExternalChange, markNotified, pendingChanges, whyInMemory, type WorkloadState } from "../record/state.ts";
import { Backlog } from "../tracker/backlog.ts";
import { type Failed, reportingTo } from "../tracker/faults.ts";
import { Tracker } from "../tracker/tracker.ts";
import { referenceOf } from "../workload/workload.ts";
import { Announcer } from "./announcer.ts";
import { evictNext } from "./delivery/evict.ts";
import { finishReplacing } from "./delivery/job.ts";
import { countsRollouts, FRESH_ENOUGH_MS, nextReadInMs } from "./polling.ts";
import { type Lane, Queue } from "./queue.ts";
import type { Role } from "./role.ts";
import { roll } from "./steps/roll.ts";
import { save } from "./steps/save.ts";
import { Step, type StepResult } from "./steps/step.ts";
import { verify } from "./steps/verify.ts";
import { tellOf } from "./warnings.ts";
import { WorkState } from "./work_state.ts";

/** The actions that take requests. */
const STEPS: Partial<Record<Action, { readonly lane: Lane; readonly perform: (step: Step) => Promise<StepResult> }>> = {
  roll: { lane: "rolls", perform: roll },
  verify: { lane: "rolls", perform: verify },
  evict: { lane: "rolls", perform: evictNext },
  replace: { lane: "rolls", perform: finishReplacing },
  resume: {
    lane: "rolls",
    perform: (step) => step.patch(step.state.workload, resumeRequest(step.state.workload, step.tracker.settings)),
  },
  save: { lane: "saves", perform: save },
};

/** How long a roll whose reply was lost keeps its slot, unless the workload shows what became of it. */
const UNCONFIRMED_MS = 60_000;

export class Controller implements Role {
  readonly #parts: ClusterParts;
  readonly #tracker: Tracker;
  readonly #announcer: Announcer;
  readonly #slots = new Slots();
  readonly #workStates = new Map<WorkloadState, WorkState>();
  readonly #touched: Backlog<WorkloadState>;
  readonly #queue: Queue<WorkloadState>;
  /** Rolls that wait for a slot or are halted, in the order in which they began to. */
  readonly #blocked = new Set<WorkloadState>();
  /** Workloads that were touched before their namespace's caches had synced. */
  readonly #early = new Set<WorkloadState>();
  /** Aborts the requests of a term as leader when it ends without warning. */
  #term = new AbortController();
  #stopping = false;

  constructor(parts: ClusterParts) {
    this.#parts = parts;
    this.#tracker = new Tracker(parts, {
      touched: (state, externalChanges) => this.#touch(state, externalChanges),
      dropped: (state) => this.#drop(state),
      unblocked: () => this.#wake(this.#early),
    });
    const failed: Failed<WorkloadState> = reportingTo(parts.report);
    this.#announcer = new Announcer(this.#tracker, parts.report);
    this.#touched = new Backlog(parts.clock, (state) => this.#evaluate(state), undefined, failed);
    this.#queue = new Queue(
      parts.clock,
      (...turn) => this.#work(...turn),
      (state) => this.#touch(state),
      failed,
    );
  }

  async run(): Promise<void> {
    await this.#tracker.cluster.run();
    this.#touched.stop();
    for (const { timer } of this.#workStates.values()) timer?.();
  }

  lead(): void {
    this.#tracker.leading = true;
    this.#term = new AbortController();
    this.#wake(this.#workStates.keys());
  }

  standBy(): void {
    this.#tracker.leading = false;
    this.#term.abort();
    void this.#queue.clear();
  }

  finishWrites(): Promise<void> {
    this.#stopping = true;
    return this.#queue.clear();
  }

  otherLeaderRenewed(): void {
    for (const [state, { reason }] of this.#workStates) {
      if (reason === "due" && presumeDelivered(state, this.#tracker)) this.#touch(state);
    }
  }

  configure(settings: Settings): void {
    this.#tracker.settings = settings;
    this.#tracker.reconsider(undefined);
  }

  problems(): string[] {
    return this.#tracker.cluster.problems();
  }

  gauges(): Gauges {
    const tracker = this.#tracker;
    const now = tracker.now();
    const staleByReason = new Map<string, number>();
    let [followers, recordsInMemory, oldestAt] = [0, 0, now];
    for (const [state, { reason, refusal }] of this.#workStates) {
      if (state.sources.size > 0) followers++;
      if (refusal || whyInMemory(state, tracker.policyOf(state.workload))) recordsInMemory++;
      if (!reason) continue;
      staleByReason.set(reason, (staleByReason.get(reason) ?? 0) + 1);
      for (const [, { since }] of pendingChanges(state)) oldestAt = Math.min(oldestAt, since);
    }
    return {
      leading: tracker.leading,
      queueDepth: this.#queue.depth,
      sources: tracker.cluster.sourceCount,
      followers,
      recordsInMemory,
      rolloutsInProgress: this.#slots.inProgress,
      staleByReason,
      oldestStaleMs: now - oldestAt,
    };
  }

  get #acting(): boolean {
    return this.#tracker.leading && !this.#stopping;
  }

  #touch(state: WorkloadState, externalChanges: readonly ExternalChange[] = []): void {
    if (this.#tracker.stateOf(state.workload.uid) !== state) return;
    const work = this.#workStates.getOrInsertComputed(state, () => new WorkState());
    for (const externalChange of this.#tracker.leading ? externalChanges : []) {
      const times = externalChange.type === "recordAltered" ? work.backoff.recordAltered(this.#tracker.now()) : 1;
      tellOf(externalChange, referenceOf(state.workload), times, this.#parts.report);
    }
    // At once, so that no decision of the same batch counts on a slot that is taken.
    this.#updateSlot(state, work);
    this.#touched.add(state);
  }

  #drop(state: WorkloadState): void {
    this.#workStates.get(state)?.timer?.();
    for (const holder of [this.#workStates, this.#blocked, this.#early]) holder.delete(state);
    this.#queue.place(state, state.workload.namespace, undefined);
    if (this.#slots.update(state, "none")) this.#wake(this.#blocked);
  }

  #wake(waiting: Iterable<WorkloadState>): void {
    for (const state of waiting) this.#touched.add(state);
  }

  #updateSlot(state: WorkloadState, work: WorkState): Rollout {
    const now = this.#tracker.now();
    const sentAt = work.sending ? now : this.#tracker.attempts.get(state)?.at(-1)?.at ?? -Infinity;
    const rollout: Rollout = now < sentAt + UNCONFIRMED_MS && !state.workload.kind.batch
      ? { state: "progressing", timesOutAt: sentAt + UNCONFIRMED_MS }
      : rolloutOf(state, this.#tracker.settings, now);
    if (this.#slots.update(state, rollout.state)) this.#wake(this.#blocked);
    return rollout;
  }

  /** None before the caches that the decision rests on have synced. */
  #plan(state: WorkloadState, work: WorkState): Plan | undefined {
    const tracker = this.#tracker;
    const { cluster, settings } = tracker;
    const { workload } = state;
    // A cap or a halt needs every rollout that is already under way to have been counted.
    const isCounted = !countsRollouts(settings) ||
      (tracker.isCaughtUp && (settings.maxRollouts === 0 || cluster.workloadsSynced()));
    if (!isCounted || !cluster.namespaces.isRead(workload.namespace) || !cluster.workloadsSynced(workload.namespace)) {
      this.#early.add(state);
      return undefined;
    }
    this.#early.delete(state);
    work.notice(workload);
    return decide({
      state,
      policy: tracker.policyOf(workload),
      settings,
      rollouts: this.#slots.rolloutsBeside(state, settings.maxRolloutsPerNamespace),
      polled: tracker.cacheOf(workload)?.feed.polled ?? false,
      deferred: work.backoff.deferred,
      now: tracker.now(),
    });
  }

  #evaluate(state: WorkloadState): void {
    const work = this.#workStates.get(state);
    if (!work || this.#queue.isRunning(state)) return;
    const rollout = this.#updateSlot(state, work);
    const plan = this.#plan(state, work);
    if (!plan) return;
    const { action, wait } = plan;
    work.reason = staleReason(state, plan, rollout);
    if (wait?.reason === "max-rollouts" || wait?.reason === "halted") this.#blocked.add(state);
    else this.#blocked.delete(state);
    this.#schedule(state, work, plan, rollout);
    if (!this.#acting) return;

    const { report } = this.#parts;
    const { workload } = state;
    // Reloader's chart grants no patch on Jobs and CronJobs. That is one missing right, not a fault of each.
    const lacksRight = work.refusal?.forbidden && workload.kind.batch;
    if (lacksRight) {
      const cost = "their records stay in memory, so a change made while reroll is down is missed";
      report({ type: "missingRight", right: `patch ${resourceName(workload.kind.resource)}`, cost });
    }
    const refusal = lacksRight ? undefined : work.refusal?.message;
    work.told = this.#announcer.announce(state, { wait, rollout, refusal }, work.told);
    if (action === "notify") {
      markNotified(state);
      const causes = changesOf(state, this.#tracker).map(({ cause }) => cause);
      report({ type: "stale", object: referenceOf(workload), causes });
      return this.#touched.add(state);
    }
    if (this.#queue.place(state, workload.namespace, STEPS[action]?.lane)) report({ type: "queued" });
  }

  /** Sets the workload's one timer. */
  #schedule(state: WorkloadState, work: WorkState, { wait, wakeAt }: Plan, rollout: Rollout): void {
    const tracker = this.#tracker;
    const { workload } = state;
    const now = tracker.now();
    const ageMs = tracker.ageOfPoll(workload);
    const readInMs = ageMs === undefined
      ? Infinity
      : nextReadInMs(state, { wait, rollout }, tracker.settings, ageMs, now);
    if (readInMs <= 0) void tracker.cacheOf(workload)?.refresh(workload.namespace);
    const timesOutAt = rollout.state === "progressing" ? rollout.timesOutAt : Infinity;
    const delayMs = Math.min((wakeAt ?? Infinity) - now, timesOutAt - now, readInMs > 0 ? readInMs : Infinity);
    work.timer?.();
    work.timer = delayMs === Infinity ? undefined : this.#parts.clock.after(delayMs, () => this.#touched.add(state));
  }

  /** The plan is made again, as the workload may have waited in the queue for a while. */
  async #work(state: WorkloadState, lane: Lane, queuedMs: number): Promise<void> {
    const work = this.#workStates.get(state);
    if (!work) return;
    const tracker = this.#tracker;
    const { clock, report } = this.#parts;
    const { signal } = this.#term;
    const api: Api = { request: (request) => this.#parts.api.request({ ...request, signal }) };
    const step = new Step({ api, clock, report, tracker }, state, work.awaitsWatch);
    const nextAction = () =>
      (this.#acting && this.#workStates.has(state) && this.#plan(state, work)?.action) || "nothing";
    const startedAt = clock.monotonic();
    let action = nextAction();
    let result: "success" | "error" | "skipped" = "skipped";
    try {
      if (action === "roll" && (tracker.ageOfPoll(state.workload) ?? 0) > FRESH_ENOUGH_MS) {
        const live = await step.get(state.workload);
        if (live) step.updateFromReply(state.workload, live);
        action = nextAction();
      }
      const todo = STEPS[action];
      if (todo?.lane !== lane) return;
      work.sending = action === "roll";
      this.#updateSlot(state, work);
      const { workload } = state;
      work.conclude(action, workload, await todo.perform(step), clock.now());
      if (action === "roll" && state.workload.stored !== workload.stored) work.refusal = undefined;
      result = "success";
    } catch (error) {
      result = "error";
      work.backoff.failed(action, clock.now(), messageOf(error));
      if (!work.sending) {
        report({ type: "stepFailed", object: referenceOf(state.workload), step: action, error: messageOf(error) });
      }
    } finally {
      work.sending = false;
      report({
        type: "reconciled",
        result,
        queuedMs,
        durationMs: clock.monotonic() - startedAt,
      });
    }
  }
}
