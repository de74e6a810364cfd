import type { KubeObject } from "../../api/types.ts";
import { replaceFromSpare, type Replacement } from "../../patch/job.ts";
import { referenceOf } from "../../workload/workload.ts";
import { IN_A_WHILE, SOON, type Step, type StepResult } from "./step.ts";

const HOUR_MS = 3_600_000;

export async function replaceFrom(step: Step, spare: KubeObject): Promise<Replacement> {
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
