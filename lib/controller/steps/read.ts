/** The `read` action: reads a workload that cannot be watched, so that its roll is decided on its present state. */

import { DONE, type Step, type StepResult } from "./step.ts";

export async function read(step: Step): Promise<StepResult> {
  const { workload } = step.state;
  const live = await step.get(workload);
  if (live) step.updateFromReply(workload, live);
  return DONE;
}
