/** Delivers a change to a Job by deleting the Job and creating it again. */

import type { KubeObject } from "../../api/types.ts";
import { createSpare, replaceFromSpare, type Replacement } from "../../patch/job.ts";
import { referenceOf } from "../../workload/workload.ts";
import { DONE, IN_A_WHILE, SOON, type Step, type StepResult } from "../steps/step.ts";
import type { Deliver } from "./delivery.ts";

const HOUR_MS = 3_600_000;

async function replaceFrom(step: Step, spare: KubeObject): Promise<Replacement> {
  const { workload } = step.state;
  const replacement = await replaceFromSpare(
    step.api,
    spare,
    (job) => step.read(workload, job).followRules !== undefined,
  );
  if (replacement.outcome === "replaced") {
    step.tracker.cacheOf(workload)?.forget(step.read(workload, spare));
    if (replacement.job) step.updateFromReply(workload, replacement.job);
  }
  return replacement;
}

/** For a spare that is still there: its Job has a finalizer, or the leader that made it is gone. */
export async function finishReplacing(step: Step): Promise<StepResult> {
  const { workload } = step.state;
  const spare = await step.get(workload);
  const replacement = spare && await replaceFrom(step, spare);
  const outcome = replacement?.outcome;
  if (replacement?.outcome === "replaced" && replacement.job) {
    const job = referenceOf(step.read(workload, replacement.job));
    step.report({
      type: "note",
      object: job,
      reason: "Recreated",
      message: `Created again from its spare ${workload.name}`,
    });
  }
  if (outcome !== "not-ours") return outcome === "terminating" ? SOON : IN_A_WHILE;
  const message = "This Job is marked as the spare of one that reroll is not replacing. Delete it.";
  step.report({ type: "warning", object: referenceOf(workload), reason: "StraySpare", message });
  return { type: "later", inMs: HOUR_MS };
}

export const byReplacement: Deliver = async ({ step, workload, mark, planRoll, confirm }) => {
  const roll = planRoll();
  const live = await step.get(workload);
  if (!live) return DONE;
  if (live.metadata.uid !== workload.uid || live.metadata.deletionTimestamp) return step.outdated(workload, live);
  const spare = await createSpare(step.api, live, mark);
  step.updateFromReply(workload, spare);
  const replacement = await replaceFrom(step, spare);
  if (replacement.outcome === "not-ours") throw new Error(`the Job ${spare.metadata.name} has the name of its spare`);
  confirm(roll, replacement.outcome === "replaced" ? replacement.job?.metadata.uid : undefined);
  return DONE;
};
