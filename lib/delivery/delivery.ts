/**
 * The life of a delivery: how it begins, is held, advances and ends. Each rule is here once, for every way.
 * docs/architecture.md has it as a diagram.
 */

import { type StaleEntries, withChanges } from "../record/change.ts";
import { noteDelivered } from "../record/delivered_label.ts";
import type { Bake, Delivery, Way } from "../record/delivery.ts";
import { type DeliveryEnd, withEnd } from "../record/history.ts";
import { applyStatus, isStatusCurrent } from "../record/revisions.ts";
import { type ClusterView, pendingChanges, type WorkloadState } from "../record/state.ts";
import type { SourceId } from "../source/id.ts";
import { isPodAvailable, type Pod } from "../workload/pod.ts";
import { isStaged } from "../match/policy.ts";
import { followShortfall } from "../record/availability.ts";
import { inheritedAlerts, withAlerts } from "./alerts.ts";
import {
  advanceBake,
  bakeMsOf,
  followBake,
  hasBakedLongEnough,
  isBakeDue,
  plannedBake,
  repeatsAfterMs,
} from "./bake.ts";
import { hasBadData, restarted, withWorkLeft } from "./progress.ts";
import { judge } from "./verdict.ts";
import { type Context, type Meaning, type NextStep, WAIT } from "./way.ts";
import { concerns, isOld, readsOtherCopies, rulesOf } from "./ways.ts";

/** The delivery of these changes. It takes over those of the workload's present delivery, whatever that one's way. */
export function planDelivery(state: WorkloadState, entries: StaleEntries, way: Way, now: number): Delivery {
  return {
    ...withChanges(state.delivery, entries),
    at: now,
    way,
    alerts: inheritedAlerts(state.delivery),
    notAtFault: notAtFault(state.delivery, entries),
  };
}

/** If the earlier delivery has failed, the next one fails for the same reason, unless it replaces the data at fault. */
function notAtFault(earlier: Delivery | undefined, entries: StaleEntries): SourceId[] | undefined {
  if (!earlier?.failure || earlier.failure.kind === "request-refused") return undefined;
  const ids = new Set([...earlier.notAtFault ?? [], ...entries.map(([id]) => id)]);
  const replacesData = earlier.sources.some((id) => ids.has(id) && !earlier.notAtFault?.includes(id));
  return replacesData ? undefined : [...ids];
}

/** The workload's delivery, unless that was given up and only waits for a roll to take it over. */
export function activeDelivery({ delivery }: WorkloadState): Delivery | undefined {
  return delivery?.givenUp === undefined ? delivery : undefined;
}

export function endDelivery(state: WorkloadState, end: DeliveryEnd): void {
  state.history = withEnd(state.history, end);
  if (state.delivery && !state.delivery.bake && end === "delivered") noteDelivered(state, state.delivery.sources);
  state.delivery = undefined;
  if (state.podProblem) state.podProblem = undefined;
}

/** Notes that every pod has the delivery's changes. They may yet turn out to be bad. */
export function noteArrival(state: WorkloadState, { sources, failure }: Delivery): void {
  if (!failure) state.history = withEnd(state.history, "delivered");
  noteDelivered(state, sources);
}

/**
 * Marks the workload's present delivery as delivered in the history, if every pod already has its changes. reroll may
 * roll again before it has checked the pods, and the history would then call that delivery superseded.
 *
 * Without a list of the pods, reroll goes by the workload's status. It does not trust the status of a custom kind, whose
 * controller may move a pod to a new revision without a restart.
 */
export function noteArrivalBeforeRoll(state: WorkloadState, pods: readonly Pod[] | undefined, view: ClusterView): void {
  const delivery = activeDelivery(state);
  if (!delivery || delivery.bake || delivery.failure) return;
  const context = { state, delivery, view };
  const listed = unlessEmpty(pods);
  const mayBeOver = listed
    ? !listed.some((pod) => pod.problem || readsOtherCopies(pod, context))
    : delivery.replaced && state.workload.kind.name !== "custom";
  if (mayBeOver && rulesOf(delivery).next(listed, context).type === "done") {
    state.history = withEnd(state.history, "delivered");
  }
}

/** Whether reroll began the delivery, and not another writer. */
export function isOwn(state: WorkloadState, delivery: Delivery): boolean {
  return rulesOf(delivery).byStatus?.isOwn(state, delivery) ?? true;
}

/** Whether old pods are meant to be getting the changes now, so that the new ones can fail the delivery. */
export function isAtWork(state: WorkloadState, delivery: Delivery): boolean {
  return !delivery.bake && (rulesOf(delivery).byStatus?.isAtWork(state, delivery) ?? true);
}

/**
 * What holds the delivery, if a hold does. A hold stops reroll's own requests for old pods. It cannot stop a workload's
 * controller.
 */
export function whatHolds({ state, delivery, view }: Context): string | undefined {
  if (rulesOf(delivery).byStatus || delivery.bake) return undefined;
  return view.policyOf(state.workload).holds?.find((hold) => !delivery.pastHolds?.includes(hold));
}

export function restsForNewerChange({ state, delivery }: Context): boolean {
  const rules = rulesOf(delivery);
  return !rules.byStatus && rules.restsForNewerChange === true && pendingChanges(state).length > 0;
}

/** Whether it is time for the way's second round of requests. */
function isRepeating(context: Context): boolean {
  return repeatsAfterMs(context) !== undefined && hasBakedLongEnough(context.delivery, context.view);
}

/** Whether reroll should be sending requests for the delivery's pods now. */
export function maySend(context: Context): boolean {
  const { delivery } = context;
  return !rulesOf(delivery).byStatus && delivery.givenUp === undefined && !hasBadData(delivery) &&
    !whatHolds(context) && !restsForNewerChange(context) && (!delivery.bake || isRepeating(context));
}

/** Brings the delivery in step with the workload's status and policy, and with its pending changes. */
export function followDelivery(state: WorkloadState, view: ClusterView): void {
  const now = view.now();
  let delivery = activeDelivery(state);
  const byStatus = delivery && rulesOf(delivery).byStatus;
  const isPaused = (delivery: Delivery) =>
    byStatus?.isPaused(state) ??
      (whatHolds({ state, delivery, view }) !== undefined || restsForNewerChange({ state, delivery, view }));
  if (delivery?.paused && !delivery.bake && !isPaused(delivery)) {
    delivery = restarted(delivery, now);
    if (byStatus) state.finished = false;
  }
  applyStatus(state);
  followShortfall(state);
  if (!state.delivery) return;
  // A workload's controller goes on without reroll. A delivery that goes pod by pod has to be finished all the same.
  const isFollowed = state.delivery.sources.some((id) => state.sources.has(id) || state.earlierEntries?.has(id));
  if (!isFollowed && (byStatus || !delivery)) return endDelivery(state, "superseded");
  if (!delivery) return;
  if (delivery.bake) return followBaking(delivery.bake, { state, delivery, view });

  const { workLeft } = state.workload.progress;
  if (byStatus && workLeft !== undefined && isStatusCurrent(state) && !state.finished) {
    delivery = withWorkLeft(state, delivery, workLeft, now);
  }
  if (delivery.pastHolds) {
    // An approval covers a hold only while that hold lasts. If the user lifts it and sets it again, it stops the
    // delivery.
    const pastHolds = view.policyOf(state.workload).holds?.filter((hold) => delivery?.pastHolds?.includes(hold));
    delivery = { ...delivery, pastHolds: pastHolds?.length ? pastHolds : undefined };
  }
  state.delivery = { ...byStatus?.follow(state, delivery) ?? delivery, paused: isPaused(delivery) };
}

function followBaking(bake: Bake, context: Context): void {
  const { state, delivery } = context;
  const hasPods = state.workload.progress.replicas !== 0;
  if (!hasPods && delivery.failure) return endDelivery(state, "failed");
  const next = hasPods === !bake.awaitsPods ? followBake(bake, context) : plannedBake(context);
  if (next) state.delivery = { ...delivery, bake: next };
  else endDelivery(state, "delivered");
}

/**
 * Advances the delivery by a list of its workload's running pods, which is undefined if reroll may not list them. The
 * caller sends the requests of the result, or makes the changes pending again if it says so.
 */
export function advance(pods: readonly Pod[] | undefined, context: Context): NextStep {
  return context.delivery.bake ? advanceBaking(pods, context.delivery.bake, context) : advanceSpreading(pods, context);
}

/** An empty list proves nothing: a custom kind may own its pods through kinds that reroll does not know. */
const unlessEmpty = (pods: readonly Pod[] | undefined) => pods?.length ? pods : undefined;

function advanceSpreading(pods: readonly Pod[] | undefined, context: Context): NextStep {
  const { state, view } = context;
  const rules = rulesOf(context.delivery);
  const { progress } = state.workload;
  const listed = unlessEmpty(pods);
  const { failure } = context.delivery;
  const { delivery: judged, problem } = isAtWork(state, context.delivery) ? judge(listed, context) : {
    delivery: { ...context.delivery, failure: failure?.kind === "alert" ? failure : undefined, blocked: undefined },
  };
  const newPods = listed?.filter((pod) => !pod.terminating && !isOld(pod, context) && concerns(pod, context));
  // reroll ignores the alerts until a pod has the change, because none can be about that change before.
  const delivery = newPods?.length === 0 ? judged : withAlerts(newPods, { state, delivery: judged, view });
  state.podProblem = problem;
  state.mayHaveOldPods = listed?.some((pod) => !pod.terminating && isOld(pod, context)) ??
    (!delivery.replaced && progress.replicas !== 0);
  state.delivery = { ...delivery, replaced: delivery.replaced || !state.mayHaveOldPods };

  const next = rules.next(pods, { state, delivery, view });
  if (next.type === "taken-back") endDelivery(state, "taken-back");
  if (next.type !== "done") return next.type === "taken-back" ? next : ifAllowed(next, state, view);
  if (pods?.some((pod) => readsOtherCopies(pod, context))) return WAIT;
  // The pods that took the place of those which refused the data may be failing on it.
  const isAvailable = (pod: Pod) => pod.terminating || isPodAvailable(pod, progress, view.serverSecond());
  if (delivery.failure?.kind === "pods" || (hasBadData(delivery) && !pods?.every(isAvailable))) return WAIT;
  beginBake(listed, { state, delivery, view });
  return next;
}

/** Call this once no old pod is left. It ends a delivery that needs no bake. */
export function beginBake(pods: readonly Pod[] | undefined, context: Context): void {
  const { state, view } = context;
  const { sources, at, changedAt, way, alerts, notAtFault } = context.delivery;
  const failure = context.delivery.failure?.kind === "alert" ? context.delivery.failure : undefined;
  const planned = plannedBake(context);
  if (!planned && !failure) return endDelivery(state, "delivered");
  const delivery = { sources, at, changedAt, way, alerts, notAtFault, failure, replaced: true };
  noteArrival(state, delivery);
  state.delivery = { ...delivery, bake: planned && advanceBake(pods, planned, { state, delivery, view }) };
}

function advanceBaking(pods: readonly Pod[] | undefined, bake: Bake, context: Context): NextStep {
  const { state, view } = context;
  const listed = unlessEmpty(pods);
  const baked = { ...context.delivery, bake: advanceBake(listed, bake, context) };
  const { delivery: judged, problem } = bakeMsOf(context) > 0
    ? judge(listed, { state, delivery: baked, view })
    : { delivery: baked };
  const delivery = withAlerts(listed?.filter(({ terminating }) => !terminating), { state, delivery: judged, view });
  state.podProblem = problem;
  state.delivery = delivery;

  const latest = { state, delivery, view };
  // The roll for a newer change will go through the pods anyway.
  if (isRepeating(latest) && !restsForNewerChange(latest)) {
    const next = rulesOf(delivery).next(pods, latest);
    // Pods that have got through a whole bake have recovered, and may be called again.
    if (delivery.failure?.kind === "pods") state.delivery = { ...delivery, failure: undefined };
    if (next.type !== "done") return ifAllowed(next, state, view);
  } else if (delivery.failure?.kind === "data-refused") return WAIT;
  if (!isBakeDue(latest) || delivery.failure?.kind === "alert") return WAIT;
  if (isStaged(view.policyOf(state.workload))) {
    const current = [...state.proved ?? [], ...delivery.sources].filter((id) =>
      state.sources.get(id)?.pending === undefined && state.sources.has(id)
    );
    state.proved = [...new Set(current)];
  }
  endDelivery(state, "delivered");
  return WAIT;
}

/** The way's next step, if reroll may send requests for the workload's pods now. */
function ifAllowed(next: NextStep, state: WorkloadState, view: ClusterView): NextStep {
  const context = state.delivery && { state, delivery: state.delivery, view };
  if (!context || !maySend(context)) return WAIT;
  if (next.type === "data-refused" || next.type === "give-up") applyOutcome(next, context);
  return next;
}

/** Updates the delivery with the outcome that its way has read from a reply or from the pods. */
export function applyOutcome(outcome: Meaning, { state, delivery, view }: Context): void {
  const { obstacle } = delivery;
  switch (outcome.type) {
    case "done":
      if (obstacle) state.delivery = { ...delivery, obstacle: undefined };
      break;
    case "busy":
    case "request-refused": {
      const refusedSince = outcome.type === "busy" ? undefined : obstacle?.refusedSince ?? view.now();
      // The API server's message may end with a full stop, and the status goes on after it.
      const why = outcome.why.replace(/\.$/, "");
      state.delivery = { ...delivery, obstacle: { why, refusedSince, tries: (obstacle?.tries ?? 0) + 1 } };
      break;
    }
    case "data-refused":
      state.delivery = { ...delivery, obstacle: undefined, failure: { kind: "data-refused", why: outcome.why } };
      break;
    case "give-up":
      state.delivery = { ...delivery, givenUp: outcome.why };
  }
}
