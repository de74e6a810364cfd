/** Each PATCH that reroll makes, built from the cache and guarded so that it applies once or not at all. */

import { annotate, type Operation, toJsonPatch, under } from "../api/json_patch.ts";
import type { ApiRequest } from "../api/types.ts";
import { timestamp } from "../base/clock.ts";
import type { AnnotationNames } from "../options/settings.ts";
import { addressOf, RECORD_ANNOTATION, type Workload } from "../workload/workload.ts";
import type { Marking } from "./markers.ts";

type Annotations = [key: string, value: string | undefined][];

/** A retry, or a second leader, finds the generation or the record changed. Writes to the status change neither. */
function guarded(workload: Workload, annotations: Annotations, operations: readonly Operation[]): ApiRequest {
  const { uid, generation, hasAnnotations, stored } = workload;
  const guards: Operation[] = [
    { op: "test", path: ["metadata", "uid"], value: uid },
    { op: "test", path: ["metadata", "generation"], value: generation || null },
  ];
  if (hasAnnotations) {
    guards.push({ op: "test", path: ["metadata", "annotations", RECORD_ANNOTATION], value: stored ?? null });
  }
  const patch = [...guards, ...annotate(["metadata"], hasAnnotations, new Map(annotations)), ...operations];
  return { ...addressOf(workload), method: "PATCH", body: toJsonPatch(patch) };
}

/** Whether a write built from `cached` would pass its guards on `live`. If so, a refusal was the server's own. */
export function guardsHold(cached: Workload, live: Workload): boolean {
  return cached.uid === live.uid && cached.generation === live.generation && cached.stored === live.stored &&
    cached.hasAnnotations === live.hasAnnotations;
}

function recording(workload: Workload, record: string | undefined): Annotations {
  return record === workload.stored ? [] : [[RECORD_ANNOTATION, record]];
}

export function saveRequest(workload: Workload, record: string | undefined): ApiRequest {
  return guarded(workload, recording(workload, record), []);
}

/** The markers, the record and the start of a `pause-period`, in one write. A pause that is under way keeps its deadline. */
export function rollRequest(
  workload: Workload,
  marking: Marking,
  record: string | undefined,
  names: AnnotationNames,
  now: number,
): ApiRequest {
  const annotations = recording(workload, record);
  const operations = under(workload.kind.templatePath, marking.operations);
  if (workload.pause?.periodMs !== undefined && !workload.progress.paused) {
    annotations.push([names.pausedAtAnnotation, timestamp(now)]);
    operations.push({ op: "add", path: ["spec", "paused"], value: true });
  }
  return guarded(workload, annotations, operations);
}

/** Argo evicts the pods that were created before this time, which has whole seconds and must differ from the last. */
export function nextRestartAt({ argo }: Workload, now: number): string {
  const nextSecond = Math.floor(now / 1000) * 1000 + 1000;
  const last = Date.parse(argo?.restartAt ?? "");
  const isRecent = last >= nextSecond && last < nextSecond + 60_000;
  return timestamp(isRecent ? last + 1000 : nextSecond);
}

export function restartRequest(workload: Workload, restartAt: string, record: string | undefined): ApiRequest {
  return guarded(workload, recording(workload, record), [{ op: "add", path: ["spec", "restartAt"], value: restartAt }]);
}

/** Where the pause is no longer ours, only `paused-at` goes. */
export function resumeRequest(workload: Workload, names: AnnotationNames): ApiRequest {
  const unpause: Operation[] = workload.pause?.ours ? [{ op: "add", path: ["spec", "paused"], value: false }] : [];
  return guarded(workload, [[names.pausedAtAnnotation, undefined]], unpause);
}
