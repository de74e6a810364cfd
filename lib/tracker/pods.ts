/** Lists a workload's pods, on demand. reroll keeps no cache of pods. The controller and the commands both use this. */

import { failedWith, ignoringFailures } from "../api/errors.ts";
import { controllerOf, isControlledBy, listPages } from "../api/list.ts";
import { PODS, REPLICA_SETS, REPLICATION_CONTROLLERS } from "../api/resources.ts";
import { SelectorError, selectorText } from "../api/selector.ts";
import type { Api, KubeObject, Resource } from "../api/types.ts";
import { objectAt, textsAt } from "../base/json.ts";
import { applyPodList, type PodCheck, podCheckInputs } from "../observe/pods.ts";
import { isIdleWithBarePods } from "../observe/from_pods.ts";
import type { ClusterView, WorkloadState } from "../record/state.ts";
import { type SourceId, sourceId } from "../source/id.ts";
import { ownsBarePods } from "../workload/kinds.ts";
import { hasEnded, type Pod, type PodList, readPod } from "../workload/pod.ts";
import { FATAL_CRASHES } from "../workload/pod_problem.ts";
import { readWithReferences } from "../workload/pod_references.ts";
import { BarePodLists } from "./bare_pods.ts";
import { failedProbesOf } from "./probe_kills.ts";
import { readReferences } from "../workload/references.ts";
import { addressOf, type Workload } from "../workload/workload.ts";

/** The kinds through which a workload can own its pods, as a Deployment does through a ReplicaSet. */
const INTERMEDIATE_OWNERS = new Map<string, Resource>([
  ["ReplicaSet", REPLICA_SETS],
  ["ReplicationController", REPLICATION_CONTROLLERS],
]);

const podsIn = (namespace: string) => ({ resource: PODS, namespace, skipsManagedFields: true });

/**
 * The workload's `matchLabels` as a label selector. A custom resource may have none, or invalid ones. The result is
 * then undefined, and every pod of the namespace is listed.
 */
export function selectorOf(workload: KubeObject): string | undefined {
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
export async function ownedPods(api: Api, workload: Workload, withReferences = false): Promise<Pod[]> {
  const { owned } = await findPods(api, workload, (object) => {
    const pod = withReferences ? readWithReferences(object, workload.kind) : readPod(object);
    const mayBeKilled = pod.crashes?.some(({ count, mayBeProbe }) => mayBeProbe && count >= FATAL_CRASHES);
    return { pod, toReadAgain: mayBeKilled ? object : undefined };
  });
  // Only one pod's cause is ever shown, and the newest is the likeliest to be of the present delivery.
  const [suspect] = owned.filter(({ toReadAgain }) => toReadAgain).sort((a, b) => b.pod.createdAt - a.pod.createdAt);
  if (!suspect?.toReadAgain) return owned.map(({ pod }) => pod);
  const explained = readPod(suspect.toReadAgain, await failedProbesOf(api, workload.namespace, suspect.pod.uid));
  return [{ ...suspect.pod, ...explained }, ...owned.filter((one) => one !== suspect).map(({ pod }) => pod)];
}

/** The same, each pod as `read` gives it. `others` names the pods that only have the workload's labels. */
export async function findPods<T>(api: Api, workload: Workload, read: (pod: KubeObject) => T) {
  const { namespace, uid } = workload;
  const live = await api.request({ ...addressOf(workload), method: "GET", skipsManagedFields: true });
  // In a resource without a pod template, a selector may be for anything. So the list has every pod of the namespace,
  // and reading their ReplicaSets would cost one request for each Deployment there.
  const isBare = ownsBarePods(workload.kind);
  const selector = isBare ? undefined : selectorOf(live);
  // By the uid of a pod's owner, so that each ReplicaSet is read only once.
  const belongsToWorkload = new Map([[uid, true]]);
  const owned: T[] = [];
  const others: string[] = [];
  for await (const pod of listPages(api, podsIn(namespace), selector)) {
    if (hasEnded(pod)) continue;
    const owner = controllerOf(pod);
    const resource = !isBare && INTERMEDIATE_OWNERS.get(owner?.kind ?? "");
    if (owner && resource && !belongsToWorkload.has(owner.uid)) {
      const intermediate = await ignoringFailures(
        api.request({
          method: "GET",
          resource,
          namespace,
          name: owner.name,
          metadataOnly: true,
          skipsManagedFields: true,
        }),
        "not-found",
      );
      belongsToWorkload.set(owner.uid, intermediate?.metadata.uid === owner.uid && isControlledBy(intermediate, uid));
    }
    if (owner && belongsToWorkload.get(owner.uid)) owned.push(read(pod));
    else if (selector) others.push(pod.metadata.name);
  }
  return { live, owned, others };
}

/** Every pod of the workload's namespace that refers to one of these sources, whoever owns it. */
async function podsUsing(api: Api, { namespace }: Workload, ids: readonly SourceId[]): Promise<Pod[]> {
  const pods: Pod[] = [];
  for await (const pod of listPages(api, podsIn(namespace))) {
    const usesOne = readReferences(pod.spec).some((ref) => ids.includes(sourceId({ ...ref, namespace }, namespace)));
    if (usesOne && !hasEnded(pod)) pods.push(readPod(pod));
  }
  return pods;
}

async function listPods(api: Api, { workload, immutable, readsPodsSince }: WorkloadState): Promise<PodList> {
  const owned = await ownedPods(api, workload, readsPodsSince !== undefined);
  return { owned, usingImmutable: immutable ? await podsUsing(api, workload, immutable.sources) : [] };
}

/** A starting API server forbids everything for a moment, so a refusal is not remembered for long. */
const REFUSAL_MEMORY_MS = 60_000;

/** Finds out from a workload's pods whether its changes are delivered, and updates its state. */
export class PodChecker {
  readonly #view: ClusterView;
  readonly #onForbidden: () => void;
  /** For each namespace in which reroll was forbidden to list pods: when to ask again. */
  readonly #forbiddenUntil = new Map<string, number>();
  readonly #barePods: BarePodLists;

  constructor(view: ClusterView, onForbidden: () => void) {
    this.#barePods = new BarePodLists(view);
    this.#view = view;
    this.#onForbidden = onForbidden;
  }

  /** Resolves to undefined, and changes nothing, if the workload or its sources changed while the pods were listed. */
  async check(api: Api, state: WorkloadState): Promise<PodCheck | undefined> {
    const before = podCheckInputs(state);
    const list = await this.#list(api, state);
    return podCheckInputs(state) === before ? applyPodList(state, list, this.#view) : undefined;
  }

  /** The same, for a step that cannot do without the pods. It rejects if reroll may not list them. */
  async checkOrReject(api: Api, state: WorkloadState): Promise<PodCheck | undefined> {
    const before = podCheckInputs(state);
    const list = await this.#listOwn(api, state);
    return podCheckInputs(state) === before ? applyPodList(state, list, this.#view) : undefined;
  }

  #listOwn(api: Api, state: WorkloadState): Promise<PodList> {
    if (ownsBarePods(state.workload.kind)) this.#barePods.noteOwnList(state);
    return listPods(api, state);
  }

  /** Undefined if the pods may not be listed, or the workload has just been deleted. */
  async #list(api: Api, state: WorkloadState): Promise<PodList | undefined> {
    const { workload } = state;
    const now = this.#view.now();
    for (const [namespace, until] of this.#forbiddenUntil) if (until <= now) this.#forbiddenUntil.delete(namespace);
    if (this.#forbiddenUntil.has(workload.namespace)) return undefined;
    try {
      if (!isIdleWithBarePods(state)) return await this.#listOwn(api, state);
      return { owned: await this.#barePods.podsOf(api, state), usingImmutable: [] };
    } catch (error) {
      if (failedWith(error, "not-found")) return undefined;
      if (!failedWith(error, "forbidden")) throw error;
      this.#forbiddenUntil.set(workload.namespace, now + REFUSAL_MEMORY_MS);
      this.#onForbidden();
    }
  }
}
