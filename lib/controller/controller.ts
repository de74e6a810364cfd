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
import { debtsOf, type Finding, type Knowledge, noticeOf, whyInMemory } from "../record/state.ts";
import { Backlog } from "../tracker/backlog.ts";
import { type Failed, reportingTo } from "../tracker/faults.ts";
import { Tracker } from "../tracker/tracker.ts";
import { subjectOf } from "../workload/workload.ts";
import { Announcer } from "./announcer.ts";
import { countsRollouts, FRESH_ENOUGH_MS, nextReadInMs } from "./polling.ts";
import { type Lane, Queue } from "./queue.ts";
import type { Role } from "./role.ts";
import { evictNext } from "./steps/evict.ts";
import { finishReplacing } from "./steps/replace.ts";
import { roll } from "./steps/roll.ts";
import { save } from "./steps/save.ts";
import { type Outcome, Step } from "./steps/step.ts";
import { verify } from "./steps/verify.ts";
import { tellOf } from "./warnings.ts";
import { Slate } from "./work_state.ts";

/** The actions that take requests. */
const STEPS: Partial<Record<Action, { readonly lane: Lane; readonly perform: (step: Step) => Promise<Outcome> }>> = {
  roll: { lane: "rolls", perform: roll },
  verify: { lane: "rolls", perform: verify },
  evict: { lane: "rolls", perform: evictNext },
  replace: { lane: "rolls", perform: finishReplacing },
  resume: {
    lane: "rolls",
    perform: (step) =>
      step.patch(step.knowledge.workload, resumeRequest(step.knowledge.workload, step.tracker.settings)),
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
  readonly #slates = new Map<Knowledge, Slate>();
  readonly #touched: Backlog<Knowledge>;
  readonly #queue: Queue<Knowledge>;
  /** Rolls that wait for a slot or are halted, in the order in which they began to. */
  readonly #blocked = new Set<Knowledge>();
  /** Workloads that were touched before their namespace's caches had synced. */
  readonly #early = new Set<Knowledge>();
  /** Aborts the requests of a term as leader when it ends without warning. */
  #term = new AbortController();
  #stopping = false;

  constructor(parts: ClusterParts) {
    this.#parts = parts;
    this.#tracker = new Tracker(parts, {
      touched: (knowledge, findings) => this.#touch(knowledge, findings),
      dropped: (knowledge) => this.#drop(knowledge),
      unblocked: () => this.#wake(this.#early),
    });
    const failed: Failed<Knowledge> = reportingTo(parts.report);
    this.#announcer = new Announcer(this.#tracker, parts.report);
    this.#touched = new Backlog(parts.clock, (knowledge) => this.#evaluate(knowledge), undefined, failed);
    this.#queue = new Queue(
      parts.clock,
      (...turn) => this.#work(...turn),
      (knowledge) => this.#touch(knowledge),
      failed,
    );
  }

  async run(): Promise<void> {
    await this.#tracker.cluster.run();
    this.#touched.stop();
    for (const { timer } of this.#slates.values()) timer?.();
  }

  lead(): void {
    this.#tracker.leading = true;
    this.#term = new AbortController();
    this.#wake(this.#slates.keys());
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
    for (const [knowledge, { reason }] of this.#slates) {
      if (reason === "due" && presumeDelivered(knowledge, this.#tracker)) this.#touch(knowledge);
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
    for (const [knowledge, { reason, refusal }] of this.#slates) {
      if (knowledge.sources.size > 0) followers++;
      if (refusal || whyInMemory(knowledge, tracker.policyOf(knowledge.workload))) recordsInMemory++;
      if (!reason) continue;
      staleByReason.set(reason, (staleByReason.get(reason) ?? 0) + 1);
      for (const [, { since }] of debtsOf(knowledge)) oldestAt = Math.min(oldestAt, since);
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

  #touch(knowledge: Knowledge, findings: readonly Finding[] = []): void {
    if (this.#tracker.knowledgeOf(knowledge.workload.uid) !== knowledge) return;
    const slate = this.#slates.getOrInsertComputed(knowledge, () => new Slate());
    for (const finding of this.#tracker.leading ? findings : []) {
      const times = finding.type === "recordAltered" ? slate.pacing.recordAltered(this.#tracker.now()) : 1;
      tellOf(finding, subjectOf(knowledge.workload), times, this.#parts.report);
    }
    // At once, so that no decision of the same batch counts on a slot that is taken.
    this.#updateSlot(knowledge, slate);
    this.#touched.add(knowledge);
  }

  #drop(knowledge: Knowledge): void {
    this.#slates.get(knowledge)?.timer?.();
    for (const holder of [this.#slates, this.#blocked, this.#early]) holder.delete(knowledge);
    this.#queue.place(knowledge, knowledge.workload.namespace, undefined);
    if (this.#slots.update(knowledge, "none")) this.#wake(this.#blocked);
  }

  #wake(waiting: Iterable<Knowledge>): void {
    for (const knowledge of waiting) this.#touched.add(knowledge);
  }

  #updateSlot(knowledge: Knowledge, slate: Slate): Rollout {
    const now = this.#tracker.now();
    const sentAt = slate.sending ? now : this.#tracker.attempts.get(knowledge)?.at(-1)?.at ?? -Infinity;
    const rollout: Rollout = now < sentAt + UNCONFIRMED_MS && !knowledge.workload.kind.batch
      ? { state: "progressing", timesOutAt: sentAt + UNCONFIRMED_MS }
      : rolloutOf(knowledge, this.#tracker.settings, now);
    if (this.#slots.update(knowledge, rollout.state)) this.#wake(this.#blocked);
    return rollout;
  }

  /** None before the caches that the decision rests on have synced. */
  #plan(knowledge: Knowledge, slate: Slate): Plan | undefined {
    const tracker = this.#tracker;
    const { cluster, settings } = tracker;
    const { workload } = knowledge;
    // A cap or a halt needs every rollout that is already under way to have been counted.
    const isCounted = !countsRollouts(settings) ||
      (tracker.isCaughtUp && (settings.maxRollouts === 0 || cluster.workloadsAreIn()));
    if (!isCounted || !cluster.namespaces.isRead(workload.namespace) || !cluster.workloadsAreIn(workload.namespace)) {
      this.#early.add(knowledge);
      return undefined;
    }
    this.#early.delete(knowledge);
    slate.notice(workload);
    return decide({
      knowledge,
      policy: tracker.policyOf(workload),
      settings,
      traffic: this.#slots.trafficFor(knowledge, settings.maxRolloutsPerNamespace),
      polled: tracker.cacheOf(workload)?.feed.polled ?? false,
      deferred: slate.pacing.deferred,
      now: tracker.now(),
    });
  }

  #evaluate(knowledge: Knowledge): void {
    const slate = this.#slates.get(knowledge);
    if (!slate || this.#queue.isRunning(knowledge)) return;
    const rollout = this.#updateSlot(knowledge, slate);
    const plan = this.#plan(knowledge, slate);
    if (!plan) return;
    const { action, wait } = plan;
    slate.reason = staleReason(knowledge, plan, rollout);
    if (wait?.reason === "max-rollouts" || wait?.reason === "halted") this.#blocked.add(knowledge);
    else this.#blocked.delete(knowledge);
    this.#schedule(knowledge, slate, plan, rollout);
    if (!this.#acting) return;

    const { report } = this.#parts;
    const { workload } = knowledge;
    // Reloader's chart grants no patch on Jobs and CronJobs. That is one missing right, not a fault of each.
    const lacksRight = slate.refusal?.forbidden && workload.kind.batch;
    if (lacksRight) {
      const cost = "their records stay in memory, so a change made while reroll is down is missed";
      report({ type: "missingRight", right: `patch ${resourceName(workload.kind.resource)}`, cost });
    }
    const refusal = lacksRight ? undefined : slate.refusal?.message;
    slate.told = this.#announcer.announce(knowledge, { wait, rollout, refusal }, slate.told);
    if (action === "notify") {
      knowledge.notice = noticeOf(knowledge);
      const causes = changesOf(knowledge, this.#tracker).map(({ cause }) => cause);
      report({ type: "stale", workload: subjectOf(workload), causes });
      return this.#touched.add(knowledge);
    }
    if (this.#queue.place(knowledge, workload.namespace, STEPS[action]?.lane)) report({ type: "queued" });
  }

  /** Sets the workload's one timer. */
  #schedule(knowledge: Knowledge, slate: Slate, { wait, wakeAt }: Plan, rollout: Rollout): void {
    const tracker = this.#tracker;
    const { workload } = knowledge;
    const now = tracker.now();
    const ageMs = tracker.ageOfPoll(workload);
    const readInMs = ageMs === undefined
      ? Infinity
      : nextReadInMs(knowledge, { wait, rollout }, tracker.settings, ageMs, now);
    if (readInMs <= 0) void tracker.cacheOf(workload)?.refresh(workload.namespace);
    const timesOutAt = rollout.state === "progressing" ? rollout.timesOutAt : Infinity;
    const delayMs = Math.min((wakeAt ?? Infinity) - now, timesOutAt - now, readInMs > 0 ? readInMs : Infinity);
    slate.timer?.();
    slate.timer = delayMs === Infinity
      ? undefined
      : this.#parts.clock.after(delayMs, () => this.#touched.add(knowledge));
  }

  /** The plan is made again, as the workload may have waited in the queue for a while. */
  async #work(knowledge: Knowledge, lane: Lane, queuedMs: number): Promise<void> {
    const slate = this.#slates.get(knowledge);
    if (!slate) return;
    const tracker = this.#tracker;
    const { clock, report } = this.#parts;
    const { signal } = this.#term;
    const api: Api = { request: (request) => this.#parts.api.request({ ...request, signal }) };
    const step = new Step({ api, clock, report, tracker }, knowledge, slate.awaitsWatch);
    const nextAction = () =>
      (this.#acting && this.#slates.has(knowledge) && this.#plan(knowledge, slate)?.action) || "nothing";
    const startedAt = clock.monotonic();
    let action = nextAction();
    let result: "success" | "error" | "skipped" = "skipped";
    try {
      if (action === "roll" && (tracker.ageOfPoll(knowledge.workload) ?? 0) > FRESH_ENOUGH_MS) {
        const live = await step.get(knowledge.workload);
        if (live) step.absorb(knowledge.workload, live);
        action = nextAction();
      }
      const todo = STEPS[action];
      if (todo?.lane !== lane) return;
      slate.sending = action === "roll";
      this.#updateSlot(knowledge, slate);
      const { workload } = knowledge;
      slate.conclude(action, workload, await todo.perform(step), clock.now());
      if (action === "roll" && knowledge.workload.stored !== workload.stored) slate.refusal = undefined;
      result = "success";
    } catch (error) {
      result = "error";
      slate.pacing.failed(action, clock.now(), messageOf(error));
      if (!slate.sending) {
        report({ type: "stepFailed", workload: subjectOf(knowledge.workload), step: action, error: messageOf(error) });
      }
    } finally {
      slate.sending = false;
      report({
        type: "reconciled",
        result,
        queuedMs,
        durationMs: clock.monotonic() - startedAt,
        retry: result === "error",
      });
    }
  }
}
