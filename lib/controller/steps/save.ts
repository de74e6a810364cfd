import { failedWith } from "../../api/errors.ts";
import type { KubeObject } from "../../api/types.ts";
import { saveRequest } from "../../patch/writes.ts";
import { recordText } from "../../record/state.ts";
import { fingerprint } from "../../workload/template.ts";
import { referenceOf } from "../../workload/workload.ts";
import type { Step, StepResult } from "./step.ts";

const refused = (message: string, forbidden = false): StepResult => ({ type: "refused", message, forbidden });

/** Tried as a dry run first: an admission policy that is newer than the workload can turn any write into a rollout. */
export async function save(step: Step): Promise<StepResult> {
  const { api, tracker, state, report } = step;
  // With its own template, not a host's.
  const workload = tracker.cached(state.workload)?.workload ?? state.workload;
  const record = recordText(state, tracker.policyOf(state.workload));
  const request = saveRequest(workload, record);
  try {
    const judge = (reply: KubeObject) => {
      const trial = step.read(workload, reply);
      if (fingerprint(trial.template) !== fingerprint(workload.template)) {
        return refused("an admission policy would change the pod template with it");
      }
      if (trial.stored !== record) return refused("an admission policy would alter it");
      return step.patch(
        workload,
        request,
        (applied) => applied && report({ type: "saved", object: referenceOf(workload) }),
      );
    };
    return await api.request({ ...request, query: { dryRun: "All" } }).then(
      judge,
      (error) => step.explain(error, workload),
    );
  } catch (error) {
    if (failedWith(error, "forbidden", "invalid")) return refused(error.message, error.failure === "forbidden");
    throw error;
  }
}
