/** Which workloads come before another one, by the annotation `reroll.dev/stage`. */
import { type SourceId, sourceId } from "../source/id.ts";
import type { SourceRef } from "../source/source.ts";
import type { ClusterView, WorkloadState } from "./state.ts";

const isLower = (a: number | undefined, b: number | undefined): boolean => a !== undefined && b !== undefined && a < b;

/** Whether `other` is of an earlier stage. Between namespaces, only the namespaces' own annotations count. */
export function isEarlierStage(other: WorkloadState, state: WorkloadState, view: ClusterView): boolean {
  const [theirs, own] = [view.policyOf(other.workload), view.policyOf(state.workload)];
  return other.workload.namespace === state.workload.namespace
    ? isLower(theirs.stage, own.stage)
    : isLower(theirs.namespaceStage, own.namespaceStage);
}

/** The id of the source of `other` that is this one, or that has its kind, its name and its data. */
export function sameSourceOf(other: WorkloadState, ref: SourceRef, view: ClusterView): SourceId | undefined {
  const { namespace } = other.workload;
  const [same, namesake] = [ref, { ...ref, namespace }];
  if (other.sources.has(sourceId(same, namespace))) return sourceId(same, namespace);
  const [ours, theirs] = [view.getSource(same)?.source, view.getSource(namesake)?.source];
  const hasSameData = ours && theirs && ours.digest === theirs.digest && ours.deleted === theirs.deleted;
  return hasSameData && other.sources.has(sourceId(namesake, namespace)) ? sourceId(namesake, namespace) : undefined;
}
