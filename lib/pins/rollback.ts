/** Which pins a failed rollout goes back to, and which data then waits as rolled back. */

import { inheritedAlerts } from "../delivery/alerts.ts";
import { rolloutOf } from "../delivery/by_rollout.ts";
import type { Delivery } from "../record/delivery.ts";
import { withRollback } from "../record/history.ts";
import { type GoodState, MAX_REJECTED, type PinRecord } from "../record/pins.ts";
import type { WorkloadState } from "../record/state.ts";
import type { SourceId } from "../source/id.ts";
import { formatPins, parsePins, pinsMarker } from "../workload/pins.ts";
import { unpinnedDigestOf, unpinnedSources } from "./good.ts";
import { dataOf, holdSameData, idOfConfigMap, isCopyOf, withData } from "./names.ts";
import { withNextRevision, withRevisionBetween } from "./release.ts";

/** Why data counts as rolled back although no delivery of it has failed. */
export const UNDONE = "someone undid the roll";

/** Why going back to the last good pins would not help the present rollout, or might do harm. Undefined if it would. */
export type WhyNoRollback = "no-good-state" | "pins-ignored" | "other-spec" | "same-pins" | "unpinned-changed";

export function whyNoRollback(state: WorkloadState): WhyNoRollback | undefined {
  const { pins, workload: { template }, delivery } = state;
  const { good, ignored } = pins ?? {};
  if (ignored) return "pins-ignored";
  if (!good || template.pins === undefined) return "no-good-state";
  if (good.spec !== template.spec) return "other-spec";
  if (good.pins === template.pins) return "same-pins";
  // The good pins have never run with that data and may fail on it. So reroll goes back to them only if no old pod
  // serves.
  const mayServe = !delivery?.bake && state.oldPodServes !== false;
  return mayServe && hasUnpinnedChange(state, good) ? "unpinned-changed" : undefined;
}

function hasUnpinnedChange(state: WorkloadState, { unpinned }: GoodState): boolean {
  const isPending = unpinnedSources(state).some((id) => state.sources.get(id)?.stale);
  return isPending || (unpinned === undefined ? carriesUnpinnedSource(state) : unpinned !== unpinnedDigestOf(state));
}

/** The pins to go back to if the present rollout fails. */
export const lastGoodPins = (state: WorkloadState): string | undefined =>
  whyNoRollback(state) ? undefined : state.pins?.good?.pins;

/**
 * Marks the pending changes that were rolled back. Nothing tells which of several changes was at fault,
 * so all of one rollback may be tried again once any of them has been mended.
 */
export function markRolledBack({ pins, sources, workload }: WorkloadState): void {
  if (!pins) return;
  const changes = new Map<SourceId, string>();
  for (const { pins: text, why } of pins.rejected) {
    const isUnmended = ([name, copy]: [string, string]) => {
      const { pending, digest = "", stale } = sources.get(idOfConfigMap(name)) ?? {};
      // After an undo, the keys that changed may not count any more.
      return stale
        ? holdSameData(pending?.pin?.data, dataOf(pins, copy))
        : isCopyOf(workload.uid, [name, copy], digest);
    };
    const members = parsePins(text);
    if (members.entries().every(isUnmended)) {
      for (const name of members.keys()) changes.set(idOfConfigMap(name), why);
    }
  }
  // A change that was only rolled back together with a mended one shares that one's debounce.
  const latest = Math.max(...sources.values().map(({ pending }) => pending?.since ?? 0));
  for (const [id, entry] of sources) {
    const rolledBack = changes.get(id);
    if (entry.pending && entry.pending.rolledBack !== rolledBack) {
      sources.set(id, {
        ...entry,
        pending: { ...entry.pending, rolledBack, since: rolledBack ? entry.pending.since : latest },
      });
    }
  }
}

/** Whether a rollback or an undo took a copy with this data out of the pod template. */
export function wasRolledBack({ pins }: WorkloadState, name: string, data: string): boolean {
  return pins?.rejected.some((rejected) => {
    const copy = parsePins(rejected.pins).get(name);
    return copy !== undefined && holdSameData(dataOf(pins, copy), data);
  }) ?? false;
}

/**
 * Whether the delivery carries a change of a source without a pin, such as a Secret. The pins then cannot serve as its
 * marker, because a pod can have those pins and still lack that change.
 */
export function carriesUnpinnedSource({ delivery, pins, sources }: WorkloadState): boolean {
  const pinned = new Set(parsePins(pins?.current).keys().map(idOfConfigMap));
  return delivery?.sources.some((id) => sources.has(id) && !pinned.has(id)) ?? false;
}

/** The fields of the state once the pod template has gone from its present pins back to `target`. */
export function afterRollback(state: WorkloadState, target: string, why: string, now: number) {
  const { current = "", rejected = [] } = state.pins ?? {};
  const kept = parsePins(target);
  const takenOut = [...parsePins(current)].filter(([name, copy]) => {
    const earlier = kept.get(name);
    return earlier === undefined || !holdSameData(dataOf(state.pins, earlier), dataOf(state.pins, copy));
  });
  const sources = takenOut.map(([name]) => idOfConfigMap(name));
  const { sources: carried = sources, changedAt = 0 } = state.delivery ?? {};
  const way = rolloutOf(state)?.way;
  // The marker of a Secret's roll stays in the pod template, and still shows which pods have that change.
  const keepsMarker = carriesUnpinnedSource(state) || (way?.marker !== undefined && way.marker !== pinsMarker(current));
  return {
    pins: {
      ...state.pins,
      current: target,
      rejected: [...rejected, ...takenOut.length > 0 ? [{ pins: formatPins(takenOut) ?? "", why }] : []].slice(
        -MAX_REJECTED,
      ),
    },
    delivery: {
      sources: carried,
      at: now,
      changedAt,
      alerts: inheritedAlerts(state.delivery),
      way: { ...way, name: "rollout", marker: keepsMarker ? way?.marker : pinsMarker(target) },
    },
    history: withRollback(state.history, sources),
  } satisfies Partial<WorkloadState>;
}

/**
 * `state.pins` once a roll has written these pins. `described` has the data of its new copies. Data that is tried
 * again, or whose pin is removed, is no longer rejected.
 */
export function afterPinning(
  state: WorkloadState,
  text: string | undefined,
  described: ReadonlyMap<string, string>,
): PinRecord {
  const { pins } = state;
  const written = parsePins(text);
  const isRetried = ([name, copy]: [string, string]) => {
    const now = written.get(name);
    return now === undefined || holdSameData(described.get(now) ?? dataOf(pins, now), dataOf(pins, copy));
  };
  const rejected = pins?.rejected.filter((set) => !parsePins(set.pins).entries().every(isRetried)) ?? [];
  return withData(withNextRevision(state, withRevisionBetween(state, { ...pins, current: text, rejected })), described);
}

/** Whether this stored delivery is a rollback that came after `since`, and that the state does not have yet. */
export function isUnseenRollback(state: WorkloadState, stored: Delivery, since: number): boolean {
  const marker = rolloutOf({ delivery: stored })?.way.marker;
  return marker !== rolloutOf(state)?.way.marker && marker === pinsMarker(state.workload.template.pins ?? "") &&
    stored.at > since;
}
