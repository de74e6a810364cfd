/** Begins a delivery in place, which `steps/deliver.ts` then carries out. If the change needs a restart, it rolls. */

import { failedWith } from "../../api/errors.ts";
import { someOf } from "../../base/text.ts";
import { rolloutMethodOf } from "../../decide/roll_method.ts";
import { noteArrivalBeforeRoll } from "../../delivery/delivery.ts";
import { LACKS_RIGHTS, planReload } from "../../delivery/in_place.ts";
import { whyRestartIsNeeded } from "../../delivery/needs_restart.ts";
import { notePodsBeforeRoll } from "../../observe/from_pods.ts";
import { annotatePod } from "../../patch/reload.ts";
import { findPods } from "../../tracker/pods.ts";
import { ownsBarePods, templateIn } from "../../workload/kinds.ts";
import { readPod, REFRESHED_ANNOTATION } from "../../workload/pod.ts";
import { whyCallIsRefused } from "../../workload/reload_call.ts";
import { referenceOf } from "../../workload/workload.ts";
import { DONE, type Step } from "../steps/step.ts";
import { byEviction } from "./evict.ts";
import { begin, isSameForRoll, type Roller, type RollInput } from "./roller.ts";
import { byRestart, byTemplate } from "./template.ts";

function warn({ report, state }: Step, message: string): void {
  report({ type: "warning", object: referenceOf(state.workload), reason: "InPlaceRefused", message });
}

export const byReload: Roller = async (input) => {
  const { step, workload, planRoll } = input;
  const verdict = await whyNotInPlace(input).catch((error) => {
    if (!failedWith(error, "forbidden")) throw error;
    return { why: LACKS_RIGHTS, isRefusal: true };
  });
  // A hold or a release may have arrived while the pods were listed.
  if (!isSameForRoll(workload, step.state.workload)) return DONE;
  if (!verdict) return await begin(input, planRoll(planReload(planRoll().changes)));
  // A source that has changed meanwhile has not passed the gates yet.
  if (input.due.some(({ id, pending }) => step.state.sources.get(id)?.pending?.last !== pending.last)) return DONE;
  const message = `reroll restarts the pods, because ${verdict.why}`;
  if (verdict.isRefusal) warn(step, message);
  else step.report({ type: "note", object: referenceOf(workload), reason: "RestartNeeded", message });
  if (ownsBarePods(workload.kind)) return await byEviction(input);
  return await (rolloutMethodOf(workload) === "template" ? byTemplate : byRestart)(input);
};

async function whyNotInPlace({ step, workload, due }: RollInput) {
  const { api, tracker, state } = step;
  const { live, owned, others } = await findPods(api, workload, (pod) => pod);
  const pods = owned.map((pod) => readPod(pod));
  if (ownsBarePods(workload.kind)) notePodsBeforeRoll(state, pods);
  noteArrivalBeforeRoll(state, pods, tracker);
  if (others.length > 0) {
    warn(
      step,
      `reroll leaves ${
        someOf(others, 3, String)
      } alone: such a pod has the workload's labels, but not the workload as its owner`,
    );
  }
  // The pods' own specs count, because they may be of an earlier revision, or have a container that a webhook added.
  const specs = owned.length > 0 ? owned.map(({ spec }) => spec) : [templateIn(workload.kind, live)?.spec];
  const why = owned.length === 0 && workload.kind.name === "custom"
    ? "it finds no pod that the workload owns"
    : whyRestartIsNeeded(state, due, specs, tracker);
  if (why) return { why, isRefusal: why === state.delivery?.givenUp };
  const refusal = whyCallIsRefused(tracker.policyOf(workload), tracker.settings, specs);
  if (refusal) return { why: refusal, isRefusal: true };
  if (owned[0]) await annotatePod(api, owned[0].metadata, REFRESHED_ANNOTATION, "", "All");
}
