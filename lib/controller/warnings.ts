import type { Subject } from "../api/types.ts";
import type { Report } from "../occurrence.ts";
import { MAX_OUTGOING } from "../record/observe.ts";
import { changesOf } from "../record/sources.ts";
import { debtsOf, type Finding, type Knowledge, type World } from "../record/state.ts";
import { MAX_REMEMBERED_KEYS } from "../source/history.ts";
import { sourceId, sourceRef } from "../source/id.ts";
import { MAX_MOUNTS_TOLD_APART } from "../workload/references.ts";
import { RECORD_ANNOTATION } from "../workload/workload.ts";

/** An undo or a `kubectl replace` alters the record once. Only a writer that keeps at it is worth a Warning. */
const WARN_FROM_ALTERATION = 3;

/** Reports what another writer has done to a workload, for the nth time in a row. */
export function tellOf(finding: Finding, workload: Subject, times: number, report: Report): void {
  switch (finding.type) {
    case "superseded":
      return report({ type: "superseded", workload, causes: finding.causes });
    case "reverted": {
      const message =
        "Another writer took reroll's change back before its rollout had finished, so pods may still run on old data. " +
        "It will not be written again. If an operator owns this template, set reroll.dev/reload-strategy: evict.";
      return report({ type: "warning", workload, reason: "Reverted", message });
    }
    case "recordAltered": {
      if (times < WARN_FROM_ALTERATION) return;
      const message = `Another writer keeps removing or altering ${RECORD_ANNOTATION}. ` +
        "Make it ignore that annotation, or set reroll.dev/state: memory.";
      return report({ type: "warning", workload, reason: "RecordAltered", message });
    }
  }
}

export function* limitsPassed(knowledge: Knowledge, world: World): Generator<string> {
  const { workload, sources, outgoing } = knowledge;
  const { namespace, template, progress } = workload;
  const overMounted = template.references.some((reference) =>
    reference.overMounted && sources.has(sourceId({ ...reference, namespace }, namespace))
  );
  if (overMounted && world.policyOf(workload).compare === "consumed") {
    yield `A volume has more than ${MAX_MOUNTS_TOLD_APART} mounts, so keys of it that are not mounted count too`;
  }
  if (isOwedForUnnamedKeys(knowledge, world)) {
    yield `More than ${MAX_REMEMBERED_KEYS} keys of a source have changed, so keys that are ignored count too`;
  }
  if (outgoing?.size === MAX_OUTGOING && sources.size > 0 && progress.replaces === "all") {
    yield `The template has changed ${MAX_OUTGOING} times without a finished rollout, ` +
      "so going back to a later one may leave its pods on old data";
  }
}

/** The keys that count hold what they held, but a history that no longer names its keys cannot vouch for the meantime. */
function isOwedForUnnamedKeys(knowledge: Knowledge, world: World): boolean {
  const unnamed = debtsOf(knowledge).filter(([id, { last }]) => {
    const ref = sourceRef(id, knowledge.workload.namespace);
    return ref && world.sight(ref)?.source?.history?.anyKey === last;
  }).map(([, debt]) => debt);
  return unnamed.length > 0 &&
    changesOf(knowledge, world).some(({ debt, got, current }) =>
      unnamed.includes(debt) && got.part !== undefined && got.part.digest === current.part?.digest
    );
}
