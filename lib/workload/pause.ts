/**
 * Reads the `pause-period` and `paused-at` annotations. With `pause-period`, reroll pauses a Deployment when it rolls
 * it and resumes it after that period, so that several changes cause one rollout.
 */

import type { KubeObject } from "../api/types.ts";
import { dig } from "../base/json.ts";
import { parseDuration } from "../options/duration.ts";
import type { AnnotationNames } from "../options/settings.ts";
import { isPaused } from "./progress.ts";

/** The state of a Deployment's `pause-period` and `paused-at` annotations. */
export interface Pause {
  /** Undefined if `pause-period` is missing or is not a duration. */
  readonly periodMs: number | undefined;
  /** `paused-at` in Unix milliseconds. An unreadable time becomes 0, so that the pause is overdue. */
  readonly pausedAt: number | undefined;
  /** True if the Deployment is paused, and reroll or Reloader paused it. False if its owner did. */
  readonly pausedByReroll: boolean;
}

/**
 * Whether some field manager owns `spec.paused` but not the `paused-at` annotation. reroll and Reloader write both
 * together, so that manager is someone else. The annotation alone proves nothing: it may be left over from an earlier
 * pause.
 */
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
    pausedByReroll: pausedAt !== undefined && isPaused(object) &&
      !isPausedByOwner(object, names.pausedAtAnnotation),
  };
}

/**
 * When reroll should remove `paused-at`, and resume the Deployment if reroll or Reloader paused it. 0 means now.
 * Undefined if there is no `paused-at`.
 */
export function resumeAt(pause: Pause | undefined): number | undefined {
  if (pause?.pausedAt === undefined) return undefined;
  return pause.pausedByReroll && pause.periodMs !== undefined ? pause.pausedAt + pause.periodMs : 0;
}
