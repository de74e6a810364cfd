/** Delivers a change by evicting the workload's old pods, one at a time. The pod template stays as it is. */

import { failedWith } from "../../api/errors.ts";
import { evict, nextToEvict, ownedPods, planEviction, type Pod } from "../../patch/evict.ts";
import { commit, finishEviction } from "../../record/roll.ts";
import { referenceOf } from "../../workload/workload.ts";
import { DONE, IN_A_WHILE, SOON, type Step, type StepResult } from "../steps/step.ts";
import type { Deliver } from "./delivery.ts";

async function notingRefusal<T>({ report }: Step, request: Promise<T>): Promise<T> {
  try {
    return await request;
  } catch (error) {
    if (failedWith(error, "forbidden")) {
      const right = "list pods, get replicasets and create pods/eviction";
      report({ type: "missingRight", right, cost: "the strategy evict replaces no pod" });
    }
    throw error;
  }
}

function podsOf(step: Step): Promise<Pod[]> {
  return notingRefusal(step, ownedPods(step.api, step.state.workload));
}

export async function evictNext(step: Step): Promise<StepResult> {
  const { api, report, state } = step;
  const { eviction, workload } = state;
  if (!eviction) return DONE;
  const next = nextToEvict(await podsOf(step), eviction, workload.progress.replicas);
  if (next === "wait") return SOON;
  if (next === "done") {
    finishEviction(state, eviction);
    return DONE;
  }
  const refusal = await notingRefusal(step, evict(api, workload.namespace, next));
  const told = refusal
    ? { reason: "EvictionBlocked", message: `The pod ${next.name} cannot be evicted yet: ${refusal}` }
    : { reason: "Evicted", message: `Evicted the outdated pod ${next.name}` };
  report({ type: "note", object: referenceOf(workload), ...told });
  return refusal ? IN_A_WHILE : SOON;
}

export const byEviction: Deliver = async ({ step, workload, planRoll, confirm }) => {
  const roll = planRoll();
  const eviction = planEviction(await podsOf(step));
  if (eviction || workload.kind.name !== "custom" || workload.progress.replicas === 0) {
    confirm({ ...roll, eviction });
    return DONE;
  }
  commit(step.state, roll, step.tracker);
  const message =
    "No pod that this workload owns was found, so none was evicted. Use another reroll.dev/reload-strategy.";
  step.report({ type: "warning", object: referenceOf(workload), reason: "StalePods", message });
  return DONE;
};
