/** A model of the StatefulSet controller, with `podManagementPolicy: Parallel` and a partition. */

import type { Json } from "./objects.ts";
import { WorkloadController } from "./workload_controller.ts";

export class StatefulSetController extends WorkloadController {
  /** The template of the last rollout that reached every pod. Pods below the partition are made from it. */
  #current: string | undefined;
  readonly #revisions = new Map<string, string>();

  protected sync(workload: Json): Json {
    const { replicas, updateStrategy: { rollingUpdate: { partition } } } = workload.spec;
    const template = JSON.stringify(workload.spec.template);
    this.#current ??= template;
    for (let ordinal = 0; ordinal < replicas; ordinal++) {
      if (this.pods.some((pod) => pod.ordinal === ordinal)) continue;
      this.createPod(workload, JSON.parse(ordinal < partition ? this.#current : template), ordinal);
    }
    for (let ordinal = replicas - 1; ordinal >= partition; ordinal--) {
      const pod = this.pods.find((pod) => pod.ordinal === ordinal)!;
      if (pod.template !== template) this.deletePod(pod);
      if (pod.template !== template || !pod.ready) break;
    }
    const updated = this.pods.filter((pod) => pod.template === template).length;
    const ready = this.pods.filter((pod) => pod.ready).length;
    if (updated === replicas && ready === replicas) this.#current = template;
    return {
      replicas: this.pods.length,
      updatedReplicas: updated,
      readyReplicas: ready,
      availableReplicas: ready,
      currentRevision: this.#revision(this.#current),
      updateRevision: this.#revision(template),
    };
  }

  #revision(template: string): string {
    return this.#revisions.getOrInsert(template, `${this.ref.name}-${this.#revisions.size}`);
  }
}
