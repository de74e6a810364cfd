/** Delivers a change with one PATCH: a marker in the pod template, or an Argo Rollout's `restartAt`. */

import { nextRestartAt, restartRequest, rollRequest } from "../../patch/writes.ts";
import { recordTextAfter } from "../../record/roll.ts";
import { type Deliver, send } from "./delivery.ts";

export const byTemplate: Deliver = (delivery) => {
  const { step: { tracker, state }, workload, now } = delivery;
  const marking = delivery.mark(workload.template);
  const roll = delivery.planRoll(marking.hash);
  // For an Argo Rollout with `workloadRef`, the marker goes into the Deployment, whose own record must stay as it is.
  // The Rollout's record is saved in a later step. Until then, the marker shows that the change was rolled.
  const target = workload.templateOwner ?? workload;
  const record = workload.templateOwner ? target.stored : recordTextAfter(state, roll, tracker);
  return send(delivery, target, rollRequest(target, marking, record, tracker.settings, now), roll, marking.hash);
};

export const byRestart: Deliver = (delivery) => {
  const { step: { tracker, state }, workload, now } = delivery;
  const restartAt = nextRestartAt(workload, now);
  const roll = delivery.planRoll(restartAt);
  const request = restartRequest(workload, restartAt, recordTextAfter(state, roll, tracker));
  return send(delivery, workload, request, roll, restartAt);
};
