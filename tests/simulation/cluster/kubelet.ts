/** A model of the kubelet. A pod starts once its sources and their keys exist, reads them once, and then becomes ready, or crashes. */

import type { Clock } from "../../../lib/base/clock.ts";
import type { Setup } from "../history.ts";
import { BAD, clone, copyOf, type Json, LATE, mountedBy, neededKeys, type Ref, ref } from "./objects.ts";
import type { Store } from "./store.ts";

export interface Pod {
  readonly ref: Ref;
  readonly workload: Ref;
  /** The store's version when it was created. The times are by reroll's clock. */
  readonly version: number;
  readonly createdAt: number;
  readyAt?: number;
  deletedAt?: number;
  /** The store's version when its app last refused to read its files again. */
  refusedAt?: number;
  /** The pod template that it was made from, as JSON. */
  readonly template: string;
  /** The sources that its pod template mounts. */
  readonly mounted: readonly Ref[];
  /** Its place in a StatefulSet. */
  readonly ordinal: number | undefined;
  /** The store's version when the pod read its sources. Undefined until it has started. */
  startedAt: number | undefined;
  ready: boolean;
  /** The value of the key `x` that its app has of each source. */
  readonly values: Map<Ref, string>;
  /** When its app last got other values, and when its container crashed. */
  loadedAt?: number;
  readonly crashedAt: number[];
  isCrashing?: boolean;
  /** Tells the workload's controller that its readiness has changed. */
  readonly onReady: () => void;
  /** For each source that it has not simply read at its start, the object whose data it has. */
  readonly got: Map<Ref, Json>;
}

const GRACE_MS = 1000;
const THIRD_CRASH_MS = 12_000;
export const LATE_CRASH_MS = 6000;
const LAST_CRASH = 3;
const CRASHING = { name: "app", restartCount: 2, state: { terminated: { exitCode: 1, reason: "Error" } } };

export const hasValue = (pod: Pod, value: string): boolean => pod.values.values().some((one) => one === value);
const isLate = (pod: Pod): boolean => hasValue(pod, LATE);

export class Kubelet {
  /** The pods that wait for a source, each with the function that tries to start it. */
  readonly #waiting = new Map<Pod, () => void>();
  readonly pods: Pod[] = [];

  constructor(readonly store: Store, readonly clock: Clock, readonly setup: Setup) {
    store.listeners.add(({ ref }) => {
      if (this.#waiting.size > 0 && ["configmaps", "secrets"].includes(ref.plural)) {
        clock.after(1, () => this.#waiting.forEach((start) => start()));
      }
    });
  }

  create(
    workload: Ref,
    owner: Json,
    template: Json,
    { ordinal, revision }: { ordinal?: number; revision?: string },
    onReady: () => void,
  ): Pod {
    const { store } = this;
    const { namespace, name, uid } = owner.metadata;
    const mounted = mountedBy(template, namespace);
    const pod: Pod = {
      ref: ref("pods", namespace, `${name}-${this.pods.length + 1}`),
      workload,
      version: store.version,
      createdAt: this.clock.now(),
      template: JSON.stringify(template),
      mounted,
      ordinal,
      startedAt: undefined,
      ready: false,
      values: new Map(),
      crashedAt: [],
      onReady,
      got: new Map(),
    };
    this.pods.push(pod);
    const ownerReferences = [{ apiVersion: "apps/v1", kind: owner.kind, name, uid, controller: true }];
    const labels = { ...template.metadata.labels, ...revision && { "controller-revision-hash": revision } };
    const metadata = { ...template.metadata, labels, ownerReferences };
    // The admission policy.
    const spec = { ...clone(template.spec), nodeName: "node" };
    for (const { configMap } of spec.volumes) {
      if (configMap) {
        configMap.name = copyOf(template, ref("configmaps", namespace, configMap.name))?.name ?? configMap.name;
      }
    }
    if (this.setup.fromPods === "injected") {
      spec.containers.push({ name: "sidecar", volumeMounts: spec.volumes.map(({ name }: Json) => ({ name })) });
    }
    store.write(pod.ref, { metadata, spec, status: { phase: "Pending" } }, "kubernetes");
    const start = () => {
      const sources = mounted.map((source) => store.get(copyOf(template, source) ?? source));
      if (sources.includes(undefined)) return;
      if (mounted.some((source, index) => neededKeys(template, source).some((key) => !(key in sources[index].data)))) {
        return;
      }
      this.#waiting.delete(pod);
      pod.startedAt = store.version;
      mounted.forEach((source, index) => copyOf(template, source) && pod.got.set(source, sources[index]));
      mounted.forEach((source, index) => pod.values.set(source, sources[index].data.x));
      pod.loadedAt = this.clock.now();
      const state = { running: { startedAt: store.timestamp() } };
      const status = { phase: "Running", containerStatuses: [{ name: "app", state }] };
      store.write(pod.ref, { ...store.get(pod.ref), status }, "kubernetes");
      if (template.spec.containers[0].image.startsWith(BAD) || sources.some(({ data }) => data.x === BAD)) {
        const crash = () => store.edit(pod.ref, "kubernetes", ({ status }) => status.containerStatuses = [CRASHING]);
        if (this.setup.crashes) this.clock.after(THIRD_CRASH_MS, crash);
        return;
      }
      this.clock.after(this.setup.startupMs, () => {
        pod.readyAt = this.clock.now();
        this.#setReady(pod, true);
        this.#crashIfLate(pod);
      });
    };
    this.#waiting.set(pod, start);
    start();
    return pod;
  }

  #setReady(pod: Pod, ready: boolean, containerStatus?: Json): void {
    pod.ready = ready;
    const condition = { type: "Ready", status: ready ? "True" : "False", lastTransitionTime: this.store.timestamp() };
    const object = this.store.get(pod.ref);
    const containers = containerStatus && { containerStatuses: [{ name: "app", ...containerStatus }] };
    const status = { ...object?.status, conditions: [condition], ...containers };
    if (object) this.store.write(pod.ref, { ...object, status }, "kubernetes");
    pod.onReady();
  }

  /** The app has read these sources again. */
  load(pod: Pod, sources: readonly Ref[]): void {
    for (const source of sources) {
      const object = this.store.get(source);
      if (pod.values.get(source) !== object.data.x) pod.loadedAt = this.clock.now();
      pod.got.set(source, object);
      pod.values.set(source, object.data.x);
    }
    if (pod.ready) this.#crashIfLate(pod);
    else if (pod.crashedAt.length >= LAST_CRASH && pod.isCrashing && !isLate(pod)) this.#restart(pod);
  }

  #crashIfLate(pod: Pod): void {
    if (isLate(pod)) this.clock.after(LATE_CRASH_MS, () => isLate(pod) && this.crash(pod));
  }

  /** The container starts again after a moment. A pod that keeps crashing waits longer, and in the end for good. */
  crash(pod: Pod): void {
    if (!pod.ready || pod.deletedAt !== undefined) return;
    const restartCount = pod.crashedAt.push(this.clock.now()) - 1;
    pod.isCrashing = true;
    this.#setReady(pod, false, { restartCount, state: CRASHING.state });
    if (pod.crashedAt.length >= LAST_CRASH && isLate(pod)) return;
    this.clock.after(restartCount === 0 ? 1000 : 10_000, () => this.#restart(pod));
  }

  #restart(pod: Pod): void {
    if (pod.deletedAt !== undefined || !pod.isCrashing) return;
    pod.isCrashing = false;
    const state = { running: { startedAt: this.store.timestamp() } };
    this.#setReady(pod, true, { restartCount: pod.crashedAt.length, state, lastState: CRASHING.state, ready: true });
    this.#crashIfLate(pod);
  }

  delete(pod: Pod): void {
    const { store } = this;
    this.#waiting.delete(pod);
    pod.deletedAt = this.clock.now();
    const object = store.get(pod.ref);
    const metadata = { ...object.metadata, deletionTimestamp: store.timestamp() };
    store.write(pod.ref, { ...object, metadata }, "kubernetes");
    this.clock.after(GRACE_MS, () => store.write(pod.ref, undefined, "kubernetes"));
  }
}
