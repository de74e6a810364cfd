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
import { type Cause, type Moment, publishable, type Sight, type Source } from "../source/source.ts";
import { type Entry, horizonOf } from "./format.ts";

/** The roll that a stale entry owes. */
export interface Debt {
  readonly what: Cause["what"];
  readonly since: number;
  /** Names the data that is owed: the same after a restart, and another after each change that counts. */
  readonly data: string;
  /** The last change that counts, which a rollout must come after to settle the debt. */
  readonly last: Moment;
  /** That change was seen as it happened, rather than found at start. */
  readonly live: boolean;
  /** The source is gone, and its going is no reason to roll. */
  readonly awaitsReturn: boolean;
  /** Pods cannot start without the source. */
  readonly required: boolean;
}

/** An entry, with what only memory holds. */
export interface Known extends Entry {
  /** The unsalted digests, which still agree after a Secret is created again under another uid. */
  readonly plain?: Plain | undefined;
  /** Adopted here and never read from a record, so a standby lets the leader's entry replace it. */
  readonly provisional?: boolean | undefined;
  /** It disagrees with our cache, and has a version, or a `from`, that our feed has not reached. */
  readonly ahead?: boolean | undefined;
  /** A read has shown that the source's collection has reached `from`, although our feed has not. */
  readonly fromIsReached?: boolean | undefined;
  readonly debt?: Debt | undefined;
}

interface Plain {
  readonly whole: string;
  readonly part: string | undefined;
}

/** Everything that an entry is judged by. */
export interface Standing {
  readonly sight: Sight;
  readonly follow: Follow;
  readonly workloadVersion: Version;
  readonly settings: Pick<Settings, "reloadOnCreate" | "reloadOnDelete">;
  readonly now: number;
}

const EVERY_KEY = () => true;

const presentSource = ({ source }: Sight): Source | undefined => source?.deleted ? undefined : source;

function plainDigests(source: Source, { selection }: Follow): Plain {
  return { whole: source.digest, part: selection && digestOf(keepKeys(source.keys, selection.counts)) };
}

function dataOf(source: Source, follow: Follow): Pick<Known, "digest" | "part" | "plain"> {
  const plain = plainDigests(source, follow);
  const part = follow.selection && plain.part
    ? { tag: follow.selection.tag, digest: publishable(source, plain.part) }
    : undefined;
  return { digest: publishable(source, plain.whole), part, plain };
}

/** The entry of pods that start now. An absent source keeps its digest, to be compared when it returns. */
export function upToDate(known: Known | undefined, { sight, follow }: Pick<Standing, "sight" | "follow">): Known {
  const source = presentSource(sight);
  if (source) return { ...dataOf(source, follow), version: source.dataVersion };
  const version = sight.source?.dataVersion ?? (known?.absent ? known.version : sight.feedVersion);
  return { digest: known?.digest, part: known?.part, plain: known?.plain, absent: true, version };
}

function holdsSameData(known: Known, current: Known): boolean {
  const sameKeys = known.part !== undefined && known.part.tag === current.part?.tag;
  if (known.plain && current.plain) {
    return sameKeys ? known.plain.part === current.plain.part : known.plain.whole === current.plain.whole;
  }
  return sameKeys ? known.part?.digest === current.part?.digest : known.digest === current.digest;
}

/** The moments of a source's history that are a reason to roll this workload. */
function reasonsToRoll({ sight: { source }, follow, settings }: Standing) {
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
function whatRotated(known: Known, current: Known, { mounts }: Source, sawChange: boolean): Debt["what"] | undefined {
  if (known.digest === undefined || known.digest === current.digest) return undefined;
  const start = mounts?.atStart;
  const rotatedUnseen = start !== undefined && isNewer(start.version, known.version) && !start.held.has(known.digest);
  return sawChange || rotatedUnseen ? "changed" : undefined;
}

function whatHappened(
  known: Known,
  current: Known,
  source: Source | undefined,
  reasons: Reasons,
): Debt["what"] | undefined {
  const since = (moment: Moment | undefined) => moment !== undefined && isNewer(moment.earliest, known.version);
  if (source?.mounts) return whatRotated(known, current, source, since(reasons.changed));
  if (current.absent) {
    if (known.absent) return undefined;
    return reasons.onDelete ? "deleted" : since(reasons.changed) ? "changed" : undefined;
  }
  if (known.digest === undefined) {
    // What it appears with is adopted. Only what changes after that is news.
    const changedSinceAppearing = (reasons.changed?.tick ?? 0) > (source?.history?.appeared?.tick ?? 0);
    return reasons.onCreate ? "created" : since(reasons.changed) && changedSinceAppearing ? "changed" : undefined;
  }
  if (since(reasons.changed) || !holdsSameData(known, current)) return "changed";
  if ((known.absent && reasons.onCreate) || since(reasons.created)) return "created";
  return since(reasons.deleted) ? "deleted" : undefined;
}

function inDebt(known: Known, what: Debt["what"], reasons: Reasons, standing: Standing): Known {
  const { sight, now } = standing;
  const { digest = "", part, absent } = upToDate(known, standing);
  const { source } = sight;
  const present = presentSource(sight) !== undefined;
  // A return ends the wait for it, so nothing before it can have delivered the data.
  const returned = present ? source?.history?.appeared : undefined;
  const seen = [reasons.changed, reasons.created, reasons.deleted, returned].reduce(later);
  const version = source?.dataVersion ?? sight.feedVersion;
  const found = { earliest: version, latest: version, tick: source?.dataTick ?? sight.feedTick, at: now };
  const debt: Debt = {
    what,
    since: known.debt?.since ?? now,
    data: absent ? "absent" : part?.digest ?? digest,
    last: seen ?? known.debt?.last ?? found,
    live: seen !== undefined,
    awaitsReturn: !present && !reasons.onDelete,
    required: standing.follow.required,
  };
  return { ...known, stale: true, staleAt: known.staleAt ?? debt.last.latest, ahead: false, debt };
}

/** Adoption took what a lagging feed showed, and the source had come to this state before the workload followed it. */
function predates(from: Version, { sight: { source }, workloadVersion }: Standing): boolean {
  // A version that the workload itself has not reached is from another history of the cluster.
  if (!source || source.mounts || isNewer(from, workloadVersion)) return false;
  return !isNewer(source.dataVersion, from);
}

/** The entry as it stands now: in debt, or moved on to data that makes no difference to the pods. */
export function assess(known: Known, standing: Standing): Known {
  const { source, feedVersion } = standing.sight;
  const current = upToDate(known, standing);
  if (isNewer(horizonOf(known), feedVersion)) {
    const agrees = !known.stale && known.digest === current.digest && !known.absent === !current.absent;
    return { ...known, ahead: !agrees, debt: undefined };
  }
  const reasons = reasonsToRoll(standing);
  const what = whatHappened(known, current, source, reasons);
  const { from, provisional } = known;
  if (what && !known.stale && from && predates(from, standing)) {
    // Workloads from another store have versions of their own, which would excuse every change until ours caught up.
    const isComparable = known.fromIsReached || !isNewer(from, feedVersion);
    if (!isComparable) return { ...known, ahead: true, debt: undefined };
    return { ...upToDate(undefined, standing), from, provisional };
  }
  if (what || known.stale) return inDebt(known, what ?? known.debt?.what ?? "changed", reasons, standing);

  const stillMounted = known.digest !== undefined && source?.mounts?.held.has(known.digest);
  if (stillMounted) return { ...known, ahead: false };
  // At start, a source's version may only reflect its labels. Taking it would rewrite a record for nothing.
  const unchanged = known.digest === current.digest && !known.absent === !current.absent;
  const version = unchanged ? known.version : newest(known.version, current.version);
  return { ...current, version, from, provisional };
}

/** The first entry for a source that the workload has followed since `baseline`. Only a change seen after that rolls. */
export function adopt(baseline: Version, standing: Standing): Known {
  const after = (moment: Moment | undefined) => moment !== undefined && isNewer(moment.latest, baseline);
  const { source, feedVersion } = standing.sight;
  const { appeared, vanished } = source?.history ?? {};
  const version = oldest(baseline, feedVersion);
  const wasAbsent = after(appeared) && !(after(vanished) && !source?.deleted);
  if (wasAbsent) return assess({ version, absent: true, provisional: true }, standing);

  const reasons = reasonsToRoll(standing);
  const missed = (["changed", "created", "deleted"] as const).find((what) => after(reasons[what]));
  if (source && missed) {
    return inDebt({ ...dataOf(source, standing.follow), version, provisional: true }, missed, reasons, standing);
  }
  // One that was deleted after the baseline had been there for the pods.
  const got = source && after(vanished) ? { ...dataOf(source, standing.follow), version } : undefined;
  const mayBeOvertaken = isNewer(baseline, feedVersion) && !isNewer(baseline, standing.workloadVersion);
  return { ...upToDate(got, standing), from: mayBeOvertaken ? baseline : undefined, provisional: true };
}

/** The start of a marker: it tells any replica that the template was rolled for exactly this state of the source. */
export function stampOf(id: string, { digest, absent, version }: Entry): string {
  return digestOf(id, absent ? "absent" : digest ?? "", version);
}
