/** A pod, trimmed to what shows whether it has a change. */

import type { KubeObject } from "../api/types.ts";
import { dig, listAt, textAt } from "../base/json.ts";
import { type PodPorts, portsOf } from "./endpoint.ts";
import { parsePins, pinsIn } from "./pins.ts";
import {
  conditionOf,
  containerStatusesOf,
  type Crashes,
  crashesOf,
  type FailedProbes,
  type PodProblem,
  problemOf,
} from "./pod_problem.ts";
import type { Progress } from "./progress.ts";
import { readReferences, type Reference, sourcesOfVariables } from "./references.ts";
import { containersOf } from "./reload_command.ts";
import { markersIn } from "./template.ts";

/** reroll sets it on a pod to make the kubelet refresh that pod's files. */
export const REFRESHED_ANNOTATION = "reroll.dev/refreshed";

export interface Pod {
  readonly name: string;
  readonly uid: string;
  /** In Unix seconds by the API server's clock. That is the precision of `creationTimestamp`. */
  readonly createdAt: number;
  readonly ready: boolean;
  /** Since when it has been ready, in the same unit. */
  readonly readySince?: number;
  /** When the first of its containers started, in the same unit. Infinity if none has. */
  readonly startedAt?: number;
  /** For each `optional` variable: its source, and when its container started. */
  readonly optionalVariables?: readonly { readonly kind: string; readonly name: string; readonly startedAt: number }[];
  /** When it last became ready or a container last started, whichever is later, in the same unit. */
  readonly steadySince?: number;
  /** One item for each container. */
  readonly crashes?: readonly Crashes[];
  readonly terminating: boolean;
  /** When a terminating pod's grace period ends, in the same unit as `createdAt`. Infinity for any other pod. */
  readonly stopsAt: number;
  /** Empty until the pod is scheduled. */
  readonly node: string;
  /** The hashes of the markers that the pod got from its template. */
  readonly markers: readonly string[];
  /** Its label `controller-revision-hash`. */
  readonly revision?: string | undefined;
  /** The text of its `reroll.dev/pins`. */
  readonly pins?: string | undefined;
  /** It refers to a ConfigMap for which it has a pin, so no admission policy has applied its pins. */
  readonly ignoresPins?: boolean;
  /** Set only if the workload's references are read from its pods. */
  readonly references?: readonly Reference[] | undefined;
  readonly problem?: PodProblem | undefined;
  /** The text of its `reroll.dev/refreshed`. */
  readonly refreshed?: string | undefined;
  readonly ports: PodPorts;
  /** As `containersOf` orders them. */
  readonly containers: readonly string[];
  readonly runningContainers: readonly string[];
}

/** The second in which each container started that runs now, and each init container that has ended. */
function containerStartsOf(pod: KubeObject): Map<string | undefined, number> {
  const startOf = (status: unknown, state: string) =>
    [textAt(status, "name"), Date.parse(textAt(status, "state", state, "startedAt") ?? "") / 1000] as const;
  const starts = [
    ...listAt(pod, "status", "initContainerStatuses").map((status) => startOf(status, "terminated")),
    ...containerStatusesOf(pod).map((status) => startOf(status, "running")),
  ];
  return new Map(starts.filter(([, second]) => second > 0));
}

/** Whether the pod has been ready for its workload's `minReadySeconds`. */
export function isPodAvailable(
  { ready, readySince = 0 }: Pod,
  { minReadySeconds }: Pick<Progress, "minReadySeconds">,
  serverSecond: number,
): boolean {
  return ready && (!minReadySeconds || readySince + minReadySeconds < serverSecond);
}

/** What one check lists for a workload. */
export interface PodList {
  readonly owned: readonly Pod[];
  /** The pods of any owner that refer to a source which took the place of an immutable one. */
  readonly usingImmutable: readonly Pod[];
}

export function hasEnded(pod: KubeObject): boolean {
  return ["Succeeded", "Failed"].includes(textAt(pod, "status", "phase") ?? "");
}

export function readPod(pod: KubeObject, failedProbes?: FailedProbes): Pod {
  const { name, uid, creationTimestamp = "", deletionTimestamp } = pod.metadata;
  const readiness = conditionOf(pod, "Ready");
  const ready = textAt(readiness, "status") === "True";
  const readySince = Date.parse(textAt(readiness, "lastTransitionTime") ?? "") / 1000 || 0;
  const statuses = containerStatusesOf(pod);
  const crashes = crashesOf(pod, failedProbes);
  const starts = containerStartsOf(pod);
  const containers = [...listAt(pod.spec, "initContainers"), ...listAt(pod.spec, "containers")];
  const pins = parsePins(pinsIn(pod));
  return {
    name,
    uid,
    createdAt: Date.parse(creationTimestamp) / 1000,
    ready,
    readySince,
    startedAt: Math.min(...starts.values()),
    optionalVariables: containers.flatMap((container) =>
      sourcesOfVariables(container).filter(({ optional }) => optional)
        .map(({ kind, name }) => ({ kind, name, startedAt: starts.get(textAt(container, "name")) ?? Infinity }))
    ),
    steadySince: Math.max(readySince, ...starts.values()),
    crashes,
    terminating: deletionTimestamp !== undefined,
    stopsAt: deletionTimestamp === undefined ? Infinity : Date.parse(deletionTimestamp) / 1000,
    node: textAt(pod, "spec", "nodeName") ?? "",
    markers: Array.from(markersIn(pod), ({ hash }) => hash),
    revision: pod.metadata.labels?.["controller-revision-hash"],
    pins: pinsIn(pod),
    ignoresPins: pins.size > 0 &&
      readReferences(pod.spec).some(({ kind, name }) => kind === "ConfigMap" && pins.has(name)),
    problem: ready ? undefined : problemOf(pod, crashes),
    refreshed: pod.metadata.annotations?.[REFRESHED_ANNOTATION],
    ports: portsOf(pod.spec),
    containers: containersOf(pod.spec, pod.metadata.annotations),
    runningContainers: statuses.filter((status) => dig(status, "state", "running"))
      .map((status) => textAt(status, "name") ?? ""),
  };
}
