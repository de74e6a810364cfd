/** Begins a delivery by eviction. The pod template stays as it is, and `steps/deliver.ts` evicts the pods. */

import { failedWith } from "../../api/errors.ts";
import { bakesOnNextPods } from "../../delivery/bake.ts";
import { planBareEviction } from "../../delivery/bare_pods.ts";
import { NOTHING_TO_EVICT, planEviction } from "../../delivery/by_eviction.ts";
import { noteArrivalBeforeRoll } from "../../delivery/delivery.ts";
import { readsOtherCopies } from "../../delivery/ways.ts";
import { notePodsBeforeRoll } from "../../observe/from_pods.ts";
import { commitRoll } from "../../observe/roll.ts";
import type { Occurrence } from "../../occurrence.ts";
import { staleEntriesOf, withChanges } from "../../record/change.ts";
import { ownedPods } from "../../tracker/pods.ts";
import { ownsBarePods } from "../../workload/kinds.ts";
import { referenceOf } from "../../workload/workload.ts";
import { DONE } from "../steps/step.ts";
import { begin, isSameForRoll, type Roller } from "./roller.ts";

export const MISSING_RIGHTS: Occurrence = {
  type: "missingRight",
  right: "list pods, get replicasets and create pods/eviction",
  cost: "workloads with the reload strategy evict keep their old pods",
};

export const byEviction: Roller = async (input) => {
  const { step, workload, planRoll } = input;
  const { api, tracker, state, report } = step;
  const pods = await ownedPods(api, workload, ownsBarePods(workload.kind)).catch((error) => {
    if (failedWith(error, "forbidden")) report(MISSING_RIGHTS);
    throw error;
  });
  if (!isSameForRoll(workload, state.workload)) return DONE;
  notePodsBeforeRoll(state, pods);
  noteArrivalBeforeRoll(state, pods, tracker);
  const { immutable, changes } = planRoll();
  const shouldHavePods = workload.kind.name === "custom" && !ownsBarePods(workload.kind) &&
    workload.progress.replicas !== 0;
  if (shouldHavePods && pods.every(({ terminating }) => terminating)) {
    // A retry would not help, so drop the pending changes and warn instead of reporting a roll.
    commitRoll(state, planRoll(), tracker);
    const message =
      "reroll found no pod that this workload owns, so it evicted none. Use another reroll.dev/reload-strategy.";
    report({ type: "warning", object: referenceOf(workload), reason: "StalePods", message });
    return DONE;
  }
  // A pod that was created after the change can have old data too: a kubelet's copy of an immutable source, or reroll's.
  const isAnyOld = immutable || pods.some((pod) => readsOtherCopies(pod, { state }));
  const changedAt = isAnyOld ? Infinity : withChanges(state.delivery, staleEntriesOf(changes)).changedAt;
  const withoutPods = bakesOnNextPods({ state, view: tracker }) ? NOTHING_TO_EVICT : undefined;
  const way = ownsBarePods(workload.kind)
    ? planBareEviction(state, pods, staleEntriesOf(changes), changedAt, tracker)
    : planEviction(pods, changedAt);
  return await begin(input, planRoll(way ?? withoutPods));
};
