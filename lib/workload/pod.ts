/** A pod, trimmed to what shows whether it has a change. */

import type { KubeObject } from "../api/types.ts";
import { listAt, textAt } from "../base/json.ts";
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
  return {
    name,
    uid,
    createdAt: Date.parse(creationTimestamp) / 1000,
    ready,
    terminating: deletionTimestamp !== undefined,
    stopsAt: deletionTimestamp === undefined ? Infinity : Date.parse(deletionTimestamp) / 1000,
    node: textAt(pod, "spec", "nodeName") ?? "",
    markers: Array.from(markersIn(pod), ({ hash }) => hash),
  };
}
