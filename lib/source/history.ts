/** When a source was seen to change. It lets any entry of any age be judged by its version alone. */

import { isNewer, type Version } from "../api/resource_version.ts";
import { detach } from "../base/memory.ts";
import { changedKeys } from "../hash/keys.ts";
import type { ChangePoint, History, Source } from "./source.ts";

export interface Arrival {
  readonly by: "watch" | "list";
  readonly sequence: number;
  readonly at: number;
}

export const MAX_REMEMBERED_KEYS = 1000;
const NO_HISTORY: History = { keys: new Map() };

/** The moment of a change that was still to come at version `after`, and had happened by `version`. */
export function changePointOf(after: Version, version: Version, { by, sequence, at }: Arrival): ChangePoint {
  const earliest = by === "list" && isNewer(version, after) ? String(BigInt(after) + 1n) : version;
  return { earliest, latest: version, sequence, at };
}

export function withChangedKeys(history = NO_HISTORY, changed: readonly string[], point: ChangePoint): History {
  if (changed.length === 0) return history;
  const latest = changed.slice(0, MAX_REMEMBERED_KEYS).map((key) => [detach(key), point] as const);
  const keys = new Map([...history.keys, ...latest]);
  if (Math.max(keys.size, changed.length) <= MAX_REMEMBERED_KEYS) return { ...history, keys };
  const forgotten = changed.length > MAX_REMEMBERED_KEYS ? point : lastChange(history, () => true);
  return { ...history, keys: new Map(latest), anyKey: forgotten };
}

/** `next`, as the state that follows `previous`. `feedVersion` is as far as the feed had come before. */
export function applyUpdate(
  previous: Source | undefined,
  next: Source,
  arrival: Arrival,
  feedVersion: Version,
): Source {
  const point = changePointOf(previous?.version ?? feedVersion, next.version, arrival);
  if (!previous) return { ...next, history: { ...NO_HISTORY, appeared: point } };

  const rewound = isNewer(previous.version, next.version);
  const replaced = previous.deleted || previous.uid !== next.uid;
  if (!rewound && !replaced && previous.digest === next.digest) {
    return { ...previous, version: next.version, sourceAnnotations: next.sourceAnnotations };
  }
  // After a restore of etcd, the versions that we remember will be given out again.
  const past = rewound ? undefined : previous.history;
  const history = withChangedKeys(past, changedKeys(previous.keys, next.keys), point);
  if (!replaced) return { ...next, history };
  return {
    ...next,
    history: { ...history, appeared: point, vanished: past && previous.deleted && past.vanished || point },
  };
}

export function applyDelete(previous: Source, version: Version, arrival: Arrival): Source {
  const past = isNewer(previous.version, version) ? undefined : previous.history;
  const history = { ...NO_HISTORY, ...past, vanished: changePointOf(previous.version, version, arrival) };
  return { ...previous, version, dataVersion: version, dataSequence: arrival.sequence, deleted: true, history };
}

export function later(a: ChangePoint | undefined, b: ChangePoint | undefined): ChangePoint | undefined {
  return a && b ? (b.sequence > a.sequence ? b : a) : a ?? b;
}

export function lastChange(history: History | undefined, counts: (key: string) => boolean): ChangePoint | undefined {
  let last = history?.anyKey;
  for (const [key, point] of history?.keys ?? []) if (counts(key)) last = later(last, point);
  return last;
}

export function keysChangedSince(source: Source, version: Version, counts: (key: string) => boolean): string[] {
  return [...source.history?.keys ?? []]
    .filter(([key, point]) => isNewer(point.latest, version) && counts(key))
    .map(([key]) => key)
    .sort();
}
