/** Keeps a workload's entries in step with the sources that it follows. */

import type { Version } from "../api/resource_version.ts";
import { judge, kindsWithPatterns, namedSources } from "../match/follow.ts";
import type { Policy } from "../options/settings.ts";
import { keysChangedSince } from "../source/history.ts";
import { type SourceId, sourceId, sourceRef } from "../source/id.ts";
import { type Cause, NO_MARKS, type SourceRef } from "../source/source.ts";
import { expandedLength } from "../workload/pattern.ts";
import { adopt, assess, type Debt, type Known, stampOf, type Standing, upToDate } from "./entry.ts";
import { debtsOf, type Knowledge, whyInMemory, type World } from "./state.ts";

/**
 * Past either limit, a source that only a pattern finds has an entry only from its next change until that is delivered.
 * Effort is the expanded length of the patterns times the length of the names that they are tried on.
 */
export const MAX_ENTRIES_BY_PATTERN = 1000;
export const MAX_PATTERN_EFFORT = 20_000_000;
/** One debt is enough for a roll. The rest is room for what changes while that is under way. */
const MAX_DEBTS_PAST_LIMIT = 64;

const outOfEffort = new WeakSet<Knowledge>();

/** The workload's patterns were too costly to be tried on every source of its namespace. */
export function hasUntriedSources(knowledge: Knowledge): boolean {
  return outOfEffort.has(knowledge);
}

/** "unknown" where the source may be followed but cannot be listed. */
function standingOf(
  knowledge: Knowledge,
  ref: SourceRef,
  world: World,
  policy: Policy,
  skipsPatterns = false,
): Standing | "unknown" | "unfollowed" {
  const { workload, sources } = knowledge;
  const sight = world.sight(ref);
  const recorded = sources.has(sourceId(ref, workload.namespace));
  // Consent that cannot be read stands as the record has it. That goes for a whole list, so it tells of no one source.
  const isOnTrust = recorded && ref.namespace !== workload.namespace && world.areUnlisted(ref.kind, ref.namespace);
  const marks = isOnTrust ? { ...NO_MARKS, allowedNamespaces: [workload.namespace] } : sight?.source?.marks;
  const follow = judge(workload, { ...ref, marks, recorded, skipsPatterns }, policy, world.settings);
  if (!follow.follows) return "unfollowed";
  if (!sight || isOnTrust) return "unknown";
  return { sight, follow, workloadVersion: workload.version, settings: world.settings, now: world.now() };
}

/** A marker for exactly this state proves a roll that no record tells of: another replica's, or a host Deployment's. */
function isAttested({ workload }: Knowledge, id: SourceId, current: Known): boolean {
  const { markers } = workload.template;
  const stamp = markers.length > 0 ? stampOf(id, current) : undefined;
  return stamp !== undefined && markers.some(({ hash }) => hash.startsWith(stamp));
}

/** Brings one entry up to date. If there is none, the workload has followed the source since `baseline`. */
export function syncSource(
  knowledge: Knowledge,
  ref: SourceRef,
  baseline: Version,
  world: World,
  policy = world.policyOf(knowledge.workload),
  skipsPatterns = false,
): void {
  const { sources, workload } = knowledge;
  const id = sourceId(ref, workload.namespace);
  const standing = standingOf(knowledge, ref, world, policy, skipsPatterns);
  if (standing === "unfollowed") return void sources.delete(id);
  const before = sources.get(id);
  if (standing === "unknown") {
    if (before?.debt || before?.ahead) sources.set(id, { ...before, debt: undefined, ahead: false });
    return;
  }

  let known = before ? assess(before, standing) : adopt(baseline, standing);
  if (known.debt && !known.debt.awaitsReturn) {
    const current = upToDate(known, standing);
    if (isAttested(knowledge, id, current)) known = current;
  }
  // Generated names come and go for ever. One that only a pattern found is forgotten with the source.
  const isForgotten = standing.follow.byPattern && !standing.sight.source && !known.ahead &&
    (known.debt?.awaitsReturn ?? true);
  if (isForgotten || (standing.follow.byPattern && !hasRoom(knowledge, before, known))) sources.delete(id);
  else sources.set(id, known);
}

function hasRoom(knowledge: Knowledge, before: Known | undefined, known: Known): boolean {
  const others = knowledge.sources.size - (before ? 1 : 0);
  if (others < MAX_ENTRIES_BY_PATTERN) return true;
  if (!known.debt || before) return known.debt !== undefined;
  // With no entry to say so, a change from before our last roll would be owed again at the next scan.
  return known.debt.last.at >= (knowledge.roll?.at ?? 0) && debtsOf(knowledge).length < MAX_DEBTS_PAST_LIMIT;
}

/** Brings every entry up to date. `scan` also tries the workload's patterns on every source of its namespace. */
export function syncSources(knowledge: Knowledge, baseline: Version, world: World, scan: boolean): void {
  const { workload, sources } = knowledge;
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
    for (const name of world.sourceNames(kind, namespace)) consider({ kind, namespace, name });
  }
  const policy = world.policyOf(workload);
  const lengths = new Map(
    kindsWithPatterns(workload).map((kind) => [
      kind,
      workload.wishes?.[kind].patterns.reduce((sum, pattern) => sum + expandedLength(pattern), 0),
    ]),
  );
  let [effort, debtsPastLimit] = [0, 0];
  for (const [id, ref] of candidates) {
    effort += (lengths.get(ref.kind) ?? 0) * ref.name.length;
    const isTried = effort <= MAX_PATTERN_EFFORT || (sources.get(id)?.debt && debtsPastLimit++ < MAX_DEBTS_PAST_LIMIT);
    syncSource(knowledge, ref, baseline, world, policy, !isTried);
  }
  if (effort > MAX_PATTERN_EFFORT) outOfEffort.add(knowledge);
  else if (scan) outOfEffort.delete(knowledge);
}

/** A debt, with all that it takes to settle it and to tell of it. */
export interface Change {
  readonly id: SourceId;
  readonly debt: Debt;
  readonly cause: Cause;
  readonly container: number;
  readonly got: Known;
  /** The entry once pods have started anew. */
  readonly current: Known;
}

export function changesOf(knowledge: Knowledge, world: World): Change[] {
  const policy = world.policyOf(knowledge.workload);
  return debtsOf(knowledge).flatMap(([id, debt]) => {
    const ref = sourceRef(id, knowledge.workload.namespace);
    const got = knowledge.sources.get(id);
    const standing = ref && standingOf(knowledge, ref, world, policy);
    if (!ref || !got || typeof standing !== "object") return [];
    const { sight: { source }, follow } = standing;
    const keys = source && debt.what === "changed"
      ? keysChangedSince(source, got.version, follow.selection?.counts ?? (() => true))
      : [];
    return [{
      id,
      debt,
      cause: { ...ref, what: debt.what, keys },
      container: follow.container,
      got,
      current: upToDate(got, standing),
    }];
  });
}

/** Takes these changes as delivered. What has changed again since they were drawn up is owed anew. */
export function settle(knowledge: Knowledge, changes: readonly Change[], world: World): void {
  for (const { id, current, cause } of changes) {
    if (!knowledge.sources.has(id)) continue;
    knowledge.sources.set(id, current);
    syncSource(knowledge, cause, current.version, world);
  }
  if (debtsOf(knowledge).length === 0) knowledge.notice = undefined;
}

/** A leader that has been alive this long after a change has acted on it. */
const LEADER_HAS_ACTED_MS = 30_000;

/**
 * For a standby whose leader is alive. A roll that leaves no record, and perhaps no marker, cannot be seen from here,
 * and would be repeated at the next failover however much later. Says whether that settled anything.
 */
export function presumeDelivered(knowledge: Knowledge, world: World): boolean {
  const policy = world.policyOf(knowledge.workload);
  const leavesNoRecord = whyInMemory(knowledge, policy) ||
    (knowledge.workload.cron && knowledge.annotation !== "readable");
  if (!leavesNoRecord) return false;
  const actedOn = changesOf(knowledge, world)
    .filter(({ debt }) => world.now() - debt.last.at > LEADER_HAS_ACTED_MS + policy.debounceMs);
  settle(knowledge, actedOn, world);
  return actedOn.length > 0;
}
