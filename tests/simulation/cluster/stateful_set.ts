/** A model of the StatefulSet controller, with `podManagementPolicy: Parallel` and a partition. */

import { type Json, ref, templateTextOf } from "./objects.ts";
import { WorkloadController } from "./workload_controller.ts";

export class StatefulSetController extends WorkloadController {
  /** The template of the last rollout that reached every pod. Pods below the partition are made from it. */
  #current: string | undefined;
  readonly #revisions = new Map<string, string>();

  protected sync(workload: Json): Json {
    const { replicas, updateStrategy: { rollingUpdate: { partition } } } = workload.spec;
    const template = templateTextOf(workload);
    this.#current ??= template;
    for (const pod of this.pods.filter(({ ordinal }) => ordinal! >= replicas)) this.deletePod(pod);
    for (let ordinal = 0; ordinal < replicas; ordinal++) {
      if (this.pods.some((pod) => pod.ordinal === ordinal)) continue;
      const own = ordinal < partition ? this.#current : template;
      this.createPod(workload, JSON.parse(own), ordinal, this.#revision(workload, own));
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
      currentRevision: this.#revision(workload, this.#current),
      updateRevision: this.#revision(workload, template),
    };
  }

  #revision({ metadata: { name, uid } }: Json, template: string): string {
    const { store } = this.kubelet;
    if (!store.get(ref("controllerrevisions", this.ref.namespace, this.#revisions.get(template) ?? ""))) {
      this.#revisions.delete(template);
    }
    return this.#revisions.getOrInsertComputed(template, () => {
      const parsed = JSON.parse(template);
      const metadata = {
        labels: parsed.metadata.labels,
        ownerReferences: [{ kind: "StatefulSet", name, uid, controller: true }],
      };
      const revision = ref("controllerrevisions", this.ref.namespace, `${name}-${store.version}`);
      store.write(revision, { metadata, revision: store.version, data: { spec: { template: parsed } } }, "kubernetes");
      return revision.name;
    });
  }
}
