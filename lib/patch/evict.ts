/** The strategy `evict`: the template stays as it is, and outdated pods go one at a time through the Eviction API. */

import { failedWith, tolerating } from "../api/errors.ts";
import { PODS, REPLICA_SETS, REPLICATION_CONTROLLERS } from "../api/resources.ts";
import { SelectorError, selectorText } from "../api/selector.ts";
import type { Api, KubeObject, Resource } from "../api/types.ts";
import { listAt, objectAt, textAt, textsAt } from "../base/json.ts";
import type { Eviction } from "../record/format.ts";
import { addressOf, type Workload } from "../workload/workload.ts";
import { controllerOf, everyObject, isControlledBy } from "./list.ts";

/** What can stand between a workload and its pods. */
const GO_BETWEENS = new Map<string, Resource>([
  ["ReplicaSet", REPLICA_SETS],
  ["ReplicationController", REPLICATION_CONTROLLERS],
]);

const UID_PREFIX_LENGTH = 8;

export interface Pod {
  readonly name: string;
  readonly uid: string;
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

/** A custom resource's selector may be missing or invalid. Then every pod of the namespace is looked at. */
function selectorOf(workload: KubeObject): string | undefined {
  const matchLabels = Object.fromEntries(textsAt(objectAt(workload, "spec", "selector", "matchLabels")));
  try {
    return selectorText(matchLabels) || undefined;
  } catch (error) {
    if (error instanceof SelectorError) return undefined;
    throw error;
  }
}

/** The selector only narrows the list. Ownership decides, since anyone can give a pod any label. */
export async function ownedPods(api: Api, workload: Workload): Promise<Pod[]> {
  const { namespace, uid } = workload;
  const live = await api.request({ ...addressOf(workload), method: "GET" });
  const owners = new Map([[uid, true]]);
  const pods: Pod[] = [];
  for await (const pod of everyObject(api, { resource: PODS, namespace }, selectorOf(live))) {
    const owner = controllerOf(pod);
    if (!owner || ["Succeeded", "Failed"].includes(textAt(pod, "status", "phase") ?? "")) continue;
    const resource = GO_BETWEENS.get(owner.kind);
    if (resource && !owners.has(owner.uid)) {
      const between = await tolerating(
        api.request({ method: "GET", resource, namespace, name: owner.name, metadataOnly: true }),
        "not-found",
      );
      owners.set(owner.uid, between?.metadata.uid === owner.uid && isControlledBy(between, uid));
    }
    if (owners.get(owner.uid)) pods.push(readPod(pod));
  }
  return pods;
}

/** Every pod that is there now is outdated. None where there are no pods. */
export function planEviction(pods: readonly Pod[]): Eviction | undefined {
  const staying = pods.filter((pod) => !pod.terminating);
  if (staying.length === 0) return undefined;
  const newestAt = staying.reduce((at, pod) => Math.max(at, pod.createdAt), 0);
  const newest = staying.filter((pod) => pod.createdAt === newestAt).map((pod) => pod.uid.slice(0, UID_PREFIX_LENGTH));
  return { newestAt, newest, pods: staying.length };
}

export function nextToEvict(pods: readonly Pod[], eviction: Eviction, replicas = eviction.pods): Pod | "wait" | "done" {
  const isOutdated = ({ createdAt, uid }: Pod) =>
    createdAt < eviction.newestAt ||
    (createdAt === eviction.newestAt && eviction.newest.includes(uid.slice(0, UID_PREFIX_LENGTH)));
  const lastIsReplaced = pods.length >= Math.min(replicas, eviction.pods) &&
    pods.every((pod) => !pod.terminating && (pod.ready || isOutdated(pod)));
  if (!lastIsReplaced) return "wait";
  // Those that are not ready go first: they serve nobody, and the change may be what mends them.
  const [next] = pods.filter(isOutdated).sort((a, b) => Number(a.ready) - Number(b.ready) || a.createdAt - b.createdAt);
  return next ?? "done";
}

/**
 * Resolves to the server's words where a disruption budget refuses. That answer has no Retry-After, or one of ten
 * seconds while the budget's status is behind, which is too long for the client to sit out.
 */
export async function evict(api: Api, namespace: string, { name, uid }: Pod): Promise<string | undefined> {
  const body = {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name, namespace },
    deleteOptions: { preconditions: { uid } },
  };
  try {
    await tolerating(
      api.request({ method: "POST", resource: PODS, namespace, name, subresource: "eviction", body }),
      "not-found",
      "conflict",
    );
  } catch (error) {
    // An overloaded server answers 429 too, and that is a failure like any other.
    if (failedWith(error, "throttled") && error.message.includes("disruption budget")) return error.message;
    throw error;
  }
}
