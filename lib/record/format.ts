/**
 * The annotation `reroll.dev/seen`: what a workload last got of each source that it follows.
 * This is stored user data. Every later release must read it, so a field is never renamed or given a new meaning.
 */

import { newest, type Version } from "../api/resource_version.ts";
import { dig, isObject, listAt, numberAt, objectAt, parseOrUndefined, textAt } from "../base/json.ts";
import { digestOf } from "../hash/digest.ts";
import type { SourceId } from "../source/id.ts";

export const FORMAT_VERSION = 1;

/** Past this many, the record stays in memory: the annotation would crowd out the workload's own. */
export const MAX_STORED_SOURCES = 200;

/** Far more pods than one workload can create in one second. */
const MAX_NEWEST_PODS = 5000;

export interface StoredEntry {
  /** None where the source was never there. */
  readonly digest?: string | undefined;
  readonly version: Version;
  /** Where only some keys count: a tag of that choice, and their digest. */
  readonly part?: { readonly tag: string; readonly digest: string } | undefined;
  readonly absent?: boolean | undefined;
  /** A roll is owed, whatever the digests say. */
  readonly stale?: boolean | undefined;
  /** The version of the change that made it so. A leader that has not seen it yet would roll once too often. */
  readonly staleAt?: Version | undefined;
  /** The workload has followed the source from this version, which the source's feed had not reached at adoption. */
  readonly from?: Version | undefined;
}

/** The latest version that whoever wrote the entry is known to have seen. */
export function highestVersion({ version, staleAt = version }: StoredEntry): Version {
  return newest(version, staleAt);
}

export interface LastRoll {
  readonly at: number;
  readonly sources: readonly SourceId[];
  /** How many rolls in a row each came within a minute of the one before. */
  readonly streak: number;
  /** While the workload has our change: the end of its marker, and the digest of the rest of its template. */
  readonly written?: { readonly marker: string; readonly template: string } | undefined;
}

/** Which pods an eviction has to replace. Pods are told apart by the server's clock, never by ours. */
export interface Eviction {
  /** When the newest outdated pod was created, in whole seconds. */
  readonly newestAt: number;
  /** The start of the uid of each outdated pod from that same second. */
  readonly newest: readonly string[];
  readonly pods: number;
}

export interface WorkloadRecord {
  readonly sources: ReadonlyMap<SourceId, StoredEntry>;
  readonly roll?: LastRoll | undefined;
  readonly reverted?: boolean | undefined;
  readonly eviction?: Eviction | undefined;
  /** Names the change that `mode: notify` last reported. */
  readonly notice?: string | undefined;
}

export type Reading =
  | { readonly state: "readable"; readonly record: WorkloadRecord }
  /** "foreign" was copied from another object, or restored from a backup. */
  | { readonly state: "none" | "foreign" | "unreadable" | "newer" };

const uidTag = (uid: string): string => digestOf(uid).slice(0, 8);

export function encodeRecord({ sources, roll, reverted, eviction, notice }: WorkloadRecord, uid: string): string {
  const entries = [...sources].sort(([a], [b]) => a < b ? -1 : 1).map(([id, entry]) => [id, {
    d: entry.digest,
    rv: entry.version,
    keys: entry.part && [entry.part.tag, entry.part.digest],
    absent: entry.absent || undefined,
    stale: entry.stale || undefined,
    staleAt: entry.staleAt,
    from: entry.from,
  }]);
  return JSON.stringify({
    v: FORMAT_VERSION,
    uid: uidTag(uid),
    sources: Object.fromEntries(entries),
    roll: roll && {
      at: roll.at,
      sources: roll.sources,
      streak: roll.streak,
      written: roll.written && [roll.written.marker, roll.written.template],
    },
    reverted: reverted || undefined,
    eviction: eviction && { newestAt: eviction.newestAt, newest: eviction.newest, pods: eviction.pods },
    notice,
  });
}

class Unreadable extends Error {}

function required<T>(value: T | undefined): T {
  if (value === undefined) throw new Unreadable();
  return value;
}

function optional<T>(value: unknown, read: (value: unknown) => T): T | undefined {
  return value === undefined ? undefined : read(value);
}

const matching = (form: RegExp) => (value: unknown): string =>
  required(typeof value === "string" && form.test(value) ? value : undefined);
const token = matching(/^[\w:.+-]{1,64}$/);
const version = matching(/^(0|[1-9]\d{0,38})$/);
const id = matching(/^[a-z]{1,16}(\/[-a-z0-9.]{1,253}){1,2}$/);
const flag = (value: unknown): boolean => required(typeof value === "boolean" ? value : undefined);

/** No larger than the last millisecond that a `Date` can hold. */
function count(value: unknown): number {
  return required(
    typeof value === "number" && Number.isInteger(value) && value >= 0 && value <= 8.64e15 ? value : undefined,
  );
}

function pair(value: unknown): [string, string] {
  const [first, second] = listAt(value);
  return [token(first), token(second)];
}

function readEntry(value: unknown): StoredEntry {
  const part = optional(dig(value, "keys"), pair);
  return {
    digest: optional(dig(value, "d"), token),
    version: version(dig(value, "rv")),
    part: part && { tag: part[0], digest: part[1] },
    absent: optional(dig(value, "absent"), flag),
    stale: optional(dig(value, "stale"), flag),
    ...dig(value, "staleAt") !== undefined && { staleAt: version(dig(value, "staleAt")) },
    ...dig(value, "from") !== undefined && { from: version(dig(value, "from")) },
  };
}

function readRoll(value: unknown): LastRoll {
  const written = optional(dig(value, "written"), pair);
  return {
    at: count(dig(value, "at")),
    sources: listAt(value, "sources").slice(0, MAX_STORED_SOURCES).map(id),
    streak: count(dig(value, "streak")),
    written: written && { marker: written[0], template: written[1] },
  };
}

function readEviction(value: unknown): Eviction {
  if (listAt(value, "newest").length > MAX_NEWEST_PODS) throw new Unreadable();
  return {
    newestAt: count(dig(value, "newestAt")),
    newest: listAt(value, "newest").map(token),
    pods: count(dig(value, "pods")),
  };
}

export function decodeRecord(text: string | undefined, uid: string): Reading {
  if (text === undefined) return { state: "none" };
  const json = parseOrUndefined(text);
  const format = numberAt(json, "v");
  if (format !== undefined && format > FORMAT_VERSION) return { state: "newer" };
  if (!isObject(json) || format !== FORMAT_VERSION) return { state: "unreadable" };
  try {
    if (required(textAt(json, "uid")) !== uidTag(uid)) return { state: "foreign" };
    const sources = Object.entries(required(objectAt(json, "sources")));
    if (sources.length > MAX_STORED_SOURCES) return { state: "unreadable" };
    const record: WorkloadRecord = {
      sources: new Map(sources.map(([key, entry]) => [id(key), readEntry(entry)])),
      roll: optional(json.roll, readRoll),
      reverted: optional(json.reverted, flag),
      eviction: optional(json.eviction, readEviction),
      notice: optional(json.notice, token),
    };
    return { state: "readable", record };
  } catch (error) {
    if (error instanceof Unreadable) return { state: "unreadable" };
    throw error;
  }
}
