/**
 * The annotation that `reroll approve` writes, such as `cm/settings@211,secret/token@340`. It names each source with a
 * resourceVersion, so it covers the changes up to there and no later one, even if that brings back the same data.
 */

import { isNewer, type Version } from "../api/resource_version.ts";
import type { SourceId } from "../source/id.ts";
import type { SourceEntry } from "./entry.ts";
import { rolledBackChanges } from "./pins.ts";
import { goesPodByPod, type WorkloadState } from "./state.ts";

/** The entries whose change waits: for a roll, or for an eviction or a reload that has begun. */
function waitingEntries(state: WorkloadState): [SourceId, SourceEntry][] {
  return [...state.sources].filter(([id, { stale }]) =>
    stale || (goesPodByPod(state) && state.roll?.sources.includes(id))
  );
}

/**
 * Data that was rolled back needs an approval of its own, which names the roll that failed. An undo of a Deployment
 * restores its earlier annotations, and with them the approval that had let that roll through.
 */
function rollbackItems(state: WorkloadState): string[] {
  return rolledBackChanges(state).size > 0 ? [`rolled-back@${state.roll?.at ?? 1}`] : [];
}

/** The annotation that approves the changes which wait now. Empty if there are none. */
export function approvalFor(state: WorkloadState): string {
  const versionOf = ({ seen, staleAt, version }: SourceEntry): Version => seen?.version ?? staleAt ?? version;
  const items = waitingEntries(state).map(([id, entry]) => `${id}@${versionOf(entry)}`);
  return [...items, ...rollbackItems(state)].join();
}

/** A roll carries every pending change, so it is approved only if each of them is. */
export function isApproved(state: WorkloadState): boolean {
  const { approval } = state.workload;
  if (approval === undefined || !rollbackItems(state).every((item) => approval.split(",").includes(item))) return false;
  const approved = new Map(
    Array.from(approval.matchAll(/([^,@]{1,400})@([1-9]\d*)/g), ([, id, version]) => [id, version]),
  );
  const entries = waitingEntries(state);
  return entries.length > 0 && entries.every(([id, { pending, version }]) => {
    const upTo = approved.get(id);
    return upTo !== undefined && !isNewer(pending?.last.latest ?? version, upTo);
  });
}

/**
 * The changes that the next roll carries. One that was rolled back is left out, so that it cannot keep a rotated Secret
 * from the pods. If no other is pending, all are returned, and a gate holds them.
 */
export function withoutRolledBack<T>(state: WorkloadState, changes: T[], idOf: (change: T) => SourceId): T[] {
  if (!state.pins || isApproved(state)) return changes;
  const rolledBack = rolledBackChanges(state);
  const others = changes.filter((change) => !rolledBack.has(idOf(change)));
  return others.length > 0 ? others : changes;
}
