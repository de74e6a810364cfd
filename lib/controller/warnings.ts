import type { ObjectReference } from "../api/types.ts";
import { quote } from "../base/text.ts";
import type { Wait } from "../decide/plan.ts";
import type { Rollout } from "../decide/rollout.ts";
import type { Report } from "../occurrence.ts";
import { FORMAT_VERSION, MAX_STORED_SOURCES } from "../record/format.ts";
import { MAX_OUTGOING } from "../record/observe.ts";
import { changesOf } from "../record/sources.ts";
import {
  type ClusterView,
  type ExternalChange,
  pendingChanges,
  whyInMemory,
  type WorkloadState,
} from "../record/state.ts";
import { MAX_REMEMBERED_KEYS } from "../source/history.ts";
import { sourceId, sourceRef } from "../source/id.ts";
import { MAX_MOUNTS_TOLD_APART } from "../workload/references.ts";
import { RECORD_ANNOTATION } from "../workload/workload.ts";

/** An undo or a `kubectl replace` alters the record once. Only a writer that keeps at it is worth a Warning. */
const WARN_FROM_ALTERATION = 3;

/** Reports what another writer has done to a workload, for the nth time in a row. */
export function tellOf(externalChange: ExternalChange, workload: ObjectReference, times: number, report: Report): void {
  switch (externalChange.type) {
    case "superseded":
      return report({ type: "superseded", object: workload, causes: externalChange.causes });
    case "reverted": {
      const message =
        "Another writer took reroll's change back before its rollout had finished, so pods may still run on old data. " +
        "It will not be written again. If an operator owns this template, set reroll.dev/reload-strategy: evict.";
      return report({ type: "warning", object: workload, reason: "Reverted", message });
    }
    case "recordAltered": {
      if (times < WARN_FROM_ALTERATION) return;
      const message = `Another writer keeps removing or altering ${RECORD_ANNOTATION}. ` +
        "Make it ignore that annotation, or set reroll.dev/state: memory.";
      return report({ type: "warning", object: workload, reason: "RecordAltered", message });
    }
  }
}

export function* limitsPassed(state: WorkloadState, view: ClusterView): Generator<string> {
  const { workload, sources, outgoing } = state;
  const { namespace, template, progress } = workload;
  const overMounted = template.references.some((reference) =>
    reference.overMounted && sources.has(sourceId({ ...reference, namespace }, namespace))
  );
  if (overMounted && view.policyOf(workload).compare === "consumed") {
    yield `A volume has more than ${MAX_MOUNTS_TOLD_APART} mounts, so keys of it that are not mounted count too`;
  }
  if (isOwedForUnnamedKeys(state, view)) {
    yield `More than ${MAX_REMEMBERED_KEYS} keys of a source have changed, so keys that are ignored count too`;
  }
  if (outgoing?.size === MAX_OUTGOING && sources.size > 0 && progress.replaces === "all") {
    yield `The template has changed ${MAX_OUTGOING} times without a finished rollout, ` +
      "so going back to a later one may leave its pods on old data";
  }
}

/** The keys that count hold what they held, but a history that no longer names its keys cannot vouch for the meantime. */
function isOwedForUnnamedKeys(state: WorkloadState, view: ClusterView): boolean {
  const unnamed = pendingChanges(state).filter(([id, { last }]) => {
    const ref = sourceRef(id, state.workload.namespace);
    return ref && view.getSource(ref)?.source?.history?.anyKey === last;
  }).map(([, pending]) => pending);
  return unnamed.length > 0 &&
    changesOf(state, view).some(({ pending, got, current }) =>
      unnamed.includes(pending) && got.part !== undefined && got.part.digest === current.part?.digest
    );
}

export interface Conditions {
  readonly wait: Wait | undefined;
  readonly rollout: Rollout;
  /** Why the API server would not store the record. */
  readonly refusal: string | undefined;
}

type Warning = readonly [reason: string, message: string];

const NO_CATCHING_UP = "so a change made while reroll is down will be missed";

export function* warningsOf(
  state: WorkloadState,
  { wait, rollout, refusal }: Conditions,
  view: ClusterView,
): Generator<Warning> {
  for (const mistake of state.workload.mistakes) yield ["InvalidAnnotation", mistake];
  if (state.annotation === "unreadable") {
    yield ["UnreadableRecord", `${RECORD_ANNOTATION} cannot be read, and counts as no record`];
  }

  const inMemory = whyInMemory(state, view.policyOf(state.workload));
  if (inMemory === "newer") {
    yield [
      "RecordInMemory",
      `${RECORD_ANNOTATION} is of a format newer than ${FORMAT_VERSION} and is left alone, ${NO_CATCHING_UP}`,
    ];
  }
  if (inMemory === "size") {
    yield ["RecordInMemory", `More than ${MAX_STORED_SOURCES} sources are too many to record, ${NO_CATCHING_UP}`];
  }
  if (state.hasUntriedSources) {
    yield ["TooCostly", `Its patterns are too costly to try on every source of the namespace, ${NO_CATCHING_UP}`];
  }
  for (const message of limitsPassed(state, view)) yield ["PastLimit", message];
  if (refusal) yield ["RecordInMemory", `The record cannot be saved, ${NO_CATCHING_UP}: ${refusal}`];

  if (wait?.reason === "flapping") {
    yield [
      "Flapping",
      "Its sources keep changing, so its rolls are spaced out. The last change will still be rolled.",
    ];
  }
  if (wait?.reason === "suspended") yield ["Suspended", `No run was started: ${wait.detail}`];
  const templateOwner = state.workload.argo?.workloadRef;
  if (templateOwner?.kind === "Deployment" && state.workload.followRules && !state.workload.templateOwner) {
    yield [
      "InvalidAnnotation",
      `workloadRef names the Deployment ${quote(templateOwner.name)}, which reroll cannot see`,
    ];
  }
  if (rollout.state === "stale-pods") {
    const why = state.workload.progress.paused
      ? "it is paused: resume it"
      : "its update strategy replaces no pods: delete them, or set reroll.dev/reload-strategy: evict";
    yield ["StalePods", `The template has changed, but the pods keep the old data, as ${why}`];
  }
}
