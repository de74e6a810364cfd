/** What is known of one workload. While reroll leads, this is the truth and the annotation is its durable copy. */

import { digestOf } from "../hash/digest.ts";
import type { PolicyInForce } from "../match/policy.ts";
import type { Policy, Settings } from "../options/settings.ts";
import type { SourceId } from "../source/id.ts";
import type { CachedSource, Cause, SourceKind, SourceRef } from "../source/source.ts";
import type { Workload } from "../workload/workload.ts";
import type { PendingChange, SourceEntry } from "./entry.ts";
import { encodeRecord, type Eviction, type LastRoll, MAX_STORED_SOURCES, type Reading } from "./format.ts";

/** The caches, settings and time that knowledge is held against. */
export interface ClusterView {
  readonly settings: Settings;
  readonly leading: boolean;
  now(): number;
  getSource(source: SourceRef): CachedSource | undefined;
  /** They are in scope, but there is no list of them to go by. */
  areUnlisted(kind: SourceKind, namespace: string): boolean;
  sourceNames(kind: SourceKind, namespace: string): Iterable<string>;
  policyOf(workload: Workload): PolicyInForce;
}

export interface WorkloadState {
  workload: Workload;
  readonly sources: Map<SourceId, SourceEntry>;
  roll: LastRoll | undefined;
  reverted: boolean;
  eviction: Eviction | undefined;
  notice: string | undefined;

  /** What the annotation held when it last changed. */
  annotation: Reading["state"];
  /** When the latest read of the workload began, in the order of all arrivals. */
  readSequence: number;
  /** The workload's patterns were too costly to try on every source of its namespace. */
  hasUntriedSources: boolean;
  /** The first generation that had this template. Saving the record raises a Deployment's too. */
  templateGeneration: number;
  /** This template's rollout was seen to finish. */
  finished: boolean;
  /** The rollout of `roll` has yet to finish. */
  rolling: boolean;
  /** The entries of pods whose template another writer has replaced, by its fingerprint, until those pods are gone. */
  outgoing: Map<string, ReadonlyMap<SourceId, SourceEntry>> | undefined;
}

/** What an observation brought about, beyond the change to the knowledge itself. */
export type ExternalChange =
  | { readonly type: "superseded"; readonly causes: readonly Cause[] }
  | { readonly type: "reverted" }
  | { readonly type: "recordAltered" };

export function pendingChanges({ sources }: WorkloadState): [SourceId, PendingChange][] {
  const pendingList: [SourceId, PendingChange][] = [];
  for (const [id, { pending }] of sources) if (pending) pendingList.push([id, pending]);
  return pendingList;
}

/** Names all that is owed, so that `mode: notify` can tell whether it has said so. */
export function noticeOf(state: WorkloadState): string {
  return digestOf(...pendingChanges(state).map(([id, { data }]) => `${id} ${data}`).sort());
}

/** Remembers that the pending changes have been reported under `mode: notify`. */
export function markNotified(state: WorkloadState): void {
  state.notice = noticeOf(state);
}

/** Why the record cannot be stored, whatever the API server would say. */
export function whyInMemory(state: WorkloadState, policy: Policy): "state" | "size" | "newer" | undefined {
  if (state.annotation === "newer") return "newer";
  if (policy.state === "memory") return "state";
  return state.sources.size > MAX_STORED_SOURCES ? "size" : undefined;
}

/** What the annotation should hold. A record that is not kept up is removed: it would cause a roll at some later start. */
export function recordText(state: WorkloadState, policy: Policy): string | undefined {
  const { workload, sources, eviction } = state;
  const reason = whyInMemory(state, policy);
  if (reason === "newer") return workload.stored;
  if (!reason && (sources.size > 0 || eviction)) return encodeRecord(state, workload.uid);
  return state.annotation === "readable" ? undefined : workload.stored;
}
