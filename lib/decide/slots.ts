/** The rollouts that reroll has in progress, and those that failed. Derived from the workloads, so it survives a restart. */

import type { WorkloadState } from "../record/state.ts";
import type { RolloutsInProgress } from "./plan.ts";
import type { Rollout } from "./rollout.ts";

type ByNamespace = Map<string, Set<WorkloadState>>;

/** Says whether that changed anything. */
function setMember(sets: ByNamespace, state: WorkloadState, isMember: boolean): boolean {
  const { namespace } = state.workload;
  if (isMember === (sets.get(namespace)?.has(state) ?? false)) return false;
  const members = sets.getOrInsertComputed(namespace, () => new Set());
  if (isMember) members.add(state);
  else if (members.delete(state) && members.size === 0) sets.delete(namespace);
  return true;
}

export class Slots {
  readonly #progressing: ByNamespace = new Map();
  readonly #failed: ByNamespace = new Map();
  #inProgress = 0;

  get inProgress(): number {
    return this.#inProgress;
  }

  /** Says whether a roll that waits for a slot, or is halted, may now have another answer. */
  update(state: WorkloadState, rollout: Rollout["state"]): boolean {
    const isProgressing = rollout === "progressing";
    const moved = setMember(this.#progressing, state, isProgressing);
    if (moved) this.#inProgress += isProgressing ? 1 : -1;
    const failureChanged = setMember(this.#failed, state, rollout === "failed");
    return (moved && !isProgressing) || failureChanged;
  }

  /** A workload's own rollout is not in its way: rolling it again takes no second slot. */
  rolloutsBeside(state: WorkloadState, capPerNamespace = 0): RolloutsInProgress {
    const { namespace } = state.workload;
    const neighbours = this.#progressing.get(namespace);
    const own = neighbours?.has(state) ? 1 : 0;
    // What a namespace has beyond its own cap was not started by us: forged records must not fill the cluster's.
    const excess = capPerNamespace === 0
      ? 0
      : this.#progressing.values().reduce((sum, { size }) => sum + Math.max(0, size - capPerNamespace), 0);
    return {
      inCluster: this.#inProgress - excess - own,
      inNamespace: (neighbours?.size ?? 0) - own,
      // Only within the namespace: no tenant's failure, real or forged, halts another's workloads.
      failureOf: (id) => {
        const failed = this.#failed.get(namespace)?.values()
          .find((other) =>
            other !== state && other.roll?.sources.includes(id) && other.sources.get(id)?.stale !== true &&
            other.sources.has(id)
          );
        return failed && `${failed.workload.kindName} ${failed.workload.name}`;
      },
    };
  }
}
