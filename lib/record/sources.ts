/** Keeps a workload's entries in step with the sources that it follows. */

import type { Version } from "../api/resource_version.ts";
import { kindsWithPatterns, matchSource, namedSources } from "../match/follow.ts";
import type { Policy } from "../options/settings.ts";
import { keysChangedSince } from "../source/history.ts";
import { type SourceId, sourceId, sourceRef } from "../source/id.ts";
import { type Cause, NO_SOURCE_ANNOTATIONS, type SourceRef } from "../source/source.ts";
import { expandedLength } from "../workload/pattern.ts";
import { adopt, assess, type EntryContext, type PendingChange, type SourceEntry, stampOf, upToDate } from "./entry.ts";
import { highestVersion } from "./format.ts";
import { type ClusterView, pendingChanges, whyInMemory, type WorkloadState } from "./state.ts";

/**
 * Past either limit, a source that only a pattern finds has an entry only from its next change until that is delivered.
 * Effort is the expanded length of the patterns times the length of the names that they are tried on.
 */
export const MAX_ENTRIES_BY_PATTERN = 1000;
export const MAX_PATTERN_EFFORT = 20_000_000;
/** One debt is enough for a roll. The rest is room for what changes while that is under way. */
const MAX_DEBTS_PAST_LIMIT = 64;

/** "unknown" where the source may be followed but cannot be listed. */
function contextOf(
  state: WorkloadState,
  ref: SourceRef,
  view: ClusterView,
  policy: Policy,
  skipsPatterns = false,
): EntryContext | "unknown" | "unfollowed" {
  const { workload, sources } = state;
  const cached = view.getSource(ref);
  const recorded = sources.has(sourceId(ref, workload.namespace));
  // Consent that cannot be read stands as the record has it. That goes for a whole list, so it tells of no one source.
  const isOnTrust = recorded && ref.namespace !== workload.namespace && view.areUnlisted(ref.kind, ref.namespace);
  const sourceAnnotations = isOnTrust
    ? { ...NO_SOURCE_ANNOTATIONS, allowedNamespaces: [workload.namespace] }
    : cached?.source?.sourceAnnotations;
  const follow = matchSource(workload, { ...ref, sourceAnnotations, recorded, skipsPatterns }, policy, view.settings);
  if (!follow.follows) return "unfollowed";
  if (!cached || isOnTrust) return "unknown";
  return { cached, follow, workloadVersion: workload.version, settings: view.settings, now: view.now() };
}

/** A marker for exactly this state proves a roll that no record tells of: another replica's, or a host Deployment's. */
function isAttested({ workload }: WorkloadState, id: SourceId, current: SourceEntry): boolean {
  const { markers } = workload.template;
  const stamp = markers.length > 0 ? stampOf(id, current) : undefined;
  return stamp !== undefined && markers.some(({ hash }) => hash.startsWith(stamp));
}

/** Brings one entry up to date. If there is none, the workload has followed the source since `baseline`. */
export function syncSource(
  state: WorkloadState,
  ref: SourceRef,
  baseline: Version,
  view: ClusterView,
  policy = view.policyOf(state.workload),
  skipsPatterns = false,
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
  if (entry.pending && !entry.pending.awaitsReturn) {
    const current = upToDate(entry, context);
    if (isAttested(state, id, current)) entry = current;
  }
  // Generated names come and go for ever. One that only a pattern found is forgotten with the source.
  const isForgotten = context.follow.byPattern && !context.cached.source && !entry.ahead &&
    (entry.pending?.awaitsReturn ?? true);
  if (isForgotten || (context.follow.byPattern && !hasRoom(state, before, entry))) sources.delete(id);
  else sources.set(id, entry);
}

function hasRoom(state: WorkloadState, before: SourceEntry | undefined, entry: SourceEntry): boolean {
  const others = state.sources.size - (before ? 1 : 0);
  if (others < MAX_ENTRIES_BY_PATTERN) return true;
  if (!entry.pending || before) return entry.pending !== undefined;
  // With no entry to say so, a change from before our last roll would be owed again at the next scan.
  return entry.pending.last.at >= (state.roll?.at ?? 0) && pendingChanges(state).length < MAX_DEBTS_PAST_LIMIT;
}

/** Brings every entry up to date. `scan` also tries the workload's patterns on every source of its namespace. */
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
  let [effort, debtsPastLimit] = [0, 0];
  for (const [id, ref] of candidates) {
    effort += (lengths.get(ref.kind) ?? 0) * ref.name.length;
    const isTried = effort <= MAX_PATTERN_EFFORT ||
      (sources.get(id)?.pending && debtsPastLimit++ < MAX_DEBTS_PAST_LIMIT);
    syncSource(state, ref, baseline, view, policy, !isTried);
  }
  if (effort > MAX_PATTERN_EFFORT) state.hasUntriedSources = true;
  else if (scan) state.hasUntriedSources = false;
}

/** A debt, with all that it takes to settle it and to tell of it. */
export interface Change {
  readonly id: SourceId;
  readonly pending: PendingChange;
  readonly cause: Cause;
  readonly container: number;
  readonly got: SourceEntry;
  /** The entry once pods have started anew. */
  readonly current: SourceEntry;
}

export function changesOf(state: WorkloadState, view: ClusterView): Change[] {
  const policy = view.policyOf(state.workload);
  return pendingChanges(state).flatMap(([id, pending]) => {
    const ref = sourceRef(id, state.workload.namespace);
    const got = state.sources.get(id);
    const context = ref && contextOf(state, ref, view, policy);
    if (!ref || !got || typeof context !== "object") return [];
    const { cached: { source }, follow } = context;
    const keys = source && pending.what === "changed"
      ? keysChangedSince(source, got.version, follow.selection?.counts ?? (() => true))
      : [];
    return [{
      id,
      pending,
      cause: { ...ref, what: pending.what, keys },
      container: follow.container,
      got,
      current: upToDate(got, context),
    }];
  });
}

/** Takes these changes as delivered. What has changed again since they were drawn up is owed anew. */
export function markDelivered(state: WorkloadState, changes: readonly Change[], view: ClusterView): void {
  for (const { id, current, cause } of changes) {
    if (!state.sources.has(id)) continue;
    state.sources.set(id, current);
    syncSource(state, cause, current.version, view);
  }
  if (pendingChanges(state).length === 0) state.notice = undefined;
}

/** A leader that has been alive this long after a change has acted on it. */
const LEADER_HAS_ACTED_MS = 30_000;

/**
 * For a standby whose leader is alive. A roll that leaves no record, and perhaps no marker, cannot be seen from here,
 * and would be repeated at the next failover however much later. Says whether that settled anything.
 */
export function presumeDelivered(state: WorkloadState, view: ClusterView): boolean {
  const policy = view.policyOf(state.workload);
  const leavesNoRecord = whyInMemory(state, policy) ||
    (state.workload.cron && state.annotation !== "readable");
  if (!leavesNoRecord) return false;
  const actedOn = changesOf(state, view)
    .filter(({ pending }) => view.now() - pending.last.at > LEADER_HAS_ACTED_MS + policy.debounceMs);
  markDelivered(state, actedOn, view);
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
