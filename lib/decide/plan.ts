/** The question that `decide` is asked, and its answer. */

import type { PolicyInForce } from "../match/policy.ts";
import type { Settings } from "../options/settings.ts";
import type { PendingChange } from "../record/entry.ts";
import type { WorkloadState } from "../record/state.ts";
import type { SourceId } from "../source/id.ts";

/** Each is a value of a metric's label, and part of the command line's JSON. */
export type WaitReason =
  | "unverified"
  | "unread"
  | "source-absent"
  | "notify"
  | "hold"
  | "suspended"
  | "halted"
  | "window"
  | "debounce"
  | "flapping"
  | "job-active"
  | "max-rollouts"
  | "retry";

export interface Wait {
  readonly reason: WaitReason;
  readonly detail: string;
  /** None where only some other event can end it. */
  readonly until?: number | undefined;
}

export type Action =
  | "nothing"
  | "roll"
  /** Write the record alone. */
  | "save"
  /** Report a change under `mode: notify`. */
  | "notify"
  /** Read the sources whose entries are ahead of our feed. */
  | "verify"
  /** End a `pause-period`. */
  | "resume"
  /** Evict the next outdated pod. */
  | "evict"
  /** Finish replacing the Job that this spare stands in for. */
  | "replace";

export interface Plan {
  readonly action: Action;
  /** Why a roll that is owed, or an eviction that has begun, does not go on. */
  readonly wait?: Wait | undefined;
  /** When to ask again even if nothing happens. */
  readonly wakeAt?: number | undefined;
}

/** The other rollouts of the cluster, as far as they bear on this workload. */
export interface RolloutsInProgress {
  readonly inCluster: number;
  readonly inNamespace: number;
  /** The workload whose rollout of this source's present data has failed. */
  failureOf(source: SourceId): string | undefined;
}

export interface DecisionInput {
  readonly state: WorkloadState;
  readonly policy: PolicyInForce;
  readonly settings: Settings;
  readonly rollouts: RolloutsInProgress;
  /** The workload's kind cannot be watched, so what is known of it is as old as the last read. */
  readonly polled: boolean;
  /** Actions that have just been tried, and when each may be tried again. */
  readonly deferred: Partial<Readonly<Record<Action, Wait & { readonly until: number }>>>;
  readonly now: number;
}

/** One reason that a roll may have to wait. `debts` is never empty. */
export type Gate = (
  input: DecisionInput,
  pendingList: readonly (readonly [SourceId, PendingChange])[],
) => Wait | undefined;
