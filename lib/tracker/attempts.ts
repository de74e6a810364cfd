/** Rolls that were sent, and may or may not have been applied. */

import type { Knowledge } from "../record/state.ts";

export interface Attempt {
  readonly marker: string;
  readonly at: number;
  /** Takes the roll into the knowledge, and reports it. Only the first call counts. */
  confirm(): void;
}

const MAX_REMEMBERED = 16;

/** A workload's attempts were all guarded by the same state, so at most one can have applied. Oldest first. */
export class Attempts extends Map<Knowledge, readonly Attempt[]> {
  add(knowledge: Knowledge, attempt: Attempt): void {
    this.set(knowledge, [...this.get(knowledge) ?? [], attempt].slice(-MAX_REMEMBERED));
  }

  withdraw(knowledge: Knowledge, attempt: Attempt): void {
    const others = this.get(knowledge)?.filter((other) => other !== attempt);
    if (others?.length) this.set(knowledge, others);
    else this.delete(knowledge);
  }
}
