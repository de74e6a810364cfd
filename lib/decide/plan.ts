/** The input and the output of `decide`. */

import type { PolicyInForce } from "../match/policy.ts";
import type { Settings } from "../options/settings.ts";
import type { PendingChange } from "../record/entry.ts";
import type { WorkloadState } from "../record/state.ts";
import type { SourceId } from "../source/id.ts";

/** Why a roll waits. Users see these strings in a metric's label and in the commands' JSON, so they must not change. */
export type WaitReason =
  | "unverified"
  | "unread"
  | "source-absent"
  | "notify"
  | "hold"
  | "suspended"
  | "rolled-back"
  | "halted"
  | "stage"
  | "window"
  | "debounce"
  | "flapping"
  | "job-active"
  | "max-rollouts"
  | "retry";

/** Why a roll or an eviction cannot go ahead now. `detail` is shown to users. */
export interface Wait {
  readonly reason: WaitReason;
  readonly detail: string;
  /** When the wait ends, in Unix milliseconds. Undefined if time alone does not end it. */
  readonly until?: number | undefined;
}

export type Action =
  | "nothing"
  | "roll"
  /** Write the record without rolling. */
  | "save"
  /** Report a change under `mode: notify`. */
  | "notify"
  /** Ask the API server about the sources whose entries are ahead of their feed. */
  | "verify"
  /** Read a workload that cannot be watched. */
  | "read"
  /** List the pods, to learn whether a change has been delivered. */
  | "check-pods"
  /** End a `pause-period`. */
  | "resume"
  /** Evict the next outdated pod. */
  | "evict"
  /** Refresh or call the next pods of a delivery in place. */
  | "reload"
  /** Finish replacing the Job that this spare stands in for. */
  | "replace"
  /** Put back the pins that another writer removed, or the last good ones after a failure. */
  | "restore-pins"
  /** Evict the pod that keeps a pinned StatefulSet from going on. */
  | "evict-stuck-pod"
  /** Delete the copies that nothing names any more, and create those that are missing. */
  | "check-copies";

/** What the controller should do next for one workload. */
export interface Plan {
  readonly action: Action;
  /** Why a pending change is not rolled now, or why an eviction that has begun is stopped. */
  readonly wait?: Wait | undefined;
  /** When to call `decide` again, even if nothing changes. */
  readonly wakeAt?: number | undefined;
}

/** The rollouts that reroll started for other workloads, as far as they can delay this workload's roll. */
export interface RolloutsInProgress {
  readonly inCluster: number;
  readonly inNamespace: number;
}

/** Everything that `decide` reads, including the time. */
export interface DecisionInput {
  readonly state: WorkloadState;
  readonly policy: PolicyInForce;
  readonly settings: Settings;
  readonly rollouts: RolloutsInProgress;
  /** The result of `Stages.waitOf`. */
  readonly stageWait?: Wait | undefined;
  /** True if the workload's kind cannot be watched, so that `state` is only as recent as the last read. */
  readonly polled: boolean;
  /** Actions that have just been tried, and when each may be tried again. */
  readonly deferred: Partial<Readonly<Record<Action, Wait & { readonly until: number }>>>;
  /** Until this time, the record is not saved for a routine change. See `needsOnlyRoutineSave`. */
  readonly routineSaveAt?: number;
  readonly now: number;
}

/** Checks one reason for a roll to wait, and returns undefined if it does not apply. `changes` is never empty. */
export type Gate = (
  input: DecisionInput,
  changes: readonly (readonly [SourceId, PendingChange])[],
) => Wait | undefined;
