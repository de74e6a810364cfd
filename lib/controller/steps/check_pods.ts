/** The `check-pods` action: lists a workload's pods, and reports the changes that reached them without a roll. */

import { referenceOf } from "../../workload/workload.ts";
import { DONE, type Step, type StepResult } from "./step.ts";

export async function checkPods({ api, report, state, pods }: Step): Promise<StepResult> {
  const delivered = await pods.check(api, state);
  if (!delivered) return { type: "later", inMs: 200 };
  for (const changes of delivered) report({ type: "delivered", object: referenceOf(state.workload), ...changes });
  return DONE;
}
