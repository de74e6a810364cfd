/** What Prometheus' alerts mean for a delivery. A pod can be ready and still answer every request with an error. */

import type { AlertState, Delivery } from "../record/delivery.ts";
import type { ActiveAlert, ClusterView, WorkloadState } from "../record/state.ts";
import { ownsBarePods } from "../workload/kinds.ts";
import type { Pod } from "../workload/pod.ts";
import type { Workload } from "../workload/workload.ts";
import { CLOCK_ERROR_SECONDS, type Context } from "./way.ts";

/** The labels by which kube-state-metrics and the common recording rules name a workload. */
const WORKLOAD_LABELS = ["workload", "deployment", "statefulset", "daemonset", "rollout", "cronjob", "job_name"];

/** What follows the workload's name in the name of one of its pods. */
const POD_NAME_ENDINGS: Partial<Record<Workload["kind"]["name"], RegExp>> = {
  Deployment: /^-[^-]+-[^-]{5}$/,
  StatefulSet: /^-\d+$/,
  DaemonSet: /^-[^-]{5}$/,
};

/** The API server cuts a generated name to this length before it adds five random characters. */
const LONGEST_GENERATED_PREFIX = 58;

/** The names of the alerts that reroll has to read for this workload now. */
export function alertsToRead({ workload, delivery }: WorkloadState, view: ClusterView): readonly string[] {
  if (!delivery || delivery.givenUp !== undefined || delivery.alerts?.areOverruled) return [];
  if (workload.progress.replicas === 0) return [];
  return delivery.failure?.kind === "alert" ? [] : view.policyOf(workload).alerts ?? [];
}

function mayBePodOf({ name, kind }: Workload, pod: string): boolean {
  if (pod.length > LONGEST_GENERATED_PREFIX) return pod.startsWith(`${name}-`.slice(0, LONGEST_GENERATED_PREFIX));
  return pod.startsWith(name) && (POD_NAME_ENDINGS[kind.name] ?? /^-/).test(pod.slice(name.length));
}

/** `pods` are those that have the change. An alert about a pod that is being replaced says nothing about the change. */
function isAbout(workload: Workload, pods: readonly Pod[] | undefined, { labels }: ActiveAlert): boolean {
  // If an alert has a label that names a workload, its label `pod` names the exporter and not a pod of that workload.
  const named = WORKLOAD_LABELS.flatMap((label) => labels[label] ?? []);
  if (named.length > 0) return named.includes(workload.name);
  const { pod } = labels;
  return pod === undefined || (pods?.some(({ name }) => name === pod) ?? mayBePodOf(workload, pod));
}

/** Whether the latest reading could change the delivery, so that the pods are worth listing. */
export function mayAlertsMatter({ state, delivery, view }: Context): boolean {
  const reading = alertsToRead(state, view).length > 0 ? view.alertsOf?.(state.workload) : { active: [] };
  if (!reading) return false;
  if (reading.problem !== undefined) return !delivery.alerts?.areUnreadable;
  return delivery.alerts?.delay !== undefined ||
    reading.active.some((alert) => counts(alert, delivery) && isAbout(state.workload, undefined, alert));
}

/** An alert that was pending or firing before the roll must not fail the delivery, so that reroll can deliver a fix. */
const isNew = ({ activeAt }: ActiveAlert, { at }: Delivery): boolean => activeAt > at;

/**
 * An alert that began during a delivery which this one took over keeps the bake from ending. Otherwise a newer roll
 * would hide that alert.
 */
const counts = (alert: ActiveAlert, delivery: Delivery): boolean =>
  isNew(alert, delivery) || alert.activeAt > (delivery.alerts?.since ?? Infinity);

/**
 * A StatefulSet or an operator gives a new pod the name of the old one. If an alert for that name is older than the new
 * pod, reroll blames the old pod, and only delays the end of the bake. If the alert outlasts the bake by
 * `--rollout-timeout`, reroll blames the new pod and fails the delivery.
 */
function beganWithEarlierPod(
  { labels, activeAt }: ActiveAlert,
  pods: readonly Pod[] | undefined,
  { state: { workload }, delivery: { bake }, view }: Context,
): boolean {
  const pod = pods?.find(({ name }) => name === labels.pod);
  if (!pod || (workload.kind.name !== "StatefulSet" && !ownsBarePods(workload.kind))) return false;
  if (bake) {
    // The bake starts only after the rollout has replaced every old pod. An alert that became active after that start
    // cannot come from an old pod.
    if (activeAt > bake.at + CLOCK_ERROR_SECONDS * 1000) return false;
    if (view.now() >= bake.at + view.policyOf(workload).bakeMs + view.settings.rolloutTimeoutMs) return false;
  }
  return view.serverSecond() - (view.now() - activeAt) / 1000 <= pod.createdAt + CLOCK_ERROR_SECONDS;
}

function withDelay(delivery: Delivery, delay: Pick<AlertState, "delay" | "areUnreadable">): Delivery {
  const { since, areOverruled } = delivery.alerts ?? {};
  const alerts = { since, areOverruled, ...delay };
  return { ...delivery, alerts: Object.values(alerts).some(Boolean) ? alerts : undefined };
}

/** The delivery after the latest reading of its alerts. `pods` is undefined if reroll may not list them. */
export function withAlerts(pods: readonly Pod[] | undefined, context: Context): Delivery {
  const { state, delivery, view } = context;
  // A user may be unable to read the namespace that names the alerts, so a command goes by the record.
  if (view.isCommand) return delivery;
  if (alertsToRead(state, view).length === 0) return withDelay(delivery, {});
  const reading = view.alertsOf?.(state.workload);
  if (!reading) return delivery;
  if (reading.problem !== undefined) {
    return withDelay(delivery, {
      delay: `reroll cannot read its alerts, because ${reading.problem}`,
      areUnreadable: true,
    });
  }
  const active = reading.active.filter((alert) => counts(alert, delivery) && isAbout(state.workload, pods, alert));
  const fired = active.find((alert) =>
    alert.isFiring && isNew(alert, delivery) && !beganWithEarlierPod(alert, pods, context)
  );
  if (fired) {
    const pod = pods?.find(({ name }) => name === fired.labels.pod)?.name;
    const why = `the alert ${fired.name} has begun to fire${pod ? ` for the pod ${pod}` : ""}`;
    return withDelay({ ...delivery, failure: { kind: "alert", why, pod } }, {});
  }
  const [first] = active;
  return withDelay(delivery, {
    delay: first && `the alert ${first.name} ${first.isFiring ? "still fires" : "is pending"}`,
  });
}

/** Whether the alerts let the bake end: the workload names none, or reroll has read them and none counts. */
export function areAlertsQuiet({ state, delivery, view }: Context): boolean {
  if (view.isCommand && delivery.alerts?.delay !== undefined) return false;
  if (alertsToRead(state, view).length === 0) return true;
  return view.alertsOf?.(state.workload)?.active !== undefined && delivery.alerts?.delay === undefined;
}

/** What a delivery that takes this one over keeps of its alerts. */
export function inheritedAlerts(earlier: Delivery | undefined): AlertState | undefined {
  const isOverruled = earlier?.alerts?.areOverruled || earlier?.bake?.awaitsPods;
  return earlier && !isOverruled ? { since: earlier.alerts?.since ?? earlier.at } : undefined;
}
