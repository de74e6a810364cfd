/**
 * The reconcile loop. When the tracker reports that a workload's state has changed, the controller asks `decide` for
 * the next action. An action that needs the API server goes into the queue, and the workload is evaluated again after
 * it has run.
 */

import { resourceName } from "../api/resources.ts";
import type { Api } from "../api/types.ts";
import { sleep } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import type { ClusterParts } from "../cache/cluster.ts";
import { decide } from "../decide/decide.ts";
import type { Action, DecisionInput, Plan } from "../decide/plan.ts";
import { noteWait } from "../decide/saving.ts";
import { Slots } from "../decide/slots.ts";
import { Stages } from "../decide/stages.ts";
import { alertsToRead } from "../delivery/alerts.ts";
import { noteStalls } from "../delivery/conditions.ts";
import { isOverdue, type Phase, phaseOf } from "../delivery/phase.ts";
import { describeFailure, statusOf } from "../delivery/status.ts";
import { isStaged } from "../match/policy.ts";
import { updateHalts } from "../observe/halt.ts";
import { changesOf, presumeDelivered } from "../observe/sources.ts";
import type { Gauges } from "../occurrence.ts";
import type { Settings } from "../options/settings.ts";
import { resumeRequest } from "../patch/writes.ts";
import { isRollbackDue } from "../pins/actions.ts";
import { withFailure } from "../record/history.ts";
import { type ExternalChange, markNotified, rolledBackChanges, type WorkloadState } from "../record/state.ts";
import { Backlog } from "../tracker/backlog.ts";
import { type OnError, warnOnWorkload } from "../tracker/faults.ts";
import { PodChecker } from "../tracker/pods.ts";
import { Tracker } from "../tracker/tracker.ts";
import { referenceOf } from "../workload/workload.ts";
import { AlertPoller, NO_PROMETHEUS, type ReadAlerts } from "./alert_poller.ts";
import { Announcer } from "./announcer.ts";
import { CopyCleaner } from "./copy_cleaner.ts";
import { CopyMaker } from "./copy_maker.ts";
import { workloadGauges } from "./gauges.ts";
import { countsRollouts, MAX_READ_AGE_MS, MIN_POLL_INTERVAL_MS, nextReadInMs } from "./polling.ts";
import { type Lane, Queue } from "./queue.ts";
import type { Role } from "./role.ts";
import { finishReplacing } from "./rolls/job.ts";
import { evictStuckPod, restorePins } from "./rolls/pins.ts";
import { checkCopies } from "./steps/check_copies.ts";
import { checkPods } from "./steps/check_pods.ts";
import { checkRevisions } from "./steps/check_revisions.ts";
import { deliver } from "./steps/deliver.ts";
import { read } from "./steps/read.ts";
import { roll } from "./steps/roll.ts";
import { save } from "./steps/save.ts";
import { setConditions } from "./steps/set_conditions.ts";
import { Step, type StepResult } from "./steps/step.ts";
import { verify } from "./steps/verify.ts";
import { reportAlteredRecord } from "./warnings.ts";
import { WorkState } from "./work_state.ts";

type Perform = (step: Step, plan: Plan) => Promise<StepResult>;

/** The actions that send requests to the API server, each with its lane of the queue and the function to run. */
const STEPS: Partial<Record<Action, { readonly lane: Lane; readonly perform: Perform }>> = {
  "set-conditions": { lane: "rolls", perform: setConditions },
  roll: { lane: "rolls", perform: roll },
  verify: { lane: "rolls", perform: verify },
  read: { lane: "rolls", perform: read },
  deliver: { lane: "pods", perform: deliver },
  replace: { lane: "rolls", perform: finishReplacing },
  resume: {
    lane: "rolls",
    perform: (step) => step.patch(step.state.workload, resumeRequest(step.state.workload, step.tracker.settings)),
  },
  "restore-pins": { lane: "rolls", perform: restorePins },
  "remove-stuck-pod": { lane: "rolls", perform: evictStuckPod },
  "check-copies": { lane: "rolls", perform: checkCopies },
  "check-revisions": { lane: "saves", perform: checkRevisions },
  "check-pods": { lane: "saves", perform: checkPods },
  save: { lane: "saves", perform: save },
};

/**
 * A roll whose reply was lost may have started a rollout. It keeps its slot for this long, or until a newer copy of the
 * workload shows whether the write was applied.
 */
const UNCONFIRMED_SLOT_MS = 60_000;

/** How long shutdown waits for the lists of workloads that cannot be watched. */
const LAST_READ_MS = 5000;

const NOTHING: Plan = { action: "nothing" };
const NEVER = { reason: "retry", detail: "reroll is stopping", until: Infinity } as const;

/** The role that rolls workloads. A standby evaluates workloads too, but only the leader acts on the result. */
export class Controller implements Role {
  readonly #parts: ClusterParts;
  readonly #tracker: Tracker;
  readonly #announcer: Announcer;
  readonly #pods: PodChecker;
  readonly #slots = new Slots();
  readonly #stages: Stages;
  readonly #alerts: AlertPoller;
  readonly #copies: CopyMaker;
  readonly #cleaner: CopyCleaner;
  readonly #workStates = new Map<WorkloadState, WorkState>();
  /** Workloads that wait for `#evaluate`. */
  readonly #toEvaluate: Backlog<WorkloadState>;
  readonly #queue: Queue<WorkloadState>;
  /** Workloads whose roll waits for a slot, or could be halted. The longest wait comes first. */
  readonly #blocked = new Set<WorkloadState>();
  /** Workloads that wait for an earlier stage which is making progress. There can be thousands, and no slot helps them. */
  readonly #behindStage = new Set<WorkloadState>();
  /** By a workload's uid, those that it halts or that wait for it as a later stage. When it changes, they may go on. */
  readonly #waitingFor = new Map<string, Set<WorkloadState>>();
  /** Workloads behind a blocked stage. Any workload that has a stage may come to prove their change. */
  readonly #unproved = new Set<WorkloadState>();
  /** Workloads that `#plan` could not decide on yet, because a cache that it needs had not synced. */
  readonly #awaitingSync = new Set<WorkloadState>();
  /** Aborts the requests in flight when this replica loses leadership. Each term as leader has a new one. */
  #term = new AbortController();
  #stopping = false;

  constructor(parts: ClusterParts & { readonly readAlerts?: ReadAlerts }) {
    this.#parts = parts;
    this.#alerts = new AlertPoller(parts.clock, parts.readAlerts ?? NO_PROMETHEUS, (uid) => this.#alertsChanged(uid));
    this.#tracker = new Tracker({ ...parts, alertsOf: ({ uid }) => this.#alerts.readingOf(uid) }, {
      stateChanged: (state, externalChanges) => this.#stateChanged(state, externalChanges),
      dropped: (state) => this.#drop(state),
      unblocked: () => this.#reevaluate(this.#awaitingSync),
    });
    const onError: OnError<WorkloadState> = warnOnWorkload(parts.report);
    this.#pods = new PodChecker(this.#tracker, () => {
      const cost = "reroll goes by each workload's status to tell whether old pods are left";
      parts.report({ type: "missingRight", right: "list pods and get replicasets", cost });
    });
    const [tracker, { clock, report }] = [this.#tracker, parts];
    this.#copies = new CopyMaker(tracker, report);
    const api = () => this.#acting && !tracker.settings.dryRun && !parts.signal.aborted ? this.#apiOfTerm() : undefined;
    this.#cleaner = new CopyCleaner({ tracker, clock, report, api });
    this.#stages = new Stages(this.#tracker);
    this.#announcer = new Announcer(this.#tracker, parts.report);
    this.#toEvaluate = new Backlog(parts.clock, (state) => this.#evaluate(state), undefined, onError);
    this.#queue = new Queue(
      parts.clock,
      (state, lane, queuedMs) => this.#reconcile(state, lane, queuedMs),
      (state) => this.#stateChanged(state),
      onError,
    );
  }

  async run(): Promise<void> {
    await this.#tracker.cluster.run();
    this.#toEvaluate.stop();
    this.#cleaner.stop();
    this.#alerts.stop();
    for (const { cancelTimer } of this.#workStates.values()) cancelTimer?.();
  }

  lead(): void {
    this.#tracker.leading = true;
    this.#term = new AbortController();
    this.#reevaluate(this.#workStates.keys());
  }

  standBy(): void {
    this.#tracker.leading = false;
    this.#term.abort();
    this.#cleaner.stop();
    this.#alerts.stop();
    void this.#queue.clear();
  }

  /** Also saves each record that is out of date. A record that lacks a roll would cause another at the next start. */
  async finishWrites(): Promise<void> {
    this.#stopping = true;
    await this.#readRolledWorkloads();
    for (const [state, work] of this.#workStates) {
      const lane = STEPS[this.#allowedPlan(state, work).action]?.lane;
      this.#queue.place(state, state.workload.namespace, lane);
    }
    await this.#queue.drain();
  }

  /** An undo brings back a record from before the last roll. Without a watch, only a list shows that. */
  async #readRolledWorkloads(): Promise<void> {
    const tracker = this.#tracker;
    if (!tracker.leading) return;
    const rolled = tracker.all().filter(({ roll, workload }) => roll && tracker.cacheOf(workload)?.feed.polled);
    const lists = [...rolled.map(({ workload }) => tracker.cacheOf(workload)?.refresh(workload.namespace))];
    if (lists.length === 0) return;
    const done = new AbortController();
    await Promise.race([Promise.all(lists), sleep(this.#parts.clock, LAST_READ_MS, done.signal)]);
    done.abort();
  }

  otherLeaderRenewed(): void {
    for (const [state, { status }] of this.#workStates) {
      if (status.reason === "due" && presumeDelivered(state, this.#tracker)) this.#stateChanged(state);
    }
  }

  configure(settings: Settings): void {
    this.#tracker.settings = settings;
    this.#tracker.reconsider(undefined);
  }

  problems(): string[] {
    return this.#tracker.cluster.problems();
  }

  unreadNamespaces(): string[] {
    return this.#tracker.cluster.namespaces.unread();
  }

  gauges(): Gauges {
    return {
      ...workloadGauges(this.#workStates, this.#tracker),
      leading: this.#tracker.leading,
      queueDepth: this.#queue.depth,
      sources: this.#tracker.cluster.sourceCount,
      rolloutsInProgress: this.#slots.inProgress,
    };
  }

  get #acting(): boolean {
    return this.#tracker.leading && !this.#stopping;
  }

  #apiOfTerm(): Api {
    const { signal } = this.#term;
    return { request: (request) => this.#parts.api.request({ ...request, signal }) };
  }

  /** Reports what other writers did to the workload, updates its slot, and schedules its evaluation. */
  #stateChanged(state: WorkloadState, externalChanges: readonly ExternalChange[] = []): void {
    if (this.#tracker.stateOf(state.workload.uid) !== state) return;
    const work = this.#workStates.getOrInsertComputed(state, () => new WorkState());
    if (this.#tracker.leading && externalChanges.some(({ type }) => type === "recordAltered")) {
      reportAlteredRecord(
        referenceOf(state.workload),
        work.backoff.recordAltered(this.#tracker.now()),
        this.#parts.report,
      );
    }
    this.#stages.update(state);
    if (this.#unproved.size > 0 && isStaged(this.#tracker.policyOf(state.workload))) this.#reevaluate(this.#unproved);
    this.#reevaluateWaitingFor(state);
    // Update the slot now, not in `#evaluate`. Otherwise a workload earlier in the same batch could be given a slot
    // that this one already holds.
    this.#updateSlot(state, work);
    this.#toEvaluate.add(state);
  }

  #alertsChanged(uid: string): void {
    const state = this.#tracker.stateOf(uid);
    if (!state) return;
    const { backoff } = this.#workStates.get(state) ?? {};
    backoff?.clear("check-pods");
    if (state.delivery?.bake) backoff?.clear("deliver");
    this.#stateChanged(state);
  }

  #drop(state: WorkloadState): void {
    this.#alerts.want(state.workload, []);
    this.#cleaner.note(state, true);
    this.#reevaluate(this.#unproved);
    this.#workStates.get(state)?.cancelTimer?.();
    for (
      const collection of [
        this.#workStates,
        this.#blocked,
        this.#behindStage,
        this.#unproved,
        this.#awaitingSync,
        ...this.#waitingFor.values(),
      ]
    ) {
      collection.delete(state);
    }
    this.#reevaluateWaitingFor(state);
    this.#queue.place(state, state.workload.namespace, undefined);
    if (this.#slots.remove(state)) this.#reevaluate(this.#blocked);
  }

  #reevaluate(states: Iterable<WorkloadState>): void {
    for (const state of states) this.#toEvaluate.add(state);
  }

  #waitFor(uid: string, state: WorkloadState): void {
    this.#waitingFor.getOrInsertComputed(uid, () => new Set()).add(state);
  }

  #reevaluateWaitingFor({ workload: { uid } }: WorkloadState): void {
    this.#reevaluate(this.#waitingFor.get(uid) ?? []);
    this.#waitingFor.delete(uid);
  }

  /** Takes or frees the workload's slot, and returns the phase that decides it. An unconfirmed roll takes one too. */
  #updateSlot(state: WorkloadState, work: WorkState): Phase {
    const now = this.#tracker.now();
    const sentAt = work.sendingRoll ? now : this.#tracker.attempts.get(state)?.at(-1)?.at ?? -Infinity;
    const phase: Phase = now < sentAt + UNCONFIRMED_SLOT_MS && !state.workload.kind.batch
      ? { name: "spreading", until: sentAt + UNCONFIRMED_SLOT_MS, takesSlot: true }
      : phaseOf(state, this.#tracker);
    if (phase.name === "failed" && this.#tracker.leading) {
      state.history = withFailure(state.history, describeFailure(state, phase), state.delivery?.failure);
    }
    if (this.#slots.update(state, phase)) {
      this.#reevaluate(this.#blocked);
      // A delivery that has failed or stopped can halt or block a workload that waits for another one.
      const goesWell = ["spreading", "baking", "done"].includes(phase.name) && !isOverdue(phase);
      if (!goesWell || rolledBackChanges(state).size > 0) this.#reevaluate(this.#behindStage);
    }
    return phase;
  }

  /** Asks `decide` for the next action. Returns undefined until the caches that the decision needs have synced. */
  #plan(state: WorkloadState, work: WorkState): Plan | undefined {
    const tracker = this.#tracker;
    const { cluster, settings } = tracker;
    const { workload } = state;
    // The limits on concurrent rollouts and --halt-on-failure are only right once every rollout in progress has been
    // counted.
    const rolloutsCounted = !countsRollouts(settings) ||
      (tracker.isCaughtUp && (settings.maxRollouts === 0 || cluster.workloadsSynced()));
    const policy = tracker.policyOf(workload);
    // Nor is any earlier stage known to have a change before all of its workloads are tracked.
    const stagesKnown = !isStaged(policy) ||
      (tracker.isCaughtUp &&
        (policy.namespaceStage === undefined
          ? cluster.workloadsListed(workload.namespace)
          : cluster.workloadsListed() && cluster.allSynced()));
    if (
      !rolloutsCounted || !stagesKnown || !cluster.namespaces.isPolicyKnown(workload.namespace) ||
      !cluster.workloadsSynced(workload.namespace)
    ) {
      this.#awaitingSync.add(state);
      return undefined;
    }
    this.#awaitingSync.delete(state);
    if (tracker.leading) tracker.dropUnwantedReferences(state);
    work.resumeIfUpdated(workload);
    work.resumePodCheckIfChanged(state, tracker, isOverdue(phaseOf(state, tracker)));
    updateHalts(state, this.#slots.failuresWith(tracker), tracker);
    for (const { halt } of state.sources.values()) if (halt) this.#waitFor(halt.uid, state);
    const { wait: stageWait, awaits, warning, wakeAt: stageWakeAt } = this.#stages.judge(state);
    if (awaits) this.#waitFor(awaits, state);
    if (state.blockedByStage?.length) this.#unproved.add(state);
    else this.#unproved.delete(state);
    if (warning || work.stageWarning) work.stageWarning = warning;
    if (tracker.leading) noteStalls(state, tracker);
    const input: DecisionInput = {
      state,
      view: tracker,
      policy,
      stageWait,
      stageWakeAt,
      settings,
      rollouts: this.#slots.rolloutsBeside(state, settings.maxRolloutsPerNamespace),
      polled: tracker.cacheOf(workload)?.feed.polled ?? false,
      deferred: this.#stopping ? { "check-pods": NEVER, "set-conditions": NEVER } : work.backoff.deferred,
      routineSaveAt: this.#stopping ? 0 : work.backoff.routineSaveAt,
      now: tracker.now(),
    };
    const plan = decide(input);
    // The wait goes into the record, which may then need a save.
    return tracker.leading && noteWait(state, plan.wait) ? decide(input) : plan;
  }

  /** What this replica may do for the workload now. One that is stopping only updates records that exist. */
  #allowedPlan(state: WorkloadState, work: WorkState): Plan {
    const plan = this.#tracker.leading && this.#workStates.has(state) ? this.#plan(state, work) : undefined;
    return plan && (!this.#stopping || (plan.action === "save" && state.annotation === "readable")) ? plan : NOTHING;
  }

  /** Decides on the workload and sets its timer. The leader also reports its conditions and queues its action. */
  #evaluate(state: WorkloadState): void {
    const work = this.#workStates.get(state);
    if (!work || this.#queue.isRunning(state)) return;
    const phase = this.#updateSlot(state, work);
    const plan = this.#plan(state, work);
    if (!plan) return;
    const { action } = plan;
    const wait = plan.wait?.reason === "due" ? undefined : plan.wait;
    const status = work.status = statusOf(state, plan.wait, this.#tracker);
    const dependsOnOthers = this.#tracker.settings.haltOnFailure || isStaged(this.#tracker.policyOf(state.workload));
    const isBehindStage = wait?.reason === "stage" && !wait.isBlocked;
    if (isBehindStage) this.#behindStage.add(state);
    else this.#behindStage.delete(state);
    if (wait?.reason === "max-rollouts" || (wait && dependsOnOthers && !isBehindStage)) this.#blocked.add(state);
    else this.#blocked.delete(state);
    this.#setTimer(state, work, { ...plan, wait }, phase);
    if (!this.#acting) return;

    this.#alerts.want(state.workload, alertsToRead(state, this.#tracker));
    this.#cleaner.note(state);
    const { report } = this.#parts;
    const { workload } = state;
    // Reloader's chart does not grant patch on Jobs and CronJobs. Log that once as a missing right, instead of putting
    // a Warning on each of them.
    const lacksRight = work.saveRefusal?.forbidden && workload.kind.batch;
    if (lacksRight) {
      const cost = "their records stay in memory, so a change made while reroll is down is missed";
      report({ type: "missingRight", right: `patch ${resourceName(workload.kind.resource)}`, cost });
    }
    const saveRefusal = lacksRight ? undefined : work.saveRefusal?.message;
    const stageWarning = action === "roll" ? work.stageWarning : undefined;
    const awaitsRollback = isRollbackDue(state, phase, this.#tracker) && !work.backoff.hasFailed("restore-pins");
    const findings = { status, saveRefusal, stageWarning, awaitsRollback };
    work.announced = this.#announcer.announce(state, findings, work.announced);
    if (action === "notify") {
      markNotified(state);
      const changes = changesOf(state, this.#tracker);
      const isPinned = changes.some(({ pending }) => pending.pin);
      report({ type: "stale", object: referenceOf(workload), causes: changes.map(({ cause }) => cause), isPinned });
      return this.#toEvaluate.add(state);
    }
    if (this.#queue.place(state, workload.namespace, STEPS[action]?.lane)) report({ type: "queued" });
  }

  /**
   * Sets the workload's only timer to the earliest of the plan's `wakeAt`, the end of the phase and the next poll. If
   * a poll is already due, starts it.
   */
  #setTimer(state: WorkloadState, work: WorkState, plan: Plan, phase: Phase): void {
    const tracker = this.#tracker;
    const { workload } = state;
    const now = tracker.now();
    const ageMs = tracker.pollAgeMs(workload);
    const readInMs = ageMs === undefined ? Infinity : nextReadInMs(state, { wait: plan.wait, phase }, ageMs, now);
    if (readInMs <= 0) void tracker.cacheOf(workload)?.refresh(workload.namespace);

    const wakeInMs = Math.min(plan.wakeAt ?? Infinity, phase.until ?? Infinity) - now;
    const pollInMs = readInMs > 0 ? readInMs : MIN_POLL_INTERVAL_MS;
    const { clock } = this.#parts;
    work.cancelTimer?.();
    work.cancelTimer = undefined;
    // The plan stays the same until the poll has been answered, so starting a poll takes no evaluation.
    if (pollInMs < wakeInMs) work.cancelTimer = clock.after(pollInMs, () => this.#setTimer(state, work, plan, phase));
    else if (wakeInMs < Infinity) work.cancelTimer = clock.after(wakeInMs, () => this.#toEvaluate.add(state));
  }

  /**
   * Runs the workload's next action when the queue reaches it. The plan is made again, because the workload may have
   * changed while it was queued.
   */
  async #reconcile(state: WorkloadState, lane: Lane, queuedMs: number): Promise<void> {
    const work = this.#workStates.get(state);
    if (!work) return;
    const tracker = this.#tracker;
    const { clock, report } = this.#parts;
    const parts = { api: this.#apiOfTerm(), clock, report, tracker, pods: this.#pods, copies: this.#copies };
    const step = new Step(parts, state, work.awaitsWatch);
    const startedAt = clock.monotonic();
    let plan = this.#allowedPlan(state, work);
    let result: "success" | "error" | "skipped" = "skipped";
    try {
      if (plan.action === "roll" && (tracker.pollAgeMs(state.workload) ?? 0) > MAX_READ_AGE_MS) {
        await read(step);
        plan = this.#allowedPlan(state, work);
      }
      const { action } = plan;
      const task = STEPS[action];
      // The action no longer belongs in this lane. The evaluation after this turn queues it again if needed.
      if (task?.lane !== lane) return;
      work.sendingRoll = action === "roll";
      this.#updateSlot(state, work);
      const { workload } = state;
      const mayNameCopy = tracker.settings.enablePins && lane === "rolls" && action !== "set-conditions" &&
        (state.pins || tracker.policyOf(workload).pin);
      const perform = () => task.perform(step, plan);
      const stepResult = await (mayNameCopy ? this.#cleaner.beside(workload.namespace, perform) : perform());
      work.applyResult(action, workload, stepResult, clock.now());
      if (action === "check-pods" && stepResult.type === "done") {
        work.podsChecked(state, tracker);
      }
      // The roll wrote the record, so an earlier refusal to store it no longer applies.
      if (action === "roll" && state.workload.stored !== workload.stored) work.saveRefusal = undefined;
      result = "success";
    } catch (error) {
      result = "error";
      work.backoff.failed(plan.action, clock.now(), messageOf(error));
      // A failed roll has already been reported, as `rollFailed`.
      if (!work.sendingRoll) {
        report({ type: "stepFailed", object: referenceOf(state.workload), step: plan.action, error: messageOf(error) });
      }
    } finally {
      work.sendingRoll = false;
      report({ type: "reconciled", result, queuedMs, durationMs: clock.monotonic() - startedAt });
    }
  }
}
