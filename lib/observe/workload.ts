/** Updates a workload's state from each version of the workload that a watch, a list or a reply brings. */

import type { Version } from "../api/resource_version.ts";
import { noteOtherRollout, rolloutOf } from "../delivery/by_rollout.ts";
import { endDelivery, followDelivery, noteArrival } from "../delivery/delivery.ts";
import { referenceTo } from "../match/follow.ts";
import { followPins } from "../pins/follow.ts";
import { noteGoodPins } from "../pins/good.ts";
import { noteScaleUp } from "../record/availability.ts";
import { recordOf } from "../record/format.ts";
import { dropUnusedImmutables } from "../record/immutable.ts";
import { markUnfinished, revisionOf, revisionsWithPods } from "../record/revisions.ts";
import { type ClusterView, type ExternalChange, recordText, type WorkloadState } from "../record/state.ts";
import { type SourceId, sourceRef } from "../source/id.ts";
import { SOURCE_KINDS } from "../source/source.ts";
import { MAX_REFERENCES } from "../workload/references.ts";
import { fingerprint } from "../workload/template.ts";
import { baselineOf, type ReadOrigin, type Workload } from "../workload/workload.ts";
import { applyApproval } from "./approval.ts";
import { followReferencePolicy, noteNewRevision, withFromPods } from "./from_pods.ts";
import { deliveryNotInFuture, mergeStoredRecord, notInFuture } from "./merge.ts";
import { sendByOtherRollout } from "./release.ts";
import { syncSources } from "./sources.ts";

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
  const reading = recordOf(workload);
  const record = reading.state === "readable" && view.policyOf(workload).state === "annotation"
    ? reading.record
    : undefined;
  const state: WorkloadState = {
    workload: withFromPods(workload, record?.fromPods),
    sources: new Map(record?.sources),
    roll: notInFuture(record?.roll, view),
    delivery: record?.delivery && deliveryNotInFuture(record.delivery, view),
    immutable: record?.immutable,
    notice: record?.notice,
    history: record?.history,
    annotation: reading.state,
    readSequence,
    templateGeneration: workload.generation,
    hasUntriedSources: false,
    finished: record?.delivery?.progress?.finished !== undefined &&
      record.delivery.progress.finished === revisionOf(workload),
    earlierRevisions: undefined,
    earlierEntries: record?.earlierEntries && new Map(record.earlierEntries),
    listedPods: undefined,
    mayHaveOldPods: false,
  };
  if (record?.wait) state.wait = record.wait;
  if (record?.pins) state.pins = record.pins;
  if (record?.fromPods) state.fromPods = record.fromPods;
  if (record?.stalls) state.stalls = record.stalls;
  if (record?.shortfall) state.shortfall = record.shortfall;
  if (record?.proved) state.proved = record.proved;
  if (record?.terminatingPods) state.terminatingPods = record.terminatingPods;

  followReferencePolicy(state, baseline, view);
  followPins(state, false, view);
  syncSourcesOfNewTemplate(state, baseline, view);
  settle(state, view);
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
  const rollout = rolloutOf(state);
  if (templateChanged && state.finished && rollout?.replaced && !state.mayHaveOldPods) {
    // Changes that have yet to bake go on with the next rollout. Otherwise a restart would pass them off as good.
    if (view.policyOf(previous).bakeMs > 0) noteArrival(state, rollout);
    else {
      // The last old pod may still be terminating.
      if (!commitOwnRoll) state.terminatingPods = rollout.changedAt;
      endDelivery(state, "delivered");
    }
  }

  state.workload = withFromPods(next, state.fromPods);
  const baseline = baselineOf(origin, next.version);
  followReferencePolicy(state, baseline, view);
  noteScaleUp(state, previous.progress, view.now());
  // If generations were skipped, one of them may have had another pod template, whose pods are still running.
  if (templateChanged || generations > 1) {
    markUnfinished(state);
    state.earlierRevisions = generations > 1 ? undefined : oldRevisions;
    if (state.release) state.release = undefined;
  }
  if (commitOwnRoll) commitOwnRoll();
  else if (templateChanged) noteOtherRollout(state, view.now());
  const recordChanged = next.stored !== previous.stored;
  if (recordChanged) mergeStoredRecord(state, view);
  followPins(state, previous.template.pins !== undefined, view);

  if (templateChanged) noteNewRevision(state, previous, baseline);
  if (generations > 1) state.skippedSince ??= baseline;
  // A revision that reroll never saw may have used a source that this template takes up again.
  if (templateChanged) syncSourcesOfNewTemplate(state, state.skippedSince ?? baseline, view);
  else syncSources(state, baseline, view, hasOtherPatterns(next, previous));
  if (oldRevisions && !commitOwnRoll) sendByOtherRollout(state, previous, oldRevisions, origin, view);
  settle(state, view);

  if (origin.by === "read") state.readSequence = Math.max(state.readSequence, origin.startSequence);
  const isOwnSave = state.sentRecord !== undefined && next.stored === state.sentRecord;
  if (recordChanged && state.sentRecord !== undefined) state.sentRecord = undefined;
  const isAltered = recordChanged && !commitOwnRoll && !isOwnSave &&
    next.stored !== recordText(state, view.policyOf(next));
  return isAltered ? [{ type: "recordAltered" }] : [];
}

/** Brings the rest of the state in step, after the workload, its policy or its entries have changed. */
export function settle(state: WorkloadState, view: ClusterView): void {
  applyApproval(state, view);
  followDelivery(state, view);
  noteGoodPins(state, view);
  dropUnusedImmutables(state);
}

/**
 * Pods of an earlier template keep running until a rollout finishes, and an undo keeps them for good. So the entry of a
 * source that the new template does not use is put aside, and counts again if a later template uses that source.
 */
function syncSourcesOfNewTemplate(state: WorkloadState, baseline: Version, view: ClusterView): void {
  const { workload } = state;
  const entries = new Map([...state.earlierEntries ?? [], ...state.sources]);
  for (const [id, entry] of entries) state.sources.set(id, entry);
  syncSources(state, baseline, view, true);
  const isUnused = (id: SourceId) => {
    const ref = sourceRef(id, workload.namespace);
    return !state.sources.has(id) && ref !== undefined && !referenceTo(workload, ref);
  };
  const unused = [...entries].filter(([id]) => workload.followRules && isUnused(id)).slice(0, MAX_REFERENCES);
  state.earlierEntries = unused.length > 0 ? new Map(unused) : undefined;
}

/**
 * Whether the patterns of the two versions of a workload may find different sources. The names and excludes count too,
 * because `matchSource` checks those before the patterns.
 */
function hasOtherPatterns({ followRules: a }: Workload, { followRules: b }: Workload): boolean {
  return SOURCE_KINDS.some((kind) =>
    (a?.[kind].patterns.length || b?.[kind].patterns.length) && JSON.stringify(a?.[kind]) !== JSON.stringify(b?.[kind])
  );
}
