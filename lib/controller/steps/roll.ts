/** Delivers what a workload is owed, in the way of its kind and strategy. */

import { messageOf } from "../../base/text.ts";
import { type DeliveryName, deliveryOf } from "../../decide/delivery.ts";
import { mark } from "../../patch/markers.ts";
import { commit, planRoll } from "../../record/roll.ts";
import { changesOf } from "../../record/sources.ts";
import { referenceOf } from "../../workload/workload.ts";
import { byNewRun } from "../delivery/cronjob.ts";
import type { Deliver } from "../delivery/delivery.ts";
import { byEviction } from "../delivery/evict.ts";
import { byReplacement } from "../delivery/job.ts";
import { byRestart, byTemplate } from "../delivery/template.ts";
import { DONE, SOON, type Step, type StepResult } from "./step.ts";

const dryRun: Deliver = ({ planRoll, confirm }) => {
  confirm(planRoll());
  return Promise.resolve(DONE);
};

const DELIVERIES: Readonly<Record<DeliveryName, Deliver>> = {
  "template": byTemplate,
  "argo-restart": byRestart,
  "evict": byEviction,
  "cronjob": byNewRun,
  "job": byReplacement,
  "dry-run": dryRun,
};

export async function roll(step: Step): Promise<StepResult> {
  const { tracker, clock, report, state } = step;
  const { workload } = state;
  const changes = changesOf(state, tracker);
  const due = changes.filter(({ pending }) => !pending.awaitsReturn);
  if (due.length === 0) {
    // The sources went out of sight since they were judged.
    tracker.resync(state);
    return SOON;
  }
  const now = clock.now();
  const startedAt = clock.monotonic();
  const since = due.reduce((at, { pending }) => Math.min(at, pending.since), now);
  const told = (uid = workload.uid) => ({
    object: { ...referenceOf(workload), uid },
    causes: due.map(({ cause }) => cause),
    writeMs: clock.monotonic() - startedAt,
  });
  let confirmed = false;
  try {
    return await DELIVERIES[deliveryOf(workload, tracker.policyOf(workload), tracker.settings)]({
      step,
      workload,
      due,
      now,
      mark: (template) => mark(template, due, tracker.policyOf(workload).reloadStrategy, now),
      planRoll: (marker) => planRoll(state, changes, marker, now),
      confirm(roll, uid) {
        if (confirmed) return;
        confirmed = true;
        commit(state, roll, tracker);
        report({
          type: tracker.settings.dryRun ? "wouldRoll" : "rolled",
          ...told(uid),
          sinceChangeMs: clock.now() - since,
        });
      },
    });
  } catch (error) {
    if (confirmed) return DONE;
    report({ type: "rollFailed", ...told(), error: messageOf(error) });
    throw error;
  }
}
