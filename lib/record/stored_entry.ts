/** The entries of a record: what the pods last got of each source. */

import { newest, type Version } from "../api/resource_version.ts";
import { dig, type JsonObject, listAt, objectAt } from "../base/json.ts";
import type { SourceId } from "../source/id.ts";
import {
  type Codec,
  COUNT,
  fields,
  FLAG,
  listOf,
  matching,
  optional,
  required,
  SOURCE_ID,
  TOKEN,
  Unreadable,
} from "./codec.ts";

/** With more sources the record stays in memory, as it would take too much of the space for annotations. */
export const MAX_STORED_SOURCES = 200;

/** The limit on each list of revisions. Past it, reroll counts the revisions as unknown. */
export const MAX_REVISIONS = 16;

export const SOURCE_IDS = listOf(SOURCE_ID, MAX_STORED_SOURCES);
export const REVISIONS = optional(listOf(TOKEN, MAX_REVISIONS));

/**
 * What a workload's pods last got of one source, as the record stores it. In the JSON, `digest` is `d`, `version` is
 * `rv`, `part` is the list `keys`, and `seen` is a list too.
 */
export interface StoredEntry {
  /** The digest of the data that the pods got. Undefined if the source has never existed. */
  readonly digest?: string | undefined;
  /** A resourceVersion at which the source was as this entry says. A change at a later one makes the entry stale. */
  readonly version: Version;
  /**
   * Set if only some keys count: the `Selection.tag` that identifies which, and the digest of those keys. If the user
   * changes that choice of keys, reroll compares the whole `digest` instead.
   */
  readonly part?: { readonly tag: string; readonly digest: string } | undefined;
  /** The source does not exist. The digests are kept, to be compared if it is re-created. */
  readonly absent?: boolean | undefined;
  /** The source was immutable, so a kubelet may keep this data even after the source has been replaced. */
  readonly immutable?: boolean | undefined;
  /** The workload needs a roll even if the digests match again, since pods may have started on the data in between. */
  readonly stale?: boolean | undefined;
  /**
   * The resourceVersion of the change that made the entry stale. A new leader waits until its feed has reached it.
   * Otherwise it would roll now, and again when that change arrived.
   */
  readonly staleAt?: Version | undefined;
  /**
   * The resourceVersion at which the workload began to follow the source, if the source's feed had not reached it at
   * adoption. The pods have every change up to there, including those that reroll receives later.
   */
  readonly from?: Version | undefined;
  /**
   * For a stale entry: the second, by the API server's clock, by which reroll had seen the latest change. A pod that
   * was created later has the change. This holds for as long as the source stays at `version`. `changeAt` is the
   * version of that change, if the source has since changed only in keys that do not count.
   */
  readonly seen?: { readonly version: Version; readonly second: number; readonly changeAt?: Version } | undefined;
  readonly halt?: Halt | undefined;
  readonly unproved?: Unproved | undefined;
  readonly absence?: Absence | undefined;
  /**
   * The entry is stale although the data is the same. It is stored as current, because a stored `stale` means a change
   * of data. A restarted reroll finds the other reason again, if that lasts.
   */
  readonly hasSameData?: boolean | undefined;
}

/**
 * A time in which the source did not exist, and whose end was no reason to roll. A pod that started in it lacks the
 * source. Both ends are seconds by the API server's clock.
 */
export interface Absence {
  /** Undefined if reroll knows of no time at which the source existed before. */
  readonly since?: number | undefined;
  /** Undefined while the source is still absent. */
  readonly until?: number | undefined;
  /** The workload had pods that lack the source, even if reroll may not list them. */
  readonly hadPods?: boolean | undefined;
  /** The revisions that had pods when the absence ended. Undefined until reroll knows them all. */
  readonly revisions?: readonly string[] | undefined;
}

/**
 * Another workload's rollout failed on the data that this stale entry waits for. Each waiting workload stores the halt
 * itself, so the halt outlasts the failed workload.
 */
export interface Halt {
  /** The digest, at that time, of the keys that count for the waiting workload. A change of another key mends nothing. */
  readonly digest: string;
  /** The kind and name of the workload that failed, and its uid. */
  readonly workload: string;
  readonly uid: string;
  /** Set if that workload is in another namespace, of an earlier stage. */
  readonly namespace?: string | undefined;
  /** For such a workload, the resourceVersion of the data that it failed on, unless this source has changed since. */
  readonly version?: Version | undefined;
  /** reroll has yet to check the pods of that workload. Such a halt is neither stored nor reported. */
  readonly isUnverified?: boolean;
}

/** An earlier stage's namespace had the change that this stale entry waits for, and had not proved it. */
export interface Unproved {
  readonly namespace: string;
  /** That namespace's source at the time: its resourceVersion, and a digest that is salted with its uid. */
  readonly theirVersion: Version;
  readonly theirDigest: string;
  /** The same for this source, whose digest is that of the keys that count. */
  readonly version: Version;
  readonly digest: string;
}

/** The highest resourceVersion of the source that the replica which wrote the entry is known to have seen. */
export function highestVersion({ version, staleAt = version }: StoredEntry): Version {
  return newest(version, staleAt);
}

const VERSION = matching(/^(0|[1-9]\d{0,38})$/);
const KIND_AND_NAME = matching(/^[-\w.]{1,63} [-\w.:]{1,253}$/);
const ABSENCE = optional(
  fields<Absence>({ since: optional(COUNT), until: optional(COUNT), hadPods: FLAG, revisions: REVISIONS }),
);
const UNPROVED = optional(
  fields<Unproved>({ namespace: TOKEN, theirVersion: VERSION, theirDigest: TOKEN, version: VERSION, digest: TOKEN }),
);

function writeEntry(given: StoredEntry): object {
  const entry = given.hasSameData ? { ...given, stale: false, staleAt: undefined, seen: undefined } : given;
  return {
    d: entry.digest,
    rv: entry.version,
    keys: entry.part && [entry.part.tag, entry.part.digest],
    absent: entry.absent || undefined,
    immutable: entry.immutable || undefined,
    stale: entry.stale || undefined,
    staleAt: entry.staleAt,
    from: entry.from,
    seen: entry.seen && [entry.seen.version, entry.seen.second, ...entry.seen.changeAt ? [entry.seen.changeAt] : []],
    halt: entry.halt && !entry.halt.isUnverified
      ? {
        d: entry.halt.digest,
        workload: entry.halt.workload,
        uid: entry.halt.uid,
        namespace: entry.halt.namespace,
        rv: entry.halt.version,
      }
      : undefined,
    unproved: UNPROVED.write(entry.unproved),
    absence: ABSENCE.write(entry.absence),
  };
}

/** Most entries have only the first five fields. Leaving the others out saves memory. */
function readEntry(json: unknown): StoredEntry {
  const { d, rv, keys, absent, stale, immutable, staleAt, from, seen, halt, unproved, absence } = required(
    objectAt(json),
  );
  return {
    digest: d === undefined ? undefined : TOKEN.read(d),
    version: VERSION.read(rv),
    part: keys === undefined ? undefined : { tag: TOKEN.read(listAt(keys)[0]), digest: TOKEN.read(listAt(keys)[1]) },
    absent: FLAG.read(absent),
    stale: FLAG.read(stale),
    ...immutable !== undefined && { immutable: FLAG.read(immutable) },
    ...staleAt !== undefined && { staleAt: VERSION.read(staleAt) },
    ...from !== undefined && { from: VERSION.read(from) },
    ...seen !== undefined && { seen: readSeen(seen) },
    ...halt !== undefined && { halt: readHalt(halt) },
    ...unproved !== undefined && { unproved: UNPROVED.read(unproved) },
    ...absence !== undefined && { absence: ABSENCE.read(absence) },
  };
}

function readSeen(json: unknown): StoredEntry["seen"] {
  const [version, second, changeAt] = listAt(json);
  return {
    version: VERSION.read(version),
    second: COUNT.read(second),
    ...changeAt !== undefined && { changeAt: VERSION.read(changeAt) },
  };
}

function readHalt(json: unknown): Halt {
  return {
    digest: TOKEN.read(dig(json, "d")),
    workload: KIND_AND_NAME.read(dig(json, "workload")),
    uid: TOKEN.read(dig(json, "uid")),
    ...dig(json, "namespace") !== undefined && { namespace: TOKEN.read(dig(json, "namespace")) },
    ...dig(json, "rv") !== undefined && { version: VERSION.read(dig(json, "rv")) },
  };
}

export const ENTRIES: Codec<ReadonlyMap<SourceId, StoredEntry>> = {
  read(json) {
    const entries = Object.entries(required(objectAt(json)));
    if (entries.length > MAX_STORED_SOURCES) throw new Unreadable();
    return new Map(entries.map(([id, entry]) => [SOURCE_ID.read(id), readEntry(entry)]));
  },
  write(sources) {
    const json: JsonObject = {};
    for (const id of [...sources.keys()].sort().slice(0, MAX_STORED_SOURCES)) json[id] = writeEntry(sources.get(id)!);
    return json;
  },
};
