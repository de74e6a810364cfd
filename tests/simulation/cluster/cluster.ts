/** The cluster without reroll: the store, and the controllers that turn its workloads into pods. */

import { ApiError } from "../../../lib/api/errors.ts";
import { VirtualClock } from "../../support/virtual_clock.ts";
import type { Setup } from "../history.ts";
import { DeploymentController } from "./deployment.ts";
import { Kubelet, type Pod } from "./kubelet.ts";
import { BAD, mountedBy, type Ref, WEB } from "./objects.ts";
import { StatefulSetController } from "./stateful_set.ts";
import { copiesIn, Store, type Write } from "./store.ts";
import type { WorkloadController } from "./workload_controller.ts";

const CONTROLLERS: Record<string, new (ref: Ref, kubelet: Kubelet) => WorkloadController> = {
  deployments: DeploymentController,
  statefulsets: StatefulSetController,
};

export class Cluster {
  readonly clock = new VirtualClock();
  readonly store: Store;
  readonly #kubelet: Kubelet;
  readonly #controllers = new Map<Ref, WorkloadController>();

  constructor(readonly setup: Setup) {
    const { skewMs, startupMs } = setup;
    this.store = new Store(this.clock, skewMs);
    this.#kubelet = new Kubelet(this.store, this.clock, startupMs);
    this.store.listeners.add((write) => this.#written(write));
  }

  podsOf(workload: Ref): readonly Pod[] {
    return this.#controllers.get(workload)?.pods ?? [];
  }

  /** The app of a pod reads its files again, unless one has the bad value. Returns its HTTP status. */
  callPod(name: string): number {
    const pod = this.podsOf(WEB).find(({ ref }) => ref.name === name);
    if (!pod?.startedAt) throw new ApiError("server", "no route to the pod");
    const sources = mountedBy(JSON.parse(pod.template), WEB.namespace).filter((source) => this.store.get(source));
    if (sources.some((source) => this.store.get(source).data.x === BAD)) return 500;
    for (const source of sources) pod.got.set(source, this.store.get(source));
    return 200;
  }

  deletePod(workload: Ref, pod: Pod): void {
    this.#controllers.get(workload)!.deletePod(pod);
  }

  #written({ ref, after, writer }: Write): void {
    const Controller = CONTROLLERS[ref.plural];
    if (!Controller || writer === "kubernetes") return;
    const controller = this.#controllers.getOrInsertComputed(ref, () => new Controller(ref, this.#kubelet));
    if (after) return controller.queueSync();
    controller.stop();
    this.#controllers.delete(ref);
    // The garbage collector.
    for (const copy of ref === WEB ? copiesIn(this.store) : []) this.store.write(copy, undefined, "kubernetes");
  }
}
