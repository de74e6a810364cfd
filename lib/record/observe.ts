/** Updates a workload's state from each version of the workload that a watch, a list or a reply brings. */

import { isNewer, type Version } from "../api/resource_version.ts";
import { sourceRef } from "../source/id.ts";
import { SOURCE_KINDS } from "../source/source.ts";
import { fingerprint } from "../workload/template.ts";
import { baselineOf, hasMarker, type ReadOrigin, type Workload } from "../workload/workload.ts";
import { decodeRecord, type LastRoll, type WorkloadRecord } from "./format.ts";
import { changesOf, markDelivered, syncSources } from "./sources.ts";
import { type ClusterView, type ExternalChange, recordText, type WorkloadState } from "./state.ts";

/** How many replaced pod templates `WorkloadState.outgoing` remembers. */
export const MAX_OUTGOING = 8;

/** Limits the time of a stored roll to now. A future time would hold a slot, or damp the next roll, until then. */
function notInFuture(roll: LastRoll | undefined, view: ClusterView): LastRoll | undefined {
  return roll && { ...roll, at: Math.min(roll.at, view.now()) };
}

/**
 * The state of a workload that this process sees for the first time. A source without an entry in the record counts as
 * followed since resourceVersion `baseline`.
 */
export function initState(
  workload: Workload,
  baseline: Version,
  readSequence: number,
  view: ClusterView,
): [WorkloadState, ExternalChange[]] {
  const reading = decodeRecord(workload.stored, workload.uid);
  const record = reading.state === "readable" && view.policyOf(workload).state === "annotation"
    ? reading.record
    : undefined;
  const written = record?.roll?.written;
  const state: WorkloadState = {
    workload,
    sources: new Map(record?.sources),
    roll: notInFuture(record?.roll, view),
    reverted: record?.reverted ?? false,
    eviction: record?.eviction,
    notice: record?.notice,
    annotation: reading.state,
    readSequence,
    templateGeneration: workload.generation,
    hasUntriedSources: false,
    finished: false,
    rolling: written?.template === workload.template.digest,
    outgoing: undefined,
  };
  syncSources(state, baseline, view, true);
  const externalChanges = detectRevert(state);
  detectFinish(state);
  return [state, externalChanges];
}

/**
 * Updates the state to the workload `next`. If `next` contains a roll by this replica, the caller passes
 * `commitOwnRoll` to apply it. That keeps the new pod template and record from being taken for another writer's.
 */
export function observe(
  state: WorkloadState,
  next: Workload,
  origin: ReadOrigin,
  view: ClusterView,
  commitOwnRoll?: () => void,
): ExternalChange[] {
  const previous = state.workload;
  const externalChanges: ExternalChange[] = [];
  const wasFinished = state.finished;
  const generations = (next.templateOwner ?? next).generation - (previous.templateOwner ?? previous).generation;
  const templateChanged = generations !== 0 && fingerprint(next.template) !== fingerprint(previous.template);

  state.workload = next;
  if (templateChanged) {
    beginRollout(state);
    trackOutgoing(state, previous);
  } else if (generations > 1) {
    // Generations were skipped. One of them may have had another pod template, whose pods are still running.
    markUnfinished(state);
  }
  commitOwnRoll?.();
  const recordChanged = next.stored !== previous.stored;
  if (recordChanged) mergeStoredRecord(state, view);
  const baseline = baselineOf(origin, next.version);
  syncSources(state, baseline, view, templateChanged || patternsOf(next) !== patternsOf(previous));

  if (templateChanged && !commitOwnRoll) {
    const replacesAll = [previous, next].every(({ progress }) => progress.replaces === "all" && !progress.paused);
    if (wasFinished && replacesAll) externalChanges.push(...deliverByOtherRollout(state, origin, view));
  }
  externalChanges.push(...detectRevert(state));
  detectFinish(state);
  if (origin.by === "read") state.readSequence = Math.max(state.readSequence, origin.startSequence);
  if (recordChanged && !commitOwnRoll && next.stored !== recordText(state, view.policyOf(next))) {
    externalChanges.push({ type: "recordAltered" });
  }
  return externalChanges;
}

/**
 * A text that changes whenever the workload's patterns may find other sources. It includes the names and excludes,
 * because `matchSource` checks those before the patterns.
 */
function patternsOf({ followRules }: Workload): string {
  return SOURCE_KINDS.map((kind) => followRules?.[kind].patterns.length ? JSON.stringify(followRules[kind]) : "")
    .join();
}

function markUnfinished(state: WorkloadState): void {
  state.templateGeneration = state.workload.generation;
  state.finished = false;
}

/** Notes that a new rollout has begun. It replaces any pods that a revert left behind. */
export function beginRollout(state: WorkloadState): void {
  markUnfinished(state);
  state.reverted = false;
}

function detectFinish(state: WorkloadState): void {
  const { complete, observedGeneration } = state.workload.progress;
  if (!complete || observedGeneration < state.templateGeneration) return;
  state.finished = true;
  state.rolling = false;
  state.outgoing = undefined;
}

/** Merges a changed annotation into the state. It takes only what is newer than this replica's memory. */
function mergeStoredRecord(state: WorkloadState, view: ClusterView): void {
  const { workload, sources } = state;
  const reading = decodeRecord(workload.stored, workload.uid);
  state.annotation = reading.state;
  if (reading.state !== "readable" || view.policyOf(workload).state === "memory") return;

  for (const [id, stored] of reading.record.sources) {
    const inMemory = sources.get(id);
    const ref = sourceRef(id, workload.namespace);
    const cached = ref && view.getSource(ref);
    const isAhead = !cached || isNewer(stored.version, cached.feedVersion);
    // This replica has no such entry, though its feed has passed that version. A rollback restored an old record.
    if (!inMemory && !isAhead) continue;
    const isLater = !inMemory || isNewer(stored.version, inMemory.version);
    const takesStored = view.leading
      // The leader has seen every change up to its feed's version. So it takes a later entry only if that is ahead of
      // the feed, replaces a stale entry, or has the same data.
      ? !cached || (isLater && (isAhead || inMemory?.stale || stored.digest === inMemory?.digest && !stored.stale))
      : isLater || stored.version === inMemory.version || inMemory.provisional;
    // The record now has this source, so the entry stops being provisional: an old record must not replace it later.
    if (inMemory?.provisional && !takesStored) sources.set(id, { ...inMemory, provisional: false });
    if (!takesStored) continue;
    const isSameData = stored.digest === inMemory?.digest && stored.part?.tag === inMemory?.part?.tag;
    sources.set(id, {
      ...stored,
      unsalted: isSameData ? inMemory?.unsalted : undefined,
      pending: stored.stale ? inMemory?.pending : undefined,
    });
  }
  mergeStoredRoll(state, reading.record, view);
}

/** Takes over another replica's roll if the workload has its marker. A standby also takes the other stored fields. */
function mergeStoredRoll(
  state: WorkloadState,
  { roll, reverted, eviction, notice }: WorkloadRecord,
  view: ClusterView,
): void {
  const isLater = (roll?.at ?? 0) > (state.roll?.at ?? 0);
  const isInPlace = roll?.written !== undefined && hasMarker(state.workload, roll.written.marker);
  if (
    roll && isInPlace && roll.written?.marker !== state.roll?.written?.marker &&
    (isLater || !state.roll?.written)
  ) {
    state.roll = notInFuture(roll, view);
    state.rolling = true;
    beginRollout(state);
  }
  if (view.leading || (roll?.at ?? 0) < (state.roll?.at ?? 0) && !isInPlace) return;
  Object.assign(state, { roll: notInFuture(roll, view), reverted: reverted ?? false, eviction, notice });
}

/** Another writer's rollout replaces every pod, so it delivers each pending change that provably came before it. */
function deliverByOtherRollout(state: WorkloadState, origin: ReadOrigin, view: ClusterView): ExternalChange[] {
  const delivered = changesOf(state, view).filter(({ pending: { last, awaitsReturn } }) => {
    // Only a watch event gives the resourceVersion of the template change itself. A listed workload's may come from a
    // later write to its status, so there the proof is a read after the change that still had the old template.
    const watchedAfter = origin.by === "watch" && isNewer(state.workload.version, last.latest);
    return !awaitsReturn && (watchedAfter || state.readSequence > last.sequence);
  });
  if (delivered.length === 0) return [];
  markDelivered(state, delivered, view);
  return [{ type: "superseded", causes: delivered.map(({ cause }) => cause) }];
}

/**
 * Remembers the entries of a pod template that was just replaced, and restores them if that template returns before a
 * rollout finishes. Its pods then survive with the data that they had: they lack what the abandoned rollout was to
 * deliver, and any change to a source that the abandoned template did not use.
 */
function trackOutgoing(state: WorkloadState, previous: Workload): void {
  const { sources, workload: { template } } = state;
  const survivors = state.outgoing?.get(fingerprint(template));
  const isRoll = !survivors && template.markers.some(({ hash }) => !hasMarker(previous, hash));
  // A new marker means that this is a roll. Remember nothing: reverting a roll is reported, and never rolls again.
  if (isRoll) return state.outgoing = undefined;
  const outgoing = state.outgoing ??= new Map();
  if (outgoing.size < MAX_OUTGOING) outgoing.set(fingerprint(previous.template), new Map(sources));
  for (const [id, entry] of survivors ?? []) sources.set(id, entry);
}

/**
 * Notices that the marker of reroll's last roll is gone. reroll never writes it again. This is a revert, which may
 * leave old pods running, if the rollout had not finished and nothing else in the pod template changed.
 */
function detectRevert(state: WorkloadState): ExternalChange[] {
  const { roll, workload, rolling } = state;
  if (!roll?.written || hasMarker(workload, roll.written.marker)) return [];
  state.roll = { ...roll, written: undefined };
  state.rolling = false;
  if (!rolling || workload.template.digest !== roll.written.template) return [];
  state.reverted = true;
  return [{ type: "reverted" }];
}
