import { failedWith } from "../../api/errors.ts";
import type { KubeObject } from "../../api/types.ts";
import { saveRequest } from "../../patch/writes.ts";
import { recordText } from "../../record/state.ts";
import { fingerprint } from "../../workload/template.ts";
import { subjectOf } from "../../workload/workload.ts";
import type { Outcome, Step } from "./step.ts";

const refused = (message: string, forbidden = false): Outcome => ({ type: "refused", message, forbidden });

/** Tried as a dry run first: an admission policy that is newer than the workload can turn any write into a rollout. */
export async function save(step: Step): Promise<Outcome> {
  const { api, tracker, knowledge, report } = step;
  // With its own template, not a host's.
  const workload = tracker.cached(knowledge.workload)?.workload ?? knowledge.workload;
  const record = recordText(knowledge, tracker.policyOf(knowledge.workload));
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
        (applied) => applied && report({ type: "saved", workload: subjectOf(workload) }),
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
