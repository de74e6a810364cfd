/** How each new state of a workload changes what is known of it. */

import { isNewer, type Version } from "../api/resource_version.ts";
import { sourceRef } from "../source/id.ts";
import { SOURCE_KINDS } from "../source/source.ts";
import { fingerprint } from "../workload/template.ts";
import { baselineOf, carries, type ReadOrigin, type Workload } from "../workload/workload.ts";
import { decodeRecord, type LastRoll, type WorkloadRecord } from "./format.ts";
import { changesOf, markDelivered, syncSources } from "./sources.ts";
import { type ClusterView, type ExternalChange, recordText, type WorkloadState } from "./state.ts";

export const MAX_OUTGOING = 8;

/** Such a time would hold a slot, or damp a roll, until then. */
function notInFuture(roll: LastRoll | undefined, view: ClusterView): LastRoll | undefined {
  return roll && { ...roll, at: Math.min(roll.at, view.now()) };
}

/** A workload that is seen for the first time, and has been as it is since version `baseline`. */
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
  const externalChanges = noticeRevert(state);
  noticeProgress(state);
  return [state, externalChanges];
}

/** `ownRoll` takes in a roll of ours that this state turns out to hold, before anything is made of the template. */
export function observe(
  state: WorkloadState,
  next: Workload,
  origin: ReadOrigin,
  view: ClusterView,
  ownRoll?: () => void,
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
    // The template may have been another in between, whose pods are still there.
    awaitFinish(state);
  }
  ownRoll?.();
  const recordChanged = next.stored !== previous.stored;
  if (recordChanged) mergeStoredRecord(state, view);
  const baseline = baselineOf(origin, next.version);
  syncSources(state, baseline, view, templateChanged || patternsOf(next) !== patternsOf(previous));

  if (templateChanged && !ownRoll) {
    const replacesAll = [previous, next].every(({ progress }) => progress.replaces === "all" && !progress.paused);
    if (wasFinished && replacesAll) externalChanges.push(...creditRollout(state, origin, view));
  }
  externalChanges.push(...noticeRevert(state));
  noticeProgress(state);
  if (origin.by === "read") state.readSequence = Math.max(state.readSequence, origin.startSequence);
  if (recordChanged && !ownRoll && next.stored !== recordText(state, view.policyOf(next))) {
    externalChanges.push({ type: "recordAltered" });
  }
  return externalChanges;
}

/** With the names and excludes, which decide whether a pattern gets its turn. */
function patternsOf({ followRules }: Workload): string {
  return SOURCE_KINDS.map((kind) => followRules?.[kind].patterns.length ? JSON.stringify(followRules[kind]) : "")
    .join();
}

function awaitFinish(state: WorkloadState): void {
  state.templateGeneration = state.workload.generation;
  state.finished = false;
}

export function beginRollout(state: WorkloadState): void {
  awaitFinish(state);
  state.reverted = false;
}

function noticeProgress(state: WorkloadState): void {
  const { complete, observedGeneration } = state.workload.progress;
  if (!complete || observedGeneration < state.templateGeneration) return;
  state.finished = true;
  state.rolling = false;
  state.outgoing = undefined;
}

/** Takes from a record that someone else wrote whatever is newer than our memory. */
function mergeStoredRecord(state: WorkloadState, view: ClusterView): void {
  const { workload, sources } = state;
  const reading = decodeRecord(workload.stored, workload.uid);
  state.annotation = reading.state;
  if (reading.state !== "readable" || view.policyOf(workload).state === "memory") return;

  for (const [id, theirs] of reading.record.sources) {
    const ours = sources.get(id);
    const ref = sourceRef(id, workload.namespace);
    const cached = ref && view.getSource(ref);
    const isAhead = !cached || isNewer(theirs.version, cached.feedVersion);
    // An entry that is neither ours nor news is an old one that an undo brought back.
    if (!ours && !isAhead) continue;
    const isLater = !ours || isNewer(theirs.version, ours.version);
    const believed = view.leading
      // Up to our feed's version we know all that happened, so a current entry has nothing to learn.
      ? !cached || (isLater && (isAhead || ours?.stale || theirs.digest === ours?.digest && !theirs.stale))
      : isLater || theirs.version === ours.version || ours.provisional;
    // The leader has now recorded this source, so our entry is no guess any more, and an old record must not replace it.
    if (ours?.provisional && !believed) sources.set(id, { ...ours, provisional: false });
    if (!believed) continue;
    const isSameData = theirs.digest === ours?.digest && theirs.part?.tag === ours?.part?.tag;
    sources.set(id, {
      ...theirs,
      plain: isSameData ? ours?.plain : undefined,
      pending: theirs.stale ? ours?.pending : undefined,
    });
  }
  mergeStoredRoll(state, reading.record, view);
}

function mergeStoredRoll(
  state: WorkloadState,
  { roll, reverted, eviction, notice }: WorkloadRecord,
  view: ClusterView,
): void {
  const isLater = (roll?.at ?? 0) > (state.roll?.at ?? 0);
  const isInPlace = roll?.written !== undefined && carries(state.workload, roll.written.marker);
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

/** Someone else's rollout replaces every pod, so it settles each debt that provably came before it. */
function creditRollout(state: WorkloadState, origin: ReadOrigin, view: ClusterView): ExternalChange[] {
  const delivered = changesOf(state, view).filter(({ pending: { last, awaitsReturn } }) => {
    // A listed object's version proves nothing: writes to its status raise it too.
    const watchedAfter = origin.by === "watch" && isNewer(state.workload.version, last.latest);
    return !awaitsReturn && (watchedAfter || state.readSequence > last.sequence);
  });
  if (delivered.length === 0) return [];
  markDelivered(state, delivered, view);
  return [{ type: "superseded", causes: delivered.map(({ cause }) => cause) }];
}

/**
 * A rollout that is taken back half-way keeps the pods from before it, and they have only what they had then:
 * neither what that rollout was to deliver, nor what changed in a source that it had dropped.
 */
function trackOutgoing(state: WorkloadState, previous: Workload): void {
  const { sources, workload: { template } } = state;
  const survivors = state.outgoing?.get(fingerprint(template));
  const isRoll = !survivors && template.markers.some(({ hash }) => !carries(previous, hash));
  // Taking a roll back is different: that is reported, never answered with another.
  if (isRoll) return state.outgoing = undefined;
  const outgoing = state.outgoing ??= new Map();
  if (outgoing.size < MAX_OUTGOING) outgoing.set(fingerprint(previous.template), new Map(sources));
  for (const [id, entry] of survivors ?? []) sources.set(id, entry);
}

/** Our change is never written again. If it left before its rollout ended, and alone, old pods may have survived. */
function noticeRevert(state: WorkloadState): ExternalChange[] {
  const { roll, workload, rolling } = state;
  if (!roll?.written || carries(workload, roll.written.marker)) return [];
  state.roll = { ...roll, written: undefined };
  state.rolling = false;
  if (!rolling || workload.template.digest !== roll.written.template) return [];
  state.reverted = true;
  return [{ type: "reverted" }];
}
