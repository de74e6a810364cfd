/** The limits that a workload has passed without being at fault in its annotations, where that changes what rolls. */

import { MAX_REMEMBERED_KEYS } from "../source/history.ts";
import { sourceId, sourceRef } from "../source/id.ts";
import { MAX_MOUNTS_TOLD_APART } from "../workload/references.ts";
import { MAX_OUTGOING } from "./observe.ts";
import { changesOf } from "./sources.ts";
import { debtsOf, type Knowledge, type World } from "./state.ts";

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
