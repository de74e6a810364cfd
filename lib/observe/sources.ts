/** Adds, updates and removes a workload's entries, so that they match the sources that it follows. */

import { BEFORE_ALL, isNewer, type Version } from "../api/resource_version.ts";
import { noteMarker, rolloutOf } from "../delivery/by_rollout.ts";
import { endDelivery } from "../delivery/delivery.ts";
import { kindsWithPatterns, matchSource, namedSources } from "../match/follow.ts";
import type { PolicyInForce } from "../match/policy.ts";
import { assessPin, followUntilUnpinned, fresherCopy, type LiveCopy } from "../pins/entry.ts";
import { idOfConfigMap } from "../pins/names.ts";
import { markRolledBack } from "../pins/rollback.ts";
import { withAbsence } from "../record/absence.ts";
import { noteShortfall } from "../record/availability.ts";
import type { Change } from "../record/change.ts";
import { wasDelivered } from "../record/delivered_label.ts";
import type { Delivery } from "../record/delivery.ts";
import {
  adopt,
  assess,
  type EntryContext,
  markerPrefixOf,
  reachesNewPods,
  type SourceEntry,
  upToDate,
} from "../record/entry.ts";
import { type ClusterView, pendingChanges, whyInMemory, type WorkloadState } from "../record/state.ts";
import { highestVersion } from "../record/stored_entry.ts";
import { keysChangedSince } from "../source/history.ts";
import { type SourceId, sourceId, sourceRef } from "../source/id.ts";
import { NO_SOURCE_ANNOTATIONS, publishable, type Source, type SourceRef } from "../source/source.ts";
import { expandedLength } from "../workload/pattern.ts";
import { parsePins } from "../workload/pins.ts";

/**
 * Two limits on patterns. Past either, a source that only a pattern finds has an entry only from its next change until
 * that change is delivered. Effort is the patterns' expanded length times the length of the names tried.
 */
export const MAX_ENTRIES_BY_PATTERN = 1000;
export const MAX_PATTERN_EFFORT = 20_000_000;
/** How many pending changes are kept past those limits. One causes a roll; the rest are for changes during it. */
const MAX_PENDING_PAST_LIMIT = 64;

/** What to compare the source's entry with. "unknown" if the workload follows it but the cache knows nothing of it. */
function contextOf(
  state: WorkloadState,
  ref: SourceRef,
  view: ClusterView,
  policy: PolicyInForce,
  skipsPatterns = false,
): EntryContext | "unknown" | "unfollowed" {
  const { workload, sources } = state;
  const cached = view.getSource(ref);
  const recorded = sources.has(sourceId(ref, workload.namespace));
  // If the other namespace cannot be listed, assume that a recorded source still allows this one. That holds for all of
  // its sources alike, so it does not reveal which of them exist.
  const assumesAllowed = recorded && ref.namespace !== workload.namespace &&
    view.lacksSourceList(ref.kind, ref.namespace);
  const sourceAnnotations = assumesAllowed
    ? { ...NO_SOURCE_ANNOTATIONS, allowedNamespaces: [workload.namespace] }
    : cached?.source?.sourceAnnotations;
  const match = matchSource(workload, { ...ref, sourceAnnotations, recorded, skipsPatterns }, policy, view.settings);
  const follow = match.follows ? match : followUntilUnpinned(workload, ref, view);
  if (!follow) return "unfollowed";
  if (!cached || assumesAllowed) return "unknown";
  return {
    cached,
    follow,
    workloadVersion: workload.version,
    rolledAt: state.roll?.at,
    settings: view.settings,
    now: view.now(),
    serverSecond: view.serverSecond(),
  };
}

/**
 * The pod template's marker for exactly this state of the source, if it has one. That proves a roll that the record may
 * not show: another replica's, or that of the Deployment which holds an Argo Rollout's template.
 */
function markerFor({ workload }: WorkloadState, id: SourceId, current: SourceEntry): string | undefined {
  const { markers } = workload.template;
  const stamp = markers.length > 0 ? markerPrefixOf(id, current) : undefined;
  return stamp && markers.find(({ hash }) => hash.startsWith(stamp))?.hash;
}

/** Updates or removes the entry of one source. Without an entry, the source is adopted as of `baseline`. */
export function syncSource(state: WorkloadState, ref: SourceRef, baseline: Version, view: ClusterView): void {
  syncEntry(state, ref, baseline, view, view.policyOf(state.workload), false);
  markRolledBack(state);
}

function syncEntry(
  state: WorkloadState,
  ref: SourceRef,
  baseline: Version,
  view: ClusterView,
  policy: PolicyInForce,
  skipsPatterns: boolean,
): void {
  const { sources, workload } = state;
  const id = sourceId(ref, workload.namespace);
  const context = contextOf(state, ref, view, policy, skipsPatterns);
  if (context === "unfollowed") return void sources.delete(id);
  const before = sources.get(id);
  if (context === "unknown") {
    if (before?.pending || before?.ahead) sources.set(id, { ...before, pending: undefined, ahead: false });
    return;
  }

  let entry = before ? assess(before, context) : adopt(baseline, context);
  entry = assessPin(state, ref, [before, entry], context, policy, view);
  if (entry.pending && entry.pending.last !== before?.pending?.last) state.listedPods = undefined;
  if (entry.pending && reachesNewPods(entry.pending)) {
    const current = upToDate(entry, context);
    // A rollout that was given up leaves its marker in the pod template.
    const marker = rolloutOf(state)?.givenUp === undefined ? markerFor(state, id, current) : undefined;
    if (marker && !workload.kind.batch) noteMarker(state, [[id, entry]], marker, view.now());
    // reroll writes the label `reroll.dev/delivered` when the bake begins. If the second call of a reload then fails,
    // reroll gives the delivery up, and must ignore that label.
    const isGivenUp = state.delivery?.givenUp !== undefined && state.delivery.sources.includes(id);
    if (marker || (!isGivenUp && wasDelivered(workload, id, current))) entry = current;
  }
  if (entry.stale && !before?.stale) noteShortfall(state, view.now());
  if (entry.stale && state.proved?.includes(id)) state.proved = state.proved.filter((other) => other !== id);
  entry = withAbsence(state, before, entry, context, baseline);
  // Drop the entry of a deleted source that only a pattern found. Otherwise generated names would pile up for ever.
  const isForgotten = context.follow.byPattern && !context.cached.source && !entry.ahead &&
    (entry.pending?.awaitsReturn ?? true);
  if (isForgotten || (context.follow.byPattern && !hasRoom(state, before, entry))) sources.delete(id);
  else sources.set(id, entry);
}

/** Whether the entry of a source that only a pattern found may be kept, given `MAX_ENTRIES_BY_PATTERN`. */
function hasRoom(state: WorkloadState, before: SourceEntry | undefined, entry: SourceEntry): boolean {
  const others = state.sources.size - (before ? 1 : 0);
  if (others < MAX_ENTRIES_BY_PATTERN) return true;
  if (!entry.pending || before) return entry.pending !== undefined;
  // Skip a change from before the last roll. No entry shows that it was delivered, so each scan would find it again.
  return entry.pending.last.at >= (state.roll?.at ?? 0) && pendingChanges(state).length < MAX_PENDING_PAST_LIMIT;
}

/** Updates all of a workload's entries. With `scan`, also tries its patterns on every source of its namespace. */
export function syncSources(state: WorkloadState, baseline: Version, view: ClusterView, scan: boolean): void {
  const { workload, sources } = state;
  const { namespace } = workload;
  const candidates = new Map<SourceId, SourceRef>();
  const consider = (ref: SourceRef) => candidates.set(sourceId(ref, namespace), ref);
  for (const id of sources.keys()) {
    const ref = sourceRef(id, namespace);
    if (ref) consider(ref);
    else sources.delete(id);
  }
  for (const ref of namedSources(workload)) consider(ref);
  for (const kind of scan ? kindsWithPatterns(workload) : []) {
    for (const name of view.sourceNames(kind, namespace)) consider({ kind, namespace, name });
  }
  const policy = view.policyOf(workload);
  const lengths = new Map(
    kindsWithPatterns(workload).map((kind) => [
      kind,
      workload.followRules?.[kind].patterns.reduce((sum, pattern) => sum + expandedLength(pattern), 0),
    ]),
  );
  let [effort, pendingPastLimit] = [0, 0];
  for (const [id, ref] of candidates) {
    effort += (lengths.get(ref.kind) ?? 0) * ref.name.length;
    const isTried = effort <= MAX_PATTERN_EFFORT ||
      (sources.get(id)?.pending && pendingPastLimit++ < MAX_PENDING_PAST_LIMIT);
    syncEntry(state, ref, baseline, view, policy, !isTried);
  }
  markRolledBack(state);
  if (effort > MAX_PATTERN_EFFORT) state.hasUntriedSources = true;
  else if (scan) state.hasUntriedSources = false;
}

function hasSeenAllChanges(source: Source, { digest, version, staleAt = BEFORE_ALL }: SourceEntry): boolean {
  const { start, anyKey } = source.history ?? {};
  if (!start || !isNewer(staleAt, start.version) || (anyKey && isNewer(anyKey.latest, version))) return false;
  return !isNewer(start.version, version) || publishable(source, start.digest) === digest;
}

export function changesOf(state: WorkloadState, view: ClusterView): Change[] {
  const policy = view.policyOf(state.workload);
  return pendingChanges(state).map(([id, pending]): Change | undefined => {
    const ref = sourceRef(id, state.workload.namespace);
    const got = state.sources.get(id);
    const context = ref && contextOf(state, ref, view, policy);
    if (!ref || !got || typeof context !== "object") return undefined;
    const { cached: { source }, follow } = context;
    const counts = follow.selection?.counts ?? (() => true);
    const keys = source && pending.what === "changed" ? keysChangedSince(source, got.version, counts) : [];
    return {
      id,
      pending,
      cause: { ...ref, what: pending.what, keys, ...pending.last.manager && { manager: pending.last.manager } },
      container: follow.container,
      knowsKeys: pending.what === "changed" && source !== undefined && hasSeenAllChanges(source, got),
      counts,
      got,
      current: upToDate(got, context),
    };
  }).filter((change) => change !== undefined);
}

/** By the name of a ConfigMap, the copy that the next roll takes because a key that does not count has changed. */
export function fresherCopies(state: WorkloadState, view: ClusterView): Map<string, LiveCopy> {
  const { workload, sources } = state;
  const copies = new Map<string, LiveCopy>();
  for (const [name, copy] of parsePins(workload.template.pins)) {
    const entry = sources.get(idOfConfigMap(name));
    const context = contextOf(
      state,
      { kind: "ConfigMap", namespace: workload.namespace, name },
      view,
      view.policyOf(workload),
    );
    const fresher = entry && !entry.stale && !entry.ahead && typeof context === "object" &&
      fresherCopy(state, copy, context, view);
    if (fresher) copies.set(name, fresher);
  }
  return copies;
}

/** Ends these pending changes, which are now sent or delivered. A source that has changed again since `changesOf` becomes stale again. */
export function clearPending(state: WorkloadState, changes: readonly Change[], view: ClusterView): void {
  for (const { id, current, cause } of changes) {
    if (!state.sources.has(id)) continue;
    state.sources.set(id, current);
    syncSource(state, cause, current.version, view);
  }
  if (pendingChanges(state).length > 0) return;
  state.notice = undefined;
  if (state.wait) state.wait = undefined;
  if (state.delivery?.givenUp !== undefined) endDelivery(state, "delivered");
}

/** Makes the changes of a delivery pending again. They keep their time, so a pod that has them does not count as old. */
export function markPendingAgain(state: WorkloadState, { sources, changedAt }: Delivery, view: ClusterView): void {
  for (const id of sources) {
    const [entry, ref] = [state.sources.get(id), sourceRef(id, state.workload.namespace)];
    if (!entry || !ref) continue;
    const version = view.getSource(ref)?.source?.dataVersion;
    const seen = entry.stale || !version || changedAt === 0 ? entry.seen : { version, second: changedAt };
    state.sources.set(id, { ...entry, stale: true, seen });
    syncSource(state, ref, entry.version, view);
  }
}

/** A standby assumes that a leader which is still alive this long after a change has rolled for it. */
const LEADER_HAS_ACTED_MS = 30_000;

/**
 * Called on a standby while the leader is alive. If the workload's record is not stored, the standby may see no trace
 * of the leader's roll, and would repeat it at the next failover. So it marks changes as delivered once they are old
 * enough. Returns true if it marked any.
 */
export function presumeDelivered(state: WorkloadState, view: ClusterView): boolean {
  const policy = view.policyOf(state.workload);
  const leavesNoRecord = whyInMemory(state, policy) ||
    (state.workload.cron && state.annotation !== "readable");
  if (!leavesNoRecord) return false;
  const actedOn = changesOf(state, view)
    .filter(({ pending }) => view.now() - pending.last.at > LEADER_HAS_ACTED_MS + policy.debounceMs);
  clearPending(state, actedOn, view);
  return actedOn.length > 0;
}

/** Applies what the API server said about the entry `asked`, unless the entry has changed during that request. */
export function applyVerification(
  { sources }: WorkloadState,
  id: SourceId,
  asked: SourceEntry,
  correction: Partial<SourceEntry>,
): void {
  const latest = sources.get(id);
  const isUnchanged = latest?.ahead && highestVersion(latest) === highestVersion(asked) && latest.from === asked.from;
  if (isUnchanged) sources.set(id, { ...latest, ...correction });
}
