/** Rolls that were sent, and may or may not have been applied. */

import type { WorkloadState } from "../record/state.ts";

export interface Attempt {
  readonly marker: string;
  readonly at: number;
  /** Takes the roll into the knowledge, and reports it. Only the first call counts. */
  confirm(): void;
}

const MAX_REMEMBERED = 16;

/** A workload's attempts were all guarded by the same state, so at most one can have applied. Oldest first. */
export class Attempts extends Map<WorkloadState, readonly Attempt[]> {
  add(state: WorkloadState, attempt: Attempt): void {
    this.set(state, [...this.get(state) ?? [], attempt].slice(-MAX_REMEMBERED));
  }

  withdraw(state: WorkloadState, attempt: Attempt): void {
    const others = this.get(state)?.filter((other) => other !== attempt);
    if (others?.length) this.set(state, others);
    else this.delete(state);
  }
}
