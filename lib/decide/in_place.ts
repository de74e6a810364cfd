/** For the strategy `in-place`: whether a change can reach the pods without a restart, and which pods are next. */
import type { KubeObject } from "../api/types.ts";
import type { Reload } from "../record/format.ts";
import type { Change } from "../record/sources.ts";
import type { ClusterView, WorkloadState } from "../record/state.ts";
import { type SourceId, sourceId } from "../source/id.ts";
import type { Source, SourceRef } from "../source/source.ts";
import { HAPPENED } from "../source/wording.ts";
import { readPod } from "../workload/pod.ts";
import { type ContainerUse, containerUses } from "../workload/uses.ts";
import type { Workload } from "../workload/workload.ts";

export const REFRESHED_ANNOTATION = "reroll.dev/refreshed";

/** A kubelet refreshes a pod's files within a fraction of this time after a write to the pod. */
export const CALL_AFTER_MS = 2000;
/** How many pods one step takes. With the pauses between steps, that bounds the pace. */
const PODS_PER_STEP = { withEndpoint: 10, without: 25 };

const THROUGH = { "variable": "a variable", "subPath": "a subPath mount", "init container": "an init container" };

/** The uses of one source by any of these pod specs. */
export function usesOf({ kind, name }: SourceRef, podSpecs: readonly unknown[]): ContainerUse[] {
  return podSpecs.flatMap((spec) => [...containerUses(spec)]).filter((use) => use.kind === kind && use.name === name);
}

/** Why no change of this source can be delivered in place. */
export function whySourceNeedsRestart(
  source: Source,
  workload: Workload,
  uses: readonly ContainerUse[],
): string | undefined {
  const id = sourceId(source, workload.namespace);
  if (source.kind === "SecretProviderClass") return `the CSI driver refreshes ${id} in each pod at its own time`;
  if (source.immutable) return `${id} is immutable, so no kubelet refreshes it`;
  return source.namespace === workload.namespace && uses.length > 0 ? undefined : `no container refers to ${id}`;
}

/** Why a change of this key needs a restart. An undefined key stands for a change whose keys are unknown. */
export function whyKeyNeedsRestart(
  id: SourceId,
  key: string | undefined,
  uses: readonly ContainerUse[],
): string | undefined {
  for (const { via, keys, container } of uses) {
    if (via === "volume" || (key !== undefined && keys && !keys.includes(key))) continue;
    const how = `reaches the container ${container} through ${THROUGH[via]}`;
    return key === undefined
      ? `reroll did not see which keys of ${id} changed, and one ${how}`
      : `the key ${key} of ${id} ${how}`;
  }
}

/** Why these changes need a roll. Undefined if refreshing the pods' files delivers them all. */
export function whyRestartIsNeeded(
  state: WorkloadState,
  changes: readonly Change[],
  podSpecs: readonly unknown[],
  view: ClusterView,
): string | undefined {
  if (state.reload?.restartBecause) return state.reload.restartBecause;
  if (state.sent || state.eviction) return "the pods are still being replaced for an earlier change";
  for (const { id, cause, pending, knowsKeys } of changes) {
    const source = view.getSource(cause)?.source;
    if (!source || cause.what !== "changed") return `${id} ${HAPPENED[cause.what]}`;
    if (pending.replacesImmutable) return `${id} was immutable, so no kubelet refreshes it`;
    const uses = usesOf(cause, podSpecs);
    const why = whySourceNeedsRestart(source, state.workload, uses) ??
      (knowsKeys ? cause.keys : [undefined]).map((key) => whyKeyNeedsRestart(id, key, uses)).find(Boolean);
    if (why) return why;
  }
}

/** How far a reload has come with one pod. The pod's annotation holds it as `TOKEN CALLS TIME`. */
export interface PodProgress {
  readonly calls: number;
  /** When the pod was annotated, in Unix milliseconds. */
  readonly at: number;
}

export const formatProgress = ({ token }: Reload, { calls, at }: PodProgress): string => `${token} ${calls} ${at}`;

/** Undefined if the pod has not been annotated for this reload. */
export function progressOf({ metadata }: KubeObject, { token }: Reload): PodProgress | undefined {
  const [, written, calls, at] = /^(\S+) ([012]) (\d+)$/.exec(metadata.annotations?.[REFRESHED_ANNOTATION] ?? "") ?? [];
  return written === token ? { calls: Number(calls), at: Number(at) } : undefined;
}

export type ReloadStep =
  | { readonly type: "annotate" | "call"; readonly pods: readonly KubeObject[] }
  | { readonly type: "wait"; readonly inMs: number }
  | { readonly type: "done" };

/** `pods` are the workload's own. One that was created after the change has started with it. */
export function nextReloadStep(
  pods: readonly KubeObject[],
  reload: Reload,
  hasEndpoint: boolean,
  now: number,
): ReloadStep {
  const old = pods.map((object) => ({ object, pod: readPod(object), progress: progressOf(object, reload) }))
    .filter(({ pod }) => !pod.terminating && pod.createdAt <= reload.changedAt)
    // Only a pod that is ready can show that the app takes the change.
    .sort((a, b) => Number(b.pod.ready) - Number(a.pod.ready));
  const take = (some: typeof old, count: number) => some.slice(0, count).map(({ object }) => object);
  const round = reload.secondCallAt === undefined ? 1 : 2;

  const uncalled = old.filter(({ progress }) => hasEndpoint && progress && progress.calls < round);
  if (uncalled.length > 0) {
    const inMs = Math.max(...uncalled.map(({ progress }) => (progress?.at ?? 0) + CALL_AFTER_MS - now));
    return inMs > 0 && inMs <= CALL_AFTER_MS
      ? { type: "wait", inMs }
      : { type: "call", pods: take(uncalled, PODS_PER_STEP.withEndpoint) };
  }
  const untouched = old.filter(({ progress }) => !progress);
  if (untouched.length === 0) return { type: "done" };
  // The first pod goes alone, so that a file which the app refuses is hurried to no other.
  const count = !hasEndpoint ? PODS_PER_STEP.without : untouched.length === old.length ? 1 : PODS_PER_STEP.withEndpoint;
  return { type: "annotate", pods: take(untouched, count) };
}
