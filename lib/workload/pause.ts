/** A Deployment's `pause-period`, and the pause that it may have caused. */

import type { KubeObject } from "../api/types.ts";
import { dig } from "../base/json.ts";
import { parseDuration } from "../options/duration.ts";
import type { AnnotationNames } from "../options/settings.ts";

export interface Pause {
  /** None where the annotation is missing or malformed. */
  readonly periodMs: number | undefined;
  /** From `paused-at`. A time that cannot be read is long past. */
  readonly pausedAt: number | undefined;
  /** Paused by reroll or Reloader, and not by the Deployment's owner. */
  readonly ours: boolean;
}

/** `paused-at` can outlive our pause. Ours is the one whose writer also wrote that annotation. */
function isPausedByOwner({ metadata }: KubeObject, pausedAtAnnotation: string): boolean {
  return (metadata.managedFields ?? []).some(({ fieldsV1 }) =>
    dig(fieldsV1, "f:spec", "f:paused") !== undefined &&
    dig(fieldsV1, "f:metadata", "f:annotations", `f:${pausedAtAnnotation}`) === undefined
  );
}

export function readPause(object: KubeObject, names: AnnotationNames): Pause | undefined {
  const period = object.metadata.annotations?.[names.pausePeriodAnnotation];
  const pausedAt = object.metadata.annotations?.[names.pausedAtAnnotation];
  if (period === undefined && pausedAt === undefined) return undefined;
  return {
    periodMs: period === undefined ? undefined : parseDuration(period),
    pausedAt: pausedAt === undefined ? undefined : Date.parse(pausedAt) || 0,
    ours: pausedAt !== undefined && dig(object, "spec", "paused") === true &&
      !isPausedByOwner(object, names.pausedAtAnnotation),
  };
}

/** When `paused-at` is due to go, and with it our pause. */
export function resumeAt(pause: Pause | undefined): number | undefined {
  if (pause?.pausedAt === undefined) return undefined;
  return pause.ours && pause.periodMs !== undefined ? pause.pausedAt + pause.periodMs : 0;
}
