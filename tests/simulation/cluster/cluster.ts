/** The cluster without reroll: the store, and the controllers that turn its workloads into pods. */

import { VirtualClock } from "../../support/virtual_clock.ts";
import type { Setup } from "../history.ts";
import { DeploymentController } from "./deployment.ts";
import { Kubelet, type Pod } from "./kubelet.ts";
import { type Ref, WEB } from "./objects.ts";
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
