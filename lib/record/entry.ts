/**
 * One source of one workload: what the pods last got, held against what the source holds now.
 * Nothing here looks at an event. The answer is the same however late, often or out of order it is asked for.
 */

import { isNewer, newest, oldest, type Version } from "../api/resource_version.ts";
import { digestOf } from "../hash/digest.ts";
import { keepKeys } from "../hash/keys.ts";
import type { Follow } from "../match/follow.ts";
import type { Settings } from "../options/settings.ts";
import { lastChange, later } from "../source/history.ts";
import { type CachedSource, type Cause, type ChangePoint, publishable, type Source } from "../source/source.ts";
import { highestVersion, type StoredEntry } from "./format.ts";

/** The roll that a stale entry owes. */
export interface PendingChange {
  readonly what: Cause["what"];
  readonly since: number;
  /** Names the data that is owed: the same after a restart, and another after each change that counts. */
  readonly data: string;
  /** The last change that counts, which a rollout must come after to settle the debt. */
  readonly last: ChangePoint;
  /** That change was seen as it happened, rather than found at start. */
  readonly live: boolean;
  /** The source is gone, and its going is no reason to roll. */
  readonly awaitsReturn: boolean;
  /** Pods cannot start without the source. */
  readonly required: boolean;
}

/** An entry, with what only memory holds. */
export interface SourceEntry extends StoredEntry {
  /** The unsalted digests, which still agree after a Secret is created again under another uid. */
  readonly plain?: Plain | undefined;
  /** Adopted here and never read from a record, so a standby lets the leader's entry replace it. */
  readonly provisional?: boolean | undefined;
  /** It disagrees with our cache, and has a version, or a `from`, that our feed has not reached. */
  readonly ahead?: boolean | undefined;
  /** A read has shown that the source's collection has reached `from`, although our feed has not. */
  readonly fromIsReached?: boolean | undefined;
  readonly pending?: PendingChange | undefined;
}

interface Plain {
  readonly whole: string;
  readonly part: string | undefined;
}

/** Everything that an entry is judged by. */
export interface EntryContext {
  readonly cached: CachedSource;
  readonly follow: Follow;
  readonly workloadVersion: Version;
  readonly settings: Pick<Settings, "reloadOnCreate" | "reloadOnDelete">;
  readonly now: number;
}

const EVERY_KEY = () => true;

const presentSource = ({ source }: CachedSource): Source | undefined => source?.deleted ? undefined : source;

function plainDigests(source: Source, { selection }: Follow): Plain {
  return { whole: source.digest, part: selection && digestOf(keepKeys(source.keys, selection.counts)) };
}

function dataOf(source: Source, follow: Follow): Pick<SourceEntry, "digest" | "part" | "plain"> {
  const plain = plainDigests(source, follow);
  const part = follow.selection && plain.part
    ? { tag: follow.selection.tag, digest: publishable(source, plain.part) }
    : undefined;
  return { digest: publishable(source, plain.whole), part, plain };
}

/** The entry of pods that start now. An absent source keeps its digest, to be compared when it returns. */
export function upToDate(
  entry: SourceEntry | undefined,
  { cached, follow }: Pick<EntryContext, "cached" | "follow">,
): SourceEntry {
  const source = presentSource(cached);
  if (source) return { ...dataOf(source, follow), version: source.dataVersion };
  const version = cached.source?.dataVersion ?? (entry?.absent ? entry.version : cached.feedVersion);
  return { digest: entry?.digest, part: entry?.part, plain: entry?.plain, absent: true, version };
}

function holdsSameData(entry: SourceEntry, current: SourceEntry): boolean {
  const sameKeys = entry.part !== undefined && entry.part.tag === current.part?.tag;
  if (entry.plain && current.plain) {
    return sameKeys ? entry.plain.part === current.plain.part : entry.plain.whole === current.plain.whole;
  }
  return sameKeys ? entry.part?.digest === current.part?.digest : entry.digest === current.digest;
}

/** The moments of a source's history that are a reason to roll this workload. */
function reasonsToRoll({ cached: { source }, follow, settings }: EntryContext) {
  const counts = follow.selection?.counts ?? EVERY_KEY;
  // An optional source without one key that the pods read looks the same to them, there or not.
  const noticed = follow.optional && !(source && follow.selection && keepKeys(source.keys, counts) === "");
  const onCreate = !source?.mounts && (settings.reloadOnCreate || noticed);
  const onDelete = !source?.mounts && (settings.reloadOnDelete || noticed);
  return {
    onCreate,
    onDelete,
    changed: lastChange(source?.history, counts),
    created: onCreate ? source?.history?.appeared : undefined,
    deleted: onDelete ? source?.history?.vanished : undefined,
  };
}

type Reasons = ReturnType<typeof reasonsToRoll>;

/** Pods that mount a class hold different versions for minutes. Only a rotation makes the difference a change. */
function whatRotated(
  entry: SourceEntry,
  current: SourceEntry,
  { mounts }: Source,
  sawChange: boolean,
): PendingChange["what"] | undefined {
  if (entry.digest === undefined || entry.digest === current.digest) return undefined;
  const start = mounts?.atStart;
  const rotatedUnseen = start !== undefined && isNewer(start.version, entry.version) && !start.held.has(entry.digest);
  return sawChange || rotatedUnseen ? "changed" : undefined;
}

function whatHappened(
  entry: SourceEntry,
  current: SourceEntry,
  source: Source | undefined,
  reasons: Reasons,
): PendingChange["what"] | undefined {
  const since = (point: ChangePoint | undefined) => point !== undefined && isNewer(point.earliest, entry.version);
  if (source?.mounts) return whatRotated(entry, current, source, since(reasons.changed));
  if (current.absent) {
    if (entry.absent) return undefined;
    return reasons.onDelete ? "deleted" : since(reasons.changed) ? "changed" : undefined;
  }
  if (entry.digest === undefined) {
    // What it appears with is adopted. Only what changes after that is news.
    const changedSinceAppearing = (reasons.changed?.sequence ?? 0) > (source?.history?.appeared?.sequence ?? 0);
    return reasons.onCreate ? "created" : since(reasons.changed) && changedSinceAppearing ? "changed" : undefined;
  }
  if (since(reasons.changed) || !holdsSameData(entry, current)) return "changed";
  if ((entry.absent && reasons.onCreate) || since(reasons.created)) return "created";
  return since(reasons.deleted) ? "deleted" : undefined;
}

function markStale(
  entry: SourceEntry,
  what: PendingChange["what"],
  reasons: Reasons,
  context: EntryContext,
): SourceEntry {
  const { cached, now } = context;
  const { digest = "", part, absent } = upToDate(entry, context);
  const { source } = cached;
  const present = presentSource(cached) !== undefined;
  // A return ends the wait for it, so nothing before it can have delivered the data.
  const returned = present ? source?.history?.appeared : undefined;
  const seen = [reasons.changed, reasons.created, reasons.deleted, returned].reduce(later);
  const version = source?.dataVersion ?? cached.feedVersion;
  const found = {
    earliest: version,
    latest: version,
    sequence: source?.dataSequence ?? cached.feedSequence,
    at: now,
  };
  const pending: PendingChange = {
    what,
    since: entry.pending?.since ?? now,
    data: absent ? "absent" : part?.digest ?? digest,
    last: seen ?? entry.pending?.last ?? found,
    live: seen !== undefined,
    awaitsReturn: !present && !reasons.onDelete,
    required: context.follow.required,
  };
  return { ...entry, stale: true, staleAt: entry.staleAt ?? pending.last.latest, ahead: false, pending };
}

/** Adoption took what a lagging feed showed, and the source had come to this state before the workload followed it. */
function predates(from: Version, { cached: { source }, workloadVersion }: EntryContext): boolean {
  // A version that the workload itself has not reached is from another history of the cluster.
  if (!source || source.mounts || isNewer(from, workloadVersion)) return false;
  return !isNewer(source.dataVersion, from);
}

/** The entry as it stands now: in debt, or moved on to data that makes no difference to the pods. */
export function assess(entry: SourceEntry, context: EntryContext): SourceEntry {
  const { source, feedVersion } = context.cached;
  const current = upToDate(entry, context);
  if (isNewer(highestVersion(entry), feedVersion)) {
    const agrees = !entry.stale && entry.digest === current.digest && !entry.absent === !current.absent;
    return { ...entry, ahead: !agrees, pending: undefined };
  }
  const reasons = reasonsToRoll(context);
  const what = whatHappened(entry, current, source, reasons);
  const { from, provisional } = entry;
  if (what && !entry.stale && from && predates(from, context)) {
    // Workloads from another store have versions of their own, which would excuse every change until ours caught up.
    const isComparable = entry.fromIsReached || !isNewer(from, feedVersion);
    if (!isComparable) return { ...entry, ahead: true, pending: undefined };
    return { ...upToDate(undefined, context), from, provisional };
  }
  if (what || entry.stale) return markStale(entry, what ?? entry.pending?.what ?? "changed", reasons, context);

  const stillMounted = entry.digest !== undefined && source?.mounts?.held.has(entry.digest);
  if (stillMounted) return { ...entry, ahead: false };
  // At start, a source's version may only reflect its labels. Taking it would rewrite a record for nothing.
  const unchanged = entry.digest === current.digest && !entry.absent === !current.absent;
  const version = unchanged ? entry.version : newest(entry.version, current.version);
  return { ...current, version, from, provisional };
}

/** The first entry for a source that the workload has followed since `baseline`. Only a change seen after that rolls. */
export function adopt(baseline: Version, context: EntryContext): SourceEntry {
  const after = (point: ChangePoint | undefined) => point !== undefined && isNewer(point.latest, baseline);
  const { source, feedVersion } = context.cached;
  const { appeared, vanished } = source?.history ?? {};
  const version = oldest(baseline, feedVersion);
  const wasAbsent = after(appeared) && !(after(vanished) && !source?.deleted);
  if (wasAbsent) return assess({ version, absent: true, provisional: true }, context);

  const reasons = reasonsToRoll(context);
  const missed = (["changed", "created", "deleted"] as const).find((what) => after(reasons[what]));
  if (source && missed) {
    return markStale({ ...dataOf(source, context.follow), version, provisional: true }, missed, reasons, context);
  }
  // One that was deleted after the baseline had been there for the pods.
  const got = source && after(vanished) ? { ...dataOf(source, context.follow), version } : undefined;
  const mayBeOvertaken = isNewer(baseline, feedVersion) && !isNewer(baseline, context.workloadVersion);
  return { ...upToDate(got, context), from: mayBeOvertaken ? baseline : undefined, provisional: true };
}

/** The start of a marker: it tells any replica that the template was rolled for exactly this state of the source. */
export function stampOf(id: string, { digest, absent, version }: StoredEntry): string {
  return digestOf(id, absent ? "absent" : digest ?? "", version);
}
