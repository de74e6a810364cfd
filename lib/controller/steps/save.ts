/** The `save` action: writes a workload's record without changing its pod template. */

import { failedWith } from "../../api/errors.ts";
import type { ApiRequest, KubeObject } from "../../api/types.ts";
import { saveRequest } from "../../patch/writes.ts";
import { recordText } from "../../record/state.ts";
import { templateIn } from "../../workload/kinds.ts";
import { fingerprint, readTemplate } from "../../workload/template.ts";
import { RECORD_ANNOTATION, referenceOf, type Workload } from "../../workload/workload.ts";
import { DONE, type Step, type StepResult } from "./step.ts";

const refused = (message: string, forbidden = false): StepResult => ({ type: "refused", message, forbidden });

/**
 * For an Argo Rollout with `workloadRef`, `state.workload` has the Deployment's pod template, but the reply to a write
 * has the Rollout's own. The cached copy has that too.
 */
export const asCached = ({ tracker, state }: Step): Workload =>
  tracker.cached(state.workload)?.workload ?? state.workload;

/**
 * Sends the PATCH as a server-side dry run, and calls `send` if that shows no harm. A mutating admission policy that is
 * newer than the workload can change the pod template on any write, and a save must never start a rollout.
 */
export async function sendIfHarmless(
  step: Step,
  workload: Workload,
  [request, record]: readonly [ApiRequest, string | undefined],
  send: () => Promise<StepResult>,
): Promise<StepResult> {
  const afterDryRun = (reply: KubeObject) => {
    const template = readTemplate(templateIn(workload.kind, reply), workload.template);
    if (fingerprint(template) !== fingerprint(workload.template)) {
      return refused("an admission policy would change the pod template in the same write");
    }
    const stored = reply.metadata.annotations?.[RECORD_ANNOTATION];
    return stored === record ? send() : refused("an admission policy would alter the annotation");
  };
  try {
    return await step.api.request({ ...request, query: { dryRun: "All" } })
      .then(afterDryRun, (error) => step.handleWriteError(error, workload));
  } catch (error) {
    if (!failedWith(error, "forbidden", "invalid")) throw error;
    return refused(error.message, error.failure === "forbidden");
  }
}

export async function save(step: Step): Promise<StepResult> {
  const { tracker, state, report } = step;
  const workload = asCached(step);
  const record = recordText(state, tracker.policyOf(state.workload));
  const delivered = record === undefined ? undefined : state.deliveredLabel;
  const request = saveRequest(workload, record, { delivered, usesApproval: state.usedApproval === workload.approval });
  const forgetLabel = () => {
    if (delivered && state.deliveredLabel === delivered) state.deliveredLabel = undefined;
  };
  const send = () => {
    if (record !== workload.stored) state.sentRecord = record;
    return step.patch(workload, request, (applied) => {
      if (!applied) return;
      forgetLabel();
      report({ type: "saved", object: referenceOf(workload) });
    });
  };
  const result = await sendIfHarmless(step, workload, [request, record], send);
  if (result.type !== "refused" || !delivered) return result;
  // An admission policy may allow only certain labels. The record matters more, so try it alone.
  forgetLabel();
  return DONE;
}
