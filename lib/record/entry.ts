/**
 * An entry says which data of one source a workload's pods last got. This file compares it with the cached source. It
 * compares states and never looks at a watch event, so a late, repeated or reordered call gives the same answer.
 */

import { isNewer, newest, oldest, type Version } from "../api/resource_version.ts";
import { interner } from "../base/memory.ts";
import { digestOf } from "../hash/digest.ts";
import { keepKeys } from "../hash/keys.ts";
import type { Follow } from "../match/follow.ts";
import type { Settings } from "../options/settings.ts";
import { rotatedBeforeStart } from "../source/csi.ts";
import { lastChange, later } from "../source/history.ts";
import { type CachedSource, type Cause, type ChangePoint, publishable, type Source } from "../source/source.ts";
import { isChange } from "../source/wording.ts";
import { highestVersion, type StoredEntry } from "./stored_entry.ts";

/** A change of one source that the workload's pods do not have yet, and that a roll must deliver. */
export interface PendingChange {
  readonly what: Cause["what"];
  /** When this process first found the entry stale, in Unix milliseconds. */
  readonly since: number;
  /** Identifies the data to deliver: a digest, or "absent". It survives a restart of reroll unchanged. */
  readonly data: string;
  /** The latest change that is a reason to roll. Another writer's rollout delivers it only by coming after it. */
  readonly last: ChangePoint;
  /** True if this process saw the source change. False if it only found that the record and the source differ. */
  readonly live: boolean;
  /** True if the source is deleted and its deletion is no reason to roll. The roll waits for it to be re-created. */
  readonly awaitsReturn: boolean;
  /** Pods cannot start without the source. */
  readonly required: boolean;
  /** The source took the place of an immutable one, so even a new pod may get the old data from its kubelet. */
  readonly replacesImmutable: boolean;
  /** Set if new pods get the change only with other pins. */
  readonly pin?: PinChange;
  /** Why this very data was rolled back, if it was. */
  readonly rolledBack?: string | undefined;
}

export interface PinChange {
  /** The new pin, or undefined to remove the old one. */
  readonly copy: string | undefined;
  /** `dataOf` a copy of the source as it is now. Undefined if the source is gone, and pods cannot start without it. */
  readonly data: string | undefined;
  /** Why no pod can start on the old pin. No gate then holds the change back. */
  readonly neededBecause?: string | undefined;
}

/** Whether a pod that starts now gets the change, so that any rollout delivers it. */
export const reachesNewPods = ({ awaitsReturn, pin }: PendingChange): boolean => !awaitsReturn && !pin;

/** What a workload's pods last got of one source: the stored entry, plus fields that exist only in memory. */
export interface SourceEntry extends StoredEntry {
  /** The unsalted digests. Unlike the stored ones, they still match after a Secret is re-created with a new uid. */
  readonly unsalted?: UnsaltedDigests | undefined;
  /** True if this replica made the entry by adoption. A standby replaces such an entry with the leader's stored one. */
  readonly provisional?: boolean | undefined;
  /**
   * True if the entry differs from the cached source, but has a resourceVersion (`version`, `staleAt` or `from`) that
   * the source's feed has not reached. The cache may just be behind, so the workload is not rolled yet.
   */
  readonly ahead?: boolean | undefined;
  /** True once a list request has shown that the API server has reached `from`, even though the feed has not. */
  readonly fromIsReached?: boolean | undefined;
  readonly pending?: PendingChange | undefined;
}

/** The digests of all of a source's keys (`whole`), and of the keys that count if only some do (`part`). */
interface UnsaltedDigests {
  readonly whole: string;
  readonly part: string | undefined;
}

/** Everything that an entry is compared with: the cached source, how the workload follows it, and the settings. */
export interface EntryContext {
  readonly cached: CachedSource;
  readonly follow: Follow;
  readonly workloadVersion: Version;
  /** When reroll last rolled the workload, in Unix milliseconds. */
  readonly rolledAt?: number | undefined;
  readonly settings: Pick<Settings, "reloadOnCreate" | "reloadOnDelete">;
  readonly now: number;
  readonly serverSecond: number;
}

const EVERY_KEY = () => true;

const presentSource = ({ source }: CachedSource): Source | undefined => source?.deleted ? undefined : source;

/** A ConfigMap's digests are not salted, so its entry needs no second copy of them. */
function entryFor(source: Source, { selection }: Follow, version: Version): SourceEntry {
  const selected = selection && keepKeys(source.keys, selection.counts);
  const ofSelected = selected === undefined ? undefined : selected === source.keys ? source.digest : digestOf(selected);
  const digest = publishable(source, source.digest);
  const part = selection && ofSelected
    ? { tag: selection.tag, digest: ofSelected === source.digest ? digest : publishable(source, ofSelected) }
    : undefined;
  const unsalted = digest === source.digest ? undefined : { whole: source.digest, part: ofSelected };
  return { digest, part, unsalted, immutable: source.immutable, version };
}

/**
 * The entry for pods that start now. For an absent source it keeps the old digests, so that the data can be compared if
 * the source is re-created.
 */
export function upToDate(
  entry: SourceEntry | undefined,
  { cached, follow }: Pick<EntryContext, "cached" | "follow">,
): SourceEntry {
  const source = presentSource(cached);
  if (source) return entryFor(source, follow, source.dataVersion);
  const version = cached.source?.dataVersion ?? (entry?.absent ? entry.version : cached.feedVersion);
  const { digest, part, unsalted, immutable } = entry ?? {};
  return { digest, part, unsalted, immutable, absent: true, version };
}

/** The followers of one source mostly have equal entries. They share one object, to save memory. */
const internEntry = interner<SourceEntry>();

/** An entry with no pending change. Nearly all are of this kind, and an object literal is much smaller than a spread. */
function settled(
  { digest, part, unsalted, immutable, absent }: SourceEntry,
  version: Version,
  from: Version | undefined,
  provisional: boolean | undefined,
): SourceEntry {
  return { digest, part, unsalted, immutable, absent, version, from, provisional };
}

const confirmedEntries = new WeakMap<SourceEntry, SourceEntry>();

/** Returns a copy of the entry that is not `provisional`. All workloads that share the entry get the same copy. */
export function confirmed(entry: SourceEntry): SourceEntry {
  return confirmedEntries.getOrInsertComputed(entry, () => ({ ...entry, provisional: false }));
}

function hasSameData(entry: SourceEntry, current: SourceEntry): boolean {
  const sameKeys = entry.part !== undefined && entry.part.tag === current.part?.tag;
  if (entry.unsalted && current.unsalted) {
    return sameKeys ? entry.unsalted.part === current.unsalted.part : entry.unsalted.whole === current.unsalted.whole;
  }
  return sameKeys ? entry.part?.digest === current.part?.digest : entry.digest === current.digest;
}

type RollReasons = ReturnType<typeof reasonsToRoll>;

/** The source's latest change, creation and deletion, each only if it is a reason to roll this workload. */
function reasonsToRoll({ cached: { source }, follow, settings }: EntryContext) {
  const counts = follow.selection?.counts ?? EVERY_KEY;
  // Pods notice when an optional source is created or deleted, unless it has none of the keys that they read.
  const podsNotice = follow.optional && !(source && follow.selection && keepKeys(source.keys, counts) === "");
  const onCreate = !source?.mounts && (settings.reloadOnCreate || podsNotice);
  const onDelete = !source?.mounts && (settings.reloadOnDelete || podsNotice);
  return {
    onCreate,
    onDelete,
    changed: lastChange(source?.history, counts),
    created: onCreate ? source?.history?.lastCreated : undefined,
    deleted: onDelete ? source?.history?.lastDeleted : undefined,
  };
}

/**
 * Whether a SecretProviderClass has changed since the entry was made. Its pods can report different versions for
 * minutes, so a different digest is not enough. This process must have seen a rotation, or its first list must show one.
 */
function whatRotated(
  entry: SourceEntry,
  current: SourceEntry,
  { cached: { source }, follow, rolledAt }: EntryContext,
  sawChange: boolean,
): PendingChange["what"] | undefined {
  const { digest, version } = entry;
  if (!source?.mounts || digest === undefined || digest === current.digest) return undefined;
  const follower = { digest, version, mountsClass: follow.required, rolledAt };
  return sawChange || rotatedBeforeStart(source.mounts, follower) ? "changed" : undefined;
}

/** What has happened to the source since the entry was made. Undefined if nothing that is a reason to roll. */
function whatHappened(
  entry: SourceEntry,
  current: SourceEntry,
  context: EntryContext,
  reasons: RollReasons,
): PendingChange["what"] | undefined {
  const { source } = context.cached;
  const since = (point: ChangePoint | undefined) => point !== undefined && isNewer(point.earliest, entry.version);
  if (source?.mounts) return whatRotated(entry, current, context, since(reasons.changed));
  if (current.absent) {
    if (entry.absent) return undefined;
    return reasons.onDelete ? "deleted" : since(reasons.changed) ? "changed" : undefined;
  }
  if (entry.digest === undefined) {
    // The source had never existed. Its first data is adopted, unless creation is a reason to roll.
    const changedSinceAppearing = (reasons.changed?.sequence ?? 0) > (source?.history?.lastCreated?.sequence ?? 0);
    return reasons.onCreate ? "created" : since(reasons.changed) && changedSinceAppearing ? "changed" : undefined;
  }
  if (since(reasons.changed) || !hasSameData(entry, current)) return "changed";
  if ((entry.absent && reasons.onCreate) || since(reasons.created)) return "created";
  return since(reasons.deleted) ? "deleted" : undefined;
}

function markStale(
  entry: SourceEntry,
  what: PendingChange["what"],
  reasons: RollReasons,
  context: EntryContext,
): SourceEntry {
  const { cached, now } = context;
  const { digest = "", part, absent } = upToDate(entry, context);
  const { source } = cached;
  const present = presentSource(cached) !== undefined;
  // A rollout while the source was absent delivered nothing, so its re-creation counts as the latest change.
  const returned = present ? source?.history?.lastCreated : undefined;
  const seen = [reasons.changed, reasons.created, reasons.deleted, returned].reduce(later);
  const version = source?.dataVersion ?? cached.feedVersion;
  const foundAt = entry.seen?.version === version ? entry.seen.changeAt ?? version : version;
  const found = {
    earliest: foundAt,
    latest: foundAt,
    sequence: source?.dataSequence ?? cached.feedSequence,
    at: now,
  };
  const data = absent ? "absent" : part?.digest ?? digest;
  // The time that rejected data has waited must not use up the debounce of the data that mends it.
  const isMended = (entry.halt || entry.pending?.rolledBack) && entry.pending?.data !== data;
  const pending: PendingChange = {
    what,
    since: isMended ? now : entry.pending?.since ?? now,
    data,
    last: seen ?? entry.pending?.last ?? found,
    live: seen !== undefined,
    awaitsReturn: !present && !reasons.onDelete,
    required: context.follow.required,
    replacesImmutable: replacesImmutable(entry, source, seen !== undefined),
  };
  const isSameChange = entry.pending ? entry.pending.last === pending.last : entry.seen?.version === version;
  const second = isSameChange && entry.seen ? entry.seen.second : context.serverSecond;
  const { latest } = pending.last;
  // An absent source has only the feed's version. Following that would rewrite the record at every bookmark.
  const seenVersion = !source && isSameChange && entry.seen ? entry.seen.version : version;
  return {
    ...entry,
    stale: true,
    hasSameData: !isChange(pending),
    staleAt: entry.staleAt ?? latest,
    seen: { version: seenVersion, second, ...source && isNewer(seenVersion, latest) && { changeAt: latest } },
    ahead: false,
    pending,
  };
}

/** Makes the entry stale for this reason, or current if there is none, whatever the source's history says. */
export function overrule(
  entry: SourceEntry,
  what: PendingChange["what"] | undefined,
  context: EntryContext,
): SourceEntry {
  if (what) return markStale(entry, what, reasonsToRoll(context), context);
  return entry.stale ? upToDate(entry, context) : entry;
}

function replacesImmutable(entry: SourceEntry, source: Source | undefined, sawChange: boolean): boolean {
  if (!sawChange) return entry.immutable === true;
  const replaced = source?.history?.lastReplacedImmutable;
  return replaced !== undefined && isNewer(replaced.latest, entry.version);
}

/**
 * True if the source already had its current data at `from`, when the workload began to follow it. The pods then have
 * that data, and the entry differs only because it was adopted from a cache that was behind.
 */
function hadDataAt(from: Version, { cached: { source }, workloadVersion }: EntryContext): boolean {
  // A `from` above the workload's own resourceVersion is from another history, as before a restore of etcd.
  if (!source || source.mounts || isNewer(from, workloadVersion)) return false;
  return !isNewer(source.dataVersion, from);
}

/**
 * Compares an entry with the cached source and returns the updated entry. That is stale if the pods need a roll,
 * `ahead` if the cache is too far behind to tell, and otherwise describes the source's current data.
 */
export function assess(entry: SourceEntry, context: EntryContext): SourceEntry {
  const { source, feedVersion } = context.cached;
  const current = upToDate(entry, context);
  if (isNewer(highestVersion(entry), feedVersion)) {
    const agrees = !entry.stale && entry.digest === current.digest && !entry.absent === !current.absent;
    return { ...entry, ahead: !agrees, pending: undefined };
  }
  const reasons = reasonsToRoll(context);
  const what = whatHappened(entry, current, context, reasons);
  const { from, provisional } = entry;
  if (what && !entry.stale && from && hadDataAt(from, context)) {
    // Workloads may be stored in another etcd, whose resourceVersions are unrelated to the source's. Trusting a `from`
    // that the source's etcd has not reached would hide every change until it got there.
    const isComparable = entry.fromIsReached || !isNewer(from, feedVersion);
    if (!isComparable) return { ...entry, ahead: true, pending: undefined };
    return { ...upToDate(undefined, context), from, provisional };
  }
  if (what || entry.stale) return markStale(entry, what ?? entry.pending?.what ?? "changed", reasons, context);

  const stillMounted = entry.digest !== undefined && source?.mounts?.digests.has(entry.digest);
  if (stillMounted) return { ...entry, ahead: false };
  // After the first list, `dataVersion` may come from a mere edit of labels. Keep the entry's version while the data is
  // the same, so that the record is not rewritten for nothing.
  const unchanged = entry.digest === current.digest && !entry.absent === !current.absent;
  const version = unchanged ? entry.version : newest(entry.version, current.version);
  const fresh = settled(current, version, from, provisional);
  // Workloads share equal entries to save memory. `internEntry` remembers only recent entries and could give this
  // workload a copy of its own, so return the existing object if nothing has changed.
  return JSON.stringify(fresh) === JSON.stringify(entry) ? entry : internEntry(fresh);
}

/**
 * Makes the first entry for a source that the workload has followed since resourceVersion `baseline`. The entry is
 * stale only if this process saw the source change after that.
 */
export function adopt(baseline: Version, context: EntryContext): SourceEntry {
  const after = (point: ChangePoint | undefined) => point !== undefined && isNewer(point.latest, baseline);
  const { source, feedVersion } = context.cached;
  const { lastCreated, lastDeleted } = source?.history ?? {};
  const version = oldest(baseline, feedVersion);
  const wasAbsent = after(lastCreated) && !(after(lastDeleted) && !source?.deleted);
  const reasons = reasonsToRoll(context);
  // If the source has come and gone since the baseline, pods may have started while it existed.
  const isDeletionDue = source?.deleted && after(reasons.deleted);
  if (wasAbsent && !isDeletionDue) return assess({ version, absent: true, provisional: true }, context);

  const missed = isDeletionDue
    ? "deleted"
    : (["changed", "created", "deleted"] as const).find((what) => after(reasons[what]));
  if (source && missed) {
    return markStale({ ...entryFor(source, context.follow, version), provisional: true }, missed, reasons, context);
  }
  // If the source was deleted after the baseline, the pods started with its last data, so keep that digest.
  const lastData = source && after(lastDeleted) ? entryFor(source, context.follow, version) : undefined;
  const feedIsBehind = isNewer(baseline, feedVersion) && !isNewer(baseline, context.workloadVersion);
  const current = upToDate(lastData, context);
  return internEntry(settled(current, current.version, feedIsBehind ? baseline : undefined, true));
}

/**
 * The first 16 digits of a marker's hash. They show any replica that the pod template was rolled for exactly this state
 * of the source.
 */
export function markerPrefixOf(id: string, { digest, absent, version }: StoredEntry): string {
  return digestOf(id, absent ? "absent" : digest ?? "", version);
}
