/** A model of the Deployment and ReplicaSet controllers, with `Recreate`, or `maxSurge: 1` and `maxUnavailable: 0`. */

import type { Pod } from "./kubelet.ts";
import { type Json, type Ref, ref, same, templateTextOf } from "./objects.ts";
import { WorkloadController } from "./workload_controller.ts";

export const PROGRESS_DEADLINE_MS = 50_000;

interface ReplicaSet {
  readonly ref: Ref;
  readonly object: Json;
  revision: number;
  replicas: number;
}

export class DeploymentController extends WorkloadController {
  /** By pod template. A template that returns gets its ReplicaSet back, with whatever pods that still has. */
  readonly #replicaSets = new Map<string, ReplicaSet>();
  #template = "";
  #lastRevision = 0;
  /** When the rollout last made progress. Undefined once it has finished. */
  #progressAt: number | undefined;
  #lastCounts = { updated: 0, ready: 0 };

  protected sync(workload: Json): Json {
    const { replicas } = workload.spec;
    const template = templateTextOf(workload);
    const { store } = this.kubelet;
    for (const [key, set] of this.#replicaSets) if (!store.get(set.ref)) this.#replicaSets.delete(key);
    const newest = this.#replicaSets.getOrInsertComputed(template, () => this.#createReplicaSet(workload));
    if (template !== this.#template) newest.revision = ++this.#lastRevision;
    for (const pod of workload.spec.strategy?.type === "Recreate" ? this.pods : []) {
      if (pod.template === template) continue;
      this.#replicaSets.get(pod.template)!.replicas--;
      this.deletePod(pod);
    }
    const total = this.#replicaSets.values().reduce((sum, set) => sum + set.replicas, 0);
    newest.replicas = Math.min(replicas, newest.replicas + Math.max(0, replicas + 1 - total));
    for (const pod of this.#podsOf(template).slice(newest.replicas)) this.deletePod(pod);
    for (const [key, set] of this.#replicaSets) {
      while (this.#podsOf(key).length < set.replicas) this.createPod(set.object, set.object.spec.template);
    }

    const unavailable = this.#podsOf(template).filter(({ ready }) => !ready).length;
    const old = this.pods.filter((pod) => pod.template !== template).sort((a, b) => +a.ready - +b.ready);
    for (const pod of old) {
      const remaining = pod.ready ? this.pods.filter(({ ready }) => ready).length : this.pods.length - unavailable;
      if (remaining <= replicas) break;
      this.#replicaSets.get(pod.template)!.replicas--;
      this.deletePod(pod);
    }
    for (const set of this.#replicaSets.values()) {
      const { metadata, spec, kind } = store.get(set.ref);
      const annotations = { "deployment.kubernetes.io/revision": `${set.revision}` };
      if (spec.replicas === set.replicas && same(metadata.annotations, annotations)) continue;
      store.write(
        set.ref,
        { kind, metadata: { ...metadata, annotations }, spec: { ...spec, replicas: set.replicas } },
        "kubernetes",
      );
    }
    return this.#status(template, replicas);
  }

  #podsOf(template: string): Pod[] {
    return this.pods.filter((pod) => pod.template === template);
  }

  #createReplicaSet({ metadata: { namespace, name, uid }, spec: { template } }: Json): ReplicaSet {
    const { store } = this.kubelet;
    const ownerReferences = [{ apiVersion: "apps/v1", kind: "Deployment", name, uid, controller: true }];
    const object = { kind: "ReplicaSet", metadata: { ...template.metadata, ownerReferences }, spec: { template } };
    const created = ref("replicasets", namespace, `${name}-${store.version}`);
    return { ref: created, object: store.write(created, object, "kubernetes"), revision: 0, replicas: 0 };
  }

  #status(template: string, replicas: number): Json {
    const { clock } = this.kubelet;
    const updated = this.#podsOf(template).length;
    const ready = this.pods.filter((pod) => pod.ready).length;
    const advanced = updated > this.#lastCounts.updated || ready > this.#lastCounts.ready;
    if (ready === replicas && updated === this.pods.length) this.#progressAt = undefined;
    else if (template !== this.#template || (advanced && this.#progressAt !== undefined)) {
      this.#progressAt = clock.monotonic();
      clock.after(PROGRESS_DEADLINE_MS, () => this.queueSync());
    }
    this.#template = template;
    this.#lastCounts = { updated, ready };
    const condition = this.#progressAt === undefined
      ? { status: "True", reason: "NewReplicaSetAvailable" }
      : clock.monotonic() - this.#progressAt < PROGRESS_DEADLINE_MS
      ? { status: "True", reason: "ReplicaSetUpdated" }
      : { status: "False", reason: "ProgressDeadlineExceeded" };
    return {
      replicas: this.pods.length,
      updatedReplicas: updated,
      readyReplicas: ready,
      availableReplicas: ready,
      conditions: [{ type: "Progressing", ...condition }],
    };
  }
}
