/** For the reload strategy `evict`: finds a workload's pods, chooses the next outdated one, and evicts it. */

import type { V1Eviction } from "@kubernetes/client-node";
import { failedWith, ignoringFailures } from "../api/errors.ts";
import { PODS, REPLICA_SETS, REPLICATION_CONTROLLERS } from "../api/resources.ts";
import { SelectorError, selectorText } from "../api/selector.ts";
import type { Api, KubeObject, Resource } from "../api/types.ts";
import { listAt, objectAt, textAt, textsAt } from "../base/json.ts";
import type { Eviction } from "../record/format.ts";
import { addressOf, type Workload } from "../workload/workload.ts";
import { controllerOf, isControlledBy, listAll } from "./list.ts";

/** The kinds through which a workload can own its pods, as a Deployment does through a ReplicaSet. */
const INTERMEDIATE_OWNERS = new Map<string, Resource>([
  ["ReplicaSet", REPLICA_SETS],
  ["ReplicationController", REPLICATION_CONTROLLERS],
]);

const UID_PREFIX_LENGTH = 8;

/** A pod, trimmed to what eviction needs. */
export interface Pod {
  readonly name: string;
  readonly uid: string;
  /** In Unix seconds, which is the precision of `creationTimestamp`. */
  readonly createdAt: number;
  readonly ready: boolean;
  readonly terminating: boolean;
}

function readPod(pod: KubeObject): Pod {
  const { name, uid, creationTimestamp = "", deletionTimestamp } = pod.metadata;
  const ready = listAt(pod, "status", "conditions")
    .some((condition) => textAt(condition, "type") === "Ready" && textAt(condition, "status") === "True");
  return {
    name,
    uid,
    createdAt: Date.parse(creationTimestamp) / 1000,
    ready,
    terminating: deletionTimestamp !== undefined,
  };
}

/**
 * The workload's `matchLabels` as a label selector. A custom resource may have none, or invalid ones. The result is
 * then undefined, and every pod of the namespace is listed.
 */
function selectorOf(workload: KubeObject): string | undefined {
  const matchLabels = Object.fromEntries(textsAt(objectAt(workload, "spec", "selector", "matchLabels")));
  try {
    return selectorText(matchLabels) || undefined;
  } catch (error) {
    if (error instanceof SelectorError) return undefined;
    throw error;
  }
}

/**
 * The workload's pods that have not run to an end. The selector only narrows the list. `ownerReferences` decide which
 * pods belong to the workload, because anyone can give a pod any label.
 */
export async function ownedPods(api: Api, workload: Workload): Promise<Pod[]> {
  const { namespace, uid } = workload;
  const live = await api.request({ ...addressOf(workload), method: "GET" });
  // By the uid of a pod's owner, so that each ReplicaSet is read only once.
  const belongsToWorkload = new Map([[uid, true]]);
  const pods: Pod[] = [];
  for await (const pod of listAll(api, { resource: PODS, namespace }, selectorOf(live))) {
    const owner = controllerOf(pod);
    if (!owner || ["Succeeded", "Failed"].includes(textAt(pod, "status", "phase") ?? "")) continue;
    const resource = INTERMEDIATE_OWNERS.get(owner.kind);
    if (resource && !belongsToWorkload.has(owner.uid)) {
      const intermediate = await ignoringFailures(
        api.request({ method: "GET", resource, namespace, name: owner.name, metadataOnly: true }),
        "not-found",
      );
      belongsToWorkload.set(owner.uid, intermediate?.metadata.uid === owner.uid && isControlledBy(intermediate, uid));
    }
    if (belongsToWorkload.get(owner.uid)) pods.push(readPod(pod));
  }
  return pods;
}

/**
 * Describes all current pods as outdated, in a form small enough for the record: the second in which the newest was
 * created, and which pods are from that second. Undefined if there are no pods, or all are terminating.
 */
export function planEviction(pods: readonly Pod[]): Eviction | undefined {
  const current = pods.filter((pod) => !pod.terminating);
  if (current.length === 0) return undefined;
  const newestAt = current.reduce((at, pod) => Math.max(at, pod.createdAt), 0);
  const newest = current.filter((pod) => pod.createdAt === newestAt).map((pod) => pod.uid.slice(0, UID_PREFIX_LENGTH));
  return { newestAt, newest, pods: current.length };
}

/**
 * The next pod to evict. "wait" while a pod is terminating or a replacement is missing or not ready. "done" once no
 * outdated pod is left.
 */
export function nextToEvict(pods: readonly Pod[], eviction: Eviction, replicas = eviction.pods): Pod | "wait" | "done" {
  const isOutdated = ({ createdAt, uid }: Pod) =>
    createdAt < eviction.newestAt ||
    (createdAt === eviction.newestAt && eviction.newest.includes(uid.slice(0, UID_PREFIX_LENGTH)));
  const lastIsReplaced = pods.length >= Math.min(replicas, eviction.pods) &&
    pods.every((pod) => !pod.terminating && (pod.ready || isOutdated(pod)));
  if (!lastIsReplaced) return "wait";
  // Pods that are not ready go first: they serve no traffic, and the new data may be what fixes them.
  const [next] = pods.filter(isOutdated).sort((a, b) => Number(a.ready) - Number(b.ready) || a.createdAt - b.createdAt);
  return next ?? "done";
}

/**
 * Evicts the pod. If a PodDisruptionBudget refuses, resolves to the API server's message. The client does not retry
 * that 429 by itself: it has either no Retry-After, or one of ten seconds (while the budget's status lags), which is
 * longer than the client waits.
 */
export async function evict(api: Api, namespace: string, { name, uid }: Pod): Promise<string | undefined> {
  const body: V1Eviction = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name, namespace },
    deleteOptions: { preconditions: { uid } },
  };
  try {
    await ignoringFailures(
      api.request({ method: "POST", resource: PODS, namespace, name, subresource: "eviction", body }),
      "not-found",
      "conflict",
    );
  } catch (error) {
    // An overloaded API server also answers 429. That is an ordinary failure, so it is rethrown.
    if (failedWith(error, "throttled") && error.message.includes("disruption budget")) return error.message;
    throw error;
  }
}
