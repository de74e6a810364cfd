/** reroll's in-memory state of one workload, and the record that should be stored for it. */

import { digestOf } from "../hash/digest.ts";
import type { PolicyInForce } from "../match/policy.ts";
import type { Policy, Settings } from "../options/settings.ts";
import type { SourceId } from "../source/id.ts";
import type { CachedSource, Cause, SourceKind, SourceRef } from "../source/source.ts";
import type { Workload } from "../workload/workload.ts";
import type { PendingChange, SourceEntry } from "./entry.ts";
import { type DecodedRecord, encodeRecord, type Eviction, type LastRoll, MAX_STORED_SOURCES } from "./format.ts";

/** What the functions in `record/` may read besides the workload: the caches, the settings and the time. */
export interface ClusterView {
  readonly settings: Settings;
  readonly leading: boolean;
  now(): number;
  /** Undefined if nothing is known about the source, as when its kind cannot be listed in that namespace. */
  getSource(source: SourceRef): CachedSource | undefined;
  /** True if reroll is meant to watch this kind of source in this namespace, but has no list of them. */
  lacksSourceList(kind: SourceKind, namespace: string): boolean;
  sourceNames(kind: SourceKind, namespace: string): Iterable<string>;
  policyOf(workload: Workload): PolicyInForce;
}

/**
 * All that this replica knows about one workload. On the leader this is authoritative, and the annotation
 * `reroll.dev/seen` is its durable copy. The fields from `sources` to `notice` are the ones that the annotation stores.
 */
export interface WorkloadState {
  workload: Workload;
  readonly sources: Map<SourceId, SourceEntry>;
  roll: LastRoll | undefined;
  reverted: boolean;
  eviction: Eviction | undefined;
  notice: string | undefined;

  /** The result of decoding the annotation, the last time that it changed. */
  annotation: DecodedRecord["state"];
  /** The sequence number at which the latest read of the workload (a list, a GET or a write's reply) was requested. */
  readSequence: number;
  /** True if the workload's patterns were too costly to try on every source of its namespace. */
  hasUntriedSources: boolean;
  /**
   * The first `metadata.generation` that had the current pod template. The current generation can be higher: even
   * saving the record raises a Deployment's.
   */
  templateGeneration: number;
  /** True once the workload's status has shown that the rollout of the current pod template finished. */
  finished: boolean;
  /** True while the rollout that reroll's last roll started has not finished. */
  rolling: boolean;
  /**
   * For each pod template that another writer has replaced, by fingerprint: the entries as they were at that time. They
   * are kept until a rollout finishes, because pods of that template may run until then.
   */
  outgoing: Map<string, ReadonlyMap<SourceId, SourceEntry>> | undefined;
}

/** Something that another writer did to a workload, and that the controller has to report or answer. */
export type ExternalChange =
  /** Its rollout delivers these pending changes, so reroll need not roll for them. */
  | { readonly type: "superseded"; readonly causes: readonly Cause[] }
  /** It removed reroll's marker before the rollout had finished. */
  | { readonly type: "reverted" }
  /** It changed or removed the record, which now differs from the state in memory. */
  | { readonly type: "recordAltered" };

export function pendingChanges({ sources }: WorkloadState): [SourceId, PendingChange][] {
  const changes: [SourceId, PendingChange][] = [];
  for (const [id, { pending }] of sources) if (pending) changes.push([id, pending]);
  return changes;
}

/** A digest of all pending changes. `mode: notify` compares it with `state.notice` to report each change once. */
export function pendingDigest(state: WorkloadState): string {
  return digestOf(...pendingChanges(state).map(([id, { data }]) => `${id} ${data}`).sort());
}

/** Remembers that the pending changes have been reported under `mode: notify`. */
export function markNotified(state: WorkloadState): void {
  state.notice = pendingDigest(state);
}

/**
 * Why reroll will not even try to store the record: the policy is `state: memory`, the workload follows too many
 * sources, or the annotation has a newer format. Undefined if reroll will try.
 */
export function whyInMemory(state: WorkloadState, policy: Policy): "state" | "size" | "newer" | undefined {
  if (state.annotation === "newer") return "newer";
  if (policy.state === "memory") return "state";
  return state.sources.size > MAX_STORED_SOURCES ? "size" : undefined;
}

/**
 * The text that the annotation should hold, or undefined for no annotation. A readable record that reroll no longer
 * updates is removed, because its old digests would cause a roll after a later restart of reroll.
 */
export function recordText(state: WorkloadState, policy: Policy): string | undefined {
  const { workload, sources, eviction } = state;
  const reason = whyInMemory(state, policy);
  if (reason === "newer") return workload.stored;
  if (!reason && (sources.size > 0 || eviction)) return encodeRecord(state, workload.uid);
  return state.annotation === "readable" ? undefined : workload.stored;
}
