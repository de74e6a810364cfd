/** The cluster without reroll: the store, and the controllers that turn its workloads into pods. */

import { nextTick } from "node:process";
import { ApiError } from "../../../lib/api/errors.ts";
import { VirtualClock } from "../../support/virtual_clock.ts";
import { featuresOf, type Setup } from "../history.ts";
import type { AppAnswer } from "./app_answers.ts";
import { DeploymentController } from "./deployment.ts";
import { Kubelet, type Pod } from "./kubelet.ts";
import { BAD, copyOf, type Json, mountedBy, type Ref, WORKLOADS } from "./objects.ts";
import { Prometheus } from "./prometheus.ts";
import { StatefulSetController } from "./stateful_set.ts";
import { copiesOf, Store, type Write } from "./store.ts";
import type { WorkloadController } from "./workload_controller.ts";

const CONTROLLERS: Record<string, new (ref: Ref, kubelet: Kubelet) => WorkloadController> = {
  deployments: DeploymentController,
  statefulsets: StatefulSetController,
};

/**
 * Nothing here does I/O, so a turn of the event loop would only cost time. A history runs in microtasks, and a
 * callback that a microtask gives to `nextTick` runs after all of them.
 */
const afterMicrotasks = () => new Promise<void>((resolve) => nextTick(resolve));

export class Cluster {
  readonly clock = new VirtualClock(undefined, afterMicrotasks);
  readonly store: Store;
  readonly prometheus = new Prometheus(this);
  /** How the server answers an eviction: as without a disruption budget, under one, or under two that overlap. */
  budget: "allow" | "wait" | "error" = "allow";
  /** What the apps have answered to each call, and the store's version at that time. */
  readonly answers: {
    readonly pod: Pod;
    readonly answer: AppAnswer;
    readonly version: number;
    readonly wasReady: boolean;
  }[] = [];

  readonly #kubelet: Kubelet;
  readonly #controllers = new Map<Ref, WorkloadController>();

  constructor(readonly setup: Setup) {
    this.store = new Store(this.clock, setup.skewMs);
    this.#kubelet = new Kubelet(this.store, this.clock, setup);
    this.store.listeners.add((write) => this.#written(write));
  }

  podsOf(workload: Ref): readonly Pod[] {
    return this.#controllers.get(workload)?.pods ?? [];
  }

  /** Every pod that there has been, oldest first. */
  get allPods(): readonly Pod[] {
    return this.#kubelet.pods;
  }

  /** The pod of this name, unless it is being deleted. */
  findPod(name: string): Pod | undefined {
    return this.#kubelet.pods.findLast((pod) => pod.ref.name === name && pod.deletedAt === undefined);
  }

  /** The app of a pod reads its files again, unless one has the bad value. The history may give it another answer. */
  callPod(name: string): AppAnswer {
    const pod = this.findPod(name);
    if (!pod?.startedAt) throw new ApiError("network", "no route to the pod");
    const drawn = this.setup.reloads?.answers[this.answers.length] ?? "loaded";
    const isBad = this.#liveSourcesOf(pod).some((source) => this.store.get(source).data.x === BAD);
    const answer = drawn === "loaded" && isBad ? "refused" : drawn;
    this.answers.push({ pod, answer, version: this.store.version, wasReady: pod.ready });
    if (answer === "refused") pod.refusedAt = this.store.version;
    if (answer === "loaded") this.#readFiles(pod);
    return answer;
  }

  /** Whether the workload's apps have given answers since this version for which reroll restarts them. */
  answeredInVain(workload: Ref, since: number): boolean {
    const given = this.answers.filter(({ pod, version }) => pod.workload === workload && version >= since);
    const count = (...wanted: AppAnswer[]) => given.filter(({ answer }) => wanted.includes(answer)).length;
    return count("wrong", "mismatch") > 0 || count("busy") >= (this.setup.reloads?.byCommand ? 3 : 5);
  }

  evict(name: string): void {
    const pod = this.findPod(name);
    if (!pod) throw new ApiError("not-found", "no such pod");
    if (this.budget === "wait") throw new ApiError("throttled", "it would violate the pod's disruption budget");
    if (this.budget === "error") throw new ApiError("server", "the pod has more than one PodDisruptionBudget");
    this.deletePod(pod.workload, pod);
  }

  #liveSourcesOf({ template, workload }: Pod): Ref[] {
    const parsed = JSON.parse(template);
    return mountedBy(parsed, workload.namespace).filter((source) => this.store.get(source) && !copyOf(parsed, source));
  }

  #readFiles(pod: Pod): void {
    this.#kubelet.load(pod, this.#liveSourcesOf(pod));
    this.prometheus.scrape();
  }

  crashPod(pod: Pod): void {
    this.#kubelet.crash(pod);
  }

  deletePod(workload: Ref, pod: Pod): void {
    this.#controllers.get(workload)!.deletePod(pod);
  }

  #written({ ref, after, writer }: Write): void {
    // A write to a pod refreshes its files, and an app without an endpoint watches them. A container that has
    // crashed reads them when it starts again.
    if (ref.plural === "pods") this.prometheus.scrape();
    const annotated = ref.plural === "pods" && writer === "reroll" ? this.findPod(ref.name) : undefined;
    const hasCrashed = after?.status?.containerStatuses?.[0].state.terminated !== undefined;
    if (annotated?.startedAt && (hasCrashed || !featuresOf(this.setup, annotated.workload).hasEndpoint)) {
      this.#readFiles(annotated);
    }
    if (ref.plural === "configmaps" && writer === "reroll") this.clock.after(1, () => this.#collectGarbage(ref));
    const Controller = CONTROLLERS[ref.plural];
    if (!Controller || writer === "kubernetes") return;
    const controller = this.#controllers.getOrInsertComputed(ref, () => new Controller(ref, this.#kubelet));
    if (after) return controller.queueSync();
    controller.stop();
    this.#controllers.delete(ref);
    for (const copy of copiesOf(this.store, ref)) this.#collectGarbage(copy);
  }

  #collectGarbage(copy: Ref): void {
    const { store } = this;
    const object = store.get(copy);
    const exists = ({ uid }: Json) => WORKLOADS.some((workload) => store.get(workload)?.metadata.uid === uid);
    const ownerReferences = object?.metadata.ownerReferences?.filter(exists);
    if (!ownerReferences) return;
    const rest = ownerReferences.length > 0
      ? { ...object, metadata: { ...object.metadata, ownerReferences } }
      : undefined;
    store.write(copy, rest, "kubernetes");
  }
}
