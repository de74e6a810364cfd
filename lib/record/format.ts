/**
 * Encodes and decodes the record: the annotation `reroll.dev/seen`, which says what a workload's pods last got of each
 * source. Records live in users' clusters and every later release must read them. So to rename a stored field or give
 * it a new meaning, raise `FORMAT_VERSION` and extend `migration.ts`.
 * Every later release must also compute the same digests.
 *
 * ```json
 * {
 *   "v": 2,
 *   "uid": "0fe25c1f",
 *   "sources": {
 *     "cm/missing": { "rv": "208", "absent": true },
 *     "cm/settings": { "d": "e419d69fe9d94c0e", "rv": "211", "keys": ["20c1d99c", "a6349d045ce082b6"] }
 *   },
 *   "roll": { "at": 1798183820068, "sources": ["cm/settings"], "streak": 1 }
 * }
 * ```
 *
 * `v` is the version of the format. reroll treats an unreadable record as no record, and leaves one of a newer format
 * alone. `uid` is a short hash of the workload's uid. `WorkloadRecord` describes the other fields.
 */

import { isObject, numberAt, parseOrUndefined, textAt } from "../base/json.ts";
import { rememberingLast } from "../base/memory.ts";
import { FORMAT_VERSION } from "../base/release.ts";
import { digester } from "../hash/digest.ts";
import type { SourceId } from "../source/id.ts";
import type { Workload } from "../workload/workload.ts";
import { COUNT, fields, FLAG, listOf, optional, required, TOKEN, Unreadable } from "./codec.ts";
import { DELIVERY, type Delivery } from "./delivery.ts";
import { FROM_PODS, type FromPods } from "./from_pods.ts";
import { type DeliveryHistory, readHistory } from "./history.ts";
import { migrate } from "./migration.ts";
import { type PinRecord, PINS } from "./pins.ts";
import { type Stall, STALLS } from "./stalls.ts";
import { ENTRIES, SOURCE_IDS, type StoredEntry } from "./stored_entry.ts";
import { WAIT, type Wait } from "./wait.ts";

/** The limit on `ReplacedImmutable.nodes`: the most nodes that Kubernetes supports. */
export const MAX_NODES = 5000;

/** Immutable sources that were deleted and created again with other data. A kubelet may still serve the old data. */
export interface ReplacedImmutable {
  readonly sources: readonly SourceId[];
  /** As in `Delivery`. */
  readonly changedAt: number;
  /** A digest of the name of each node whose kubelet has the old data. Undefined until the pods have been listed. */
  readonly nodes?: readonly string[] | undefined;
}

/** reroll's latest roll of a workload: when it happened, in Unix milliseconds, and for which sources. */
export interface LastRoll {
  readonly at: number;
  readonly sources: readonly SourceId[];
  /** How many rolls in a row each followed the one before without a break. `streakSoFar` says what a break is. */
  readonly streak: number;
}

/** The pods that a workload lacked before a change. It is kept until the workload has them again. */
export interface Shortfall {
  /** How many of its desired pods were not available. */
  readonly pods: number;
  /** None was available, and none has been since. */
  readonly isDown?: boolean | undefined;
}

/** The decoded content of the annotation. */
export interface WorkloadRecord {
  /** The entries, by `cm/NAME`, `secret/NAME` or `spc/NAME`. `source/id.ts` has the form for another namespace. */
  readonly sources: ReadonlyMap<SourceId, StoredEntry>;
  readonly roll?: LastRoll | undefined;
  /** Why the pending changes wait, if that is one of `RECORDED_WAITS`. */
  readonly wait?: Wait | undefined;
  /** It is there until its changes have baked. */
  readonly delivery?: Delivery | undefined;
  readonly shortfall?: Shortfall | undefined;
  /** For a workload that has a stage: the sources whose present data has baked on its pods. */
  readonly proved?: readonly SourceId[] | undefined;
  readonly immutable?: ReplacedImmutable | undefined;
  /** A digest of the pending changes that `mode: notify` last reported. */
  readonly notice?: string | undefined;
  readonly history?: DeliveryHistory;
  readonly pins?: PinRecord | undefined;
  readonly fromPods?: FromPods | undefined;
  readonly stalls?: readonly Stall[] | undefined;
  /** The entries of sources that only earlier revisions use, while those may have pods. */
  readonly earlierEntries?: ReadonlyMap<SourceId, StoredEntry> | undefined;
  /** Set while pods from before a change still terminate after its delivery has ended, to that one's `changedAt`. */
  readonly terminatingPods?: number | undefined;
}

/** The result of decoding the annotation. */
export type DecodedRecord =
  | { readonly state: "readable"; readonly record: WorkloadRecord }
  /** "foreign": written for another uid, so copied or restored from a backup. "newer": of a later format. */
  | { readonly state: "none" | "foreign" | "unreadable" | "newer" };

const uidTag = digester(8);

const RECORD = fields<WorkloadRecord>({
  sources: ENTRIES,
  roll: optional(fields<LastRoll>({ at: COUNT, sources: SOURCE_IDS, streak: COUNT })),
  wait: optional(WAIT),
  delivery: optional(DELIVERY),
  shortfall: optional(fields<Shortfall>({ pods: COUNT, isDown: FLAG })),
  proved: optional(SOURCE_IDS),
  immutable: optional(
    fields<ReplacedImmutable>({ sources: SOURCE_IDS, changedAt: COUNT, nodes: optional(listOf(TOKEN, MAX_NODES)) }),
  ),
  notice: optional(TOKEN),
  history: { read: readHistory, write: (history) => history },
  pins: optional(PINS),
  fromPods: optional(FROM_PODS),
  stalls: optional(STALLS),
  earlierEntries: optional(ENTRIES),
  terminatingPods: optional(COUNT),
});

export function encodeRecord(record: WorkloadRecord, uid: string): string {
  return JSON.stringify({ v: FORMAT_VERSION, uid: uidTag(uid), ...RECORD.write(record) as object });
}

/** `workload` is the one that has the record, if the caller has read more of it than its metadata. */
export function decodeRecord(text: string | undefined, uid: string, workload?: Workload): DecodedRecord {
  if (text === undefined) return { state: "none" };
  const json = migrate(parseOrUndefined(text), workload);
  const format = numberAt(json, "v");
  if (format !== undefined && format > FORMAT_VERSION) return { state: "newer" };
  if (!isObject(json) || format !== FORMAT_VERSION) return { state: "unreadable" };
  try {
    if (required(textAt(json, "uid")) !== uidTag(uid)) return { state: "foreign" };
    return { state: "readable", record: RECORD.read(json) };
  } catch (error) {
    if (error instanceof Unreadable) return { state: "unreadable" };
    throw error;
  }
}

export const recordOf = rememberingLast((workload: Workload) => decodeRecord(workload.stored, workload.uid, workload));
