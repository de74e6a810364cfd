/** A pod, trimmed to what shows whether it has a change. */

import type { KubeObject } from "../api/types.ts";
import { dig, listAt, numberAt, objectAt, textAt } from "../base/json.ts";
import { parsePins, pinsIn } from "./pins.ts";
import { readReferences } from "./references.ts";
import { markersIn } from "./template.ts";

export interface Pod {
  readonly name: string;
  readonly uid: string;
  /** In Unix seconds by the API server's clock. That is the precision of `creationTimestamp`. */
  readonly createdAt: number;
  readonly ready: boolean;
  readonly terminating: boolean;
  /** When a terminating pod's grace period ends, in the same unit as `createdAt`. Infinity for any other pod. */
  readonly stopsAt: number;
  /** Empty until the pod is scheduled. */
  readonly node: string;
  /** The hashes of the markers that the pod got from its template. */
  readonly markers: readonly string[];
  /** The text of its `reroll.dev/pins`. */
  readonly pins?: string | undefined;
  /** It refers to a ConfigMap for which it has a pin, so no admission policy has applied its pins. */
  readonly ignoresPins?: boolean;
  readonly problem?: PodProblem | undefined;
}

/** Why a pod is not ready. */
export interface PodProblem {
  /** Names the pod and the kubelet's or the scheduler's reason. It has nothing that the container wrote. */
  readonly text: string;
  /** The pod has crashed three times or cannot be configured, so waiting longer is unlikely to help. */
  readonly isFatal: boolean;
}

const FATAL_CRASHES = 3;

function containerProblem(status: unknown): PodProblem | undefined {
  const waiting = textAt(status, "state", "waiting", "reason");
  const ended = objectAt(status, "state", "terminated") ?? objectAt(status, "lastState", "terminated");
  const container = `container ${textAt(status, "name")}`;
  if (dig(status, "ready") === true || numberAt(status, "state", "terminated", "exitCode") === 0) return undefined;
  if (waiting === "CreateContainerConfigError") {
    const message = textAt(status, "state", "waiting", "message") ?? "";
    // "failed to sync" means that the kubelet has yet to cache the ConfigMap or Secret. It starts the container later.
    return {
      text: `${container} has ${waiting}: ${message.slice(0, 200)}`,
      isFatal: !message.includes("failed to sync"),
    };
  }
  if (ended) {
    const crashes = (numberAt(status, "restartCount") ?? 0) + (dig(status, "state", "running") ? 0 : 1);
    const text = `${container} keeps exiting with code ${ended.exitCode} (${ended.reason})`;
    return { text, isFatal: crashes >= FATAL_CRASHES };
  }
  const isOrdinary = !waiting || waiting === "PodInitializing";
  return isOrdinary ? undefined : { text: `${container} waits with ${waiting}`, isFatal: false };
}

function problemOf(pod: KubeObject): PodProblem {
  const statuses = [...listAt(pod, "status", "initContainerStatuses"), ...listAt(pod, "status", "containerStatuses")];
  const found = worstProblem(statuses.map((status) => ({ problem: containerProblem(status) })));
  const name = `the pod ${pod.metadata.name}`;
  if (found) return { ...found, text: `in ${name}, ${found.text}` };
  return { text: `${name} is not ${textAt(pod, "spec", "nodeName") ? "ready" : "scheduled"}`, isFatal: false };
}

export function worstProblem(pods: readonly Pick<Pod, "problem">[]): PodProblem | undefined {
  const problems = pods.flatMap(({ problem }) => problem ?? []);
  return problems.find(({ isFatal }) => isFatal) ?? problems[0];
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

export function readPod(pod: KubeObject): Pod {
  const { name, uid, creationTimestamp = "", deletionTimestamp } = pod.metadata;
  const ready = listAt(pod, "status", "conditions")
    .some((condition) => textAt(condition, "type") === "Ready" && textAt(condition, "status") === "True");
  const pins = parsePins(pinsIn(pod));
  return {
    name,
    uid,
    createdAt: Date.parse(creationTimestamp) / 1000,
    ready,
    terminating: deletionTimestamp !== undefined,
    stopsAt: deletionTimestamp === undefined ? Infinity : Date.parse(deletionTimestamp) / 1000,
    node: textAt(pod, "spec", "nodeName") ?? "",
    markers: Array.from(markersIn(pod), ({ hash }) => hash),
    pins: pinsIn(pod),
    ignoresPins: pins.size > 0 &&
      readReferences(pod.spec).some(({ kind, name }) => kind === "ConfigMap" && pins.has(name)),
    problem: ready ? undefined : problemOf(pod),
  };
}
