/** Updates a workload's state from each version of the workload that a watch, a list or a reply brings. */

import { isNewer, type Version } from "../api/resource_version.ts";
import { SOURCE_KINDS } from "../source/source.ts";
import { MAX_REFERENCES } from "../workload/references.ts";
import { fingerprint } from "../workload/template.ts";
import { baselineOf, type ReadOrigin, type Workload } from "../workload/workload.ts";
import { decodeRecord } from "./format.ts";
import { dropUnusedImmutables, withReplacedImmutables } from "./immutable.ts";
import { mergeStoredRecord, notInFuture } from "./merge.ts";
import { isRestoredTemplate, markUnfinished, revisionsWithPods } from "./revisions.ts";
import { endSent, followRollout, noteOtherRollout, sentOfEarlierRelease, withChanges } from "./sent.ts";
import { changesOf, clearPending, staleEntriesOf, syncSources } from "./sources.ts";
import { type ClusterView, type ExternalChange, recordText, type WorkloadState } from "./state.ts";
import { withDelivery } from "./history.ts";
import { followPins } from "./pins.ts";

/**
 * The state of a workload that this process sees for the first time. A source without an entry in the record counts as
 * followed since resourceVersion `baseline`.
 */
export function initState(
  workload: Workload,
  baseline: Version,
  readSequence: number,
  view: ClusterView,
): WorkloadState {
  const reading = decodeRecord(workload.stored, workload.uid);
  const record = reading.state === "readable" && view.policyOf(workload).state === "annotation"
    ? reading.record
    : undefined;
  const state: WorkloadState = {
    workload,
    sources: new Map(record?.sources),
    roll: notInFuture(record?.roll, view),
    sent: notInFuture(record?.sent, view),
    immutable: record?.immutable,
    reverted: record?.reverted ?? false,
    eviction: record?.eviction,
    notice: record?.notice,
    history: record?.history,
    annotation: reading.state,
    readSequence,
    templateGeneration: workload.generation,
    hasUntriedSources: false,
    finished: false,
    earlierRevisions: undefined,
    earlierEntries: undefined,
    listedPods: undefined,
    mayHaveOldPods: false,
    podProblem: undefined,
  };
  if (record?.reload) state.reload = record.reload;
  if (record?.pins) state.pins = record.pins;
  state.sent ??= sentOfEarlierRelease(state);
  followPins(state, false, view);
  syncSources(state, baseline, view, true);
  followRollout(state, view.now());
  dropUnusedImmutables(state);
  return state;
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
  const generations = (next.templateOwner ?? next).generation - (previous.templateOwner ?? previous).generation;
  const templateChanged = generations !== 0 && fingerprint(next.template) !== fingerprint(previous.template);
  const oldRevisions = templateChanged ? revisionsWithPods(state) : undefined;
  if (templateChanged && state.finished && state.sent?.replaced && !state.mayHaveOldPods) endSent(state);

  state.workload = next;
  // If generations were skipped, one of them may have had another pod template, whose pods are still running.
  if (templateChanged || generations > 1) {
    markUnfinished(state);
    state.earlierRevisions = generations > 1 ? undefined : oldRevisions;
  }
  if (commitOwnRoll) commitOwnRoll();
  else if (templateChanged) noteOtherRollout(state, view.now());
  const recordChanged = next.stored !== previous.stored;
  if (recordChanged) mergeStoredRecord(state, view);
  followPins(state, previous.template.pins !== undefined, view);

  const baseline = baselineOf(origin, next.version);
  if (templateChanged) syncSourcesOfNewTemplate(state, baseline, view);
  else syncSources(state, baseline, view, patternsOf(next) !== patternsOf(previous));
  if (oldRevisions && !commitOwnRoll) sendByOtherRollout(state, oldRevisions, origin, view);
  followRollout(state, view.now());
  dropUnusedImmutables(state);

  if (origin.by === "read") state.readSequence = Math.max(state.readSequence, origin.startSequence);
  const isAltered = recordChanged && !commitOwnRoll && next.stored !== recordText(state, view.policyOf(next));
  return isAltered ? [{ type: "recordAltered" }] : [];
}

/**
 * Pods of an earlier template keep running until a rollout finishes, and an undo keeps them for good. So the entry of a
 * source that the new template does not use is put aside, and counts again if a later template uses that source.
 */
function syncSourcesOfNewTemplate(state: WorkloadState, baseline: Version, view: ClusterView): void {
  const entries = new Map([...state.earlierEntries ?? [], ...state.sources]);
  for (const [id, entry] of entries) state.sources.set(id, entry);
  syncSources(state, baseline, view, true);
  const unused = [...entries].filter(([id]) => !state.sources.has(id)).slice(0, MAX_REFERENCES);
  state.earlierEntries = unused.length > 0 ? new Map(unused) : undefined;
}

/** If another writer's rollout will replace every pod, it carries each pending change that provably came before it. */
function sendByOtherRollout(
  state: WorkloadState,
  oldRevisions: readonly string[],
  origin: ReadOrigin,
  view: ClusterView,
): void {
  const { workload } = state;
  const { replaces, paused } = workload.progress;
  if (replaces !== "all" || paused || isRestoredTemplate(workload, oldRevisions)) return;
  const carried = changesOf(state, view).filter(({ pending: { last, awaitsReturn, pin } }) => {
    // Only a watch event gives the resourceVersion of the template change itself. A listed workload's may come from a
    // later write to its status, so there the proof is a read after the change that still had the old template.
    const watchedAfter = origin.by === "watch" && isNewer(workload.version, last.latest);
    return !awaitsReturn && !pin && (watchedAfter || state.readSequence > last.sequence);
  });
  if (carried.length === 0) return;
  const entries = staleEntriesOf(carried);
  state.sent = { ...withChanges(state.sent, entries), at: view.now(), oldRevisions };
  state.immutable = withReplacedImmutables(state, entries);
  state.history = withDelivery(state.history, carried, { at: view.now(), by: "rollout" });
  clearPending(state, carried, view);
}

/**
 * A text that changes whenever the workload's patterns may find other sources. It includes the names and excludes,
 * because `matchSource` checks those before the patterns.
 */
function patternsOf({ followRules }: Workload): string {
  return SOURCE_KINDS.map((kind) => followRules?.[kind].patterns.length ? JSON.stringify(followRules[kind]) : "")
    .join();
}
