/** The `roll` action: delivers a workload's pending changes in the way that its kind and strategy call for. */

import { messageOf } from "../../base/text.ts";
import { type DeliveryName, deliveryOf } from "../../decide/delivery.ts";
import { mark } from "../../patch/markers.ts";
import { withoutRolledBack } from "../../record/approval.ts";
import { commitRoll, planRoll } from "../../record/roll.ts";
import { changesOf } from "../../record/sources.ts";
import { referenceOf } from "../../workload/workload.ts";
import { byNewRun } from "../delivery/cronjob.ts";
import type { Deliver } from "../delivery/delivery.ts";
import { byEviction } from "../delivery/evict.ts";
import { byReload } from "../delivery/in_place.ts";
import { byReplacement } from "../delivery/job.ts";
import { byPins } from "../delivery/pins.ts";
import { byRestart, byTemplate } from "../delivery/template.ts";
import { AGAIN_SOON, DONE, type Step, type StepResult } from "./step.ts";

/** For `--dry-run`: marks the changes as delivered in memory, and sends nothing. */
const dryRun: Deliver = ({ planRoll, confirm }) => {
  confirm(planRoll());
  return Promise.resolve(DONE);
};

const DELIVERIES: Readonly<Record<DeliveryName, Deliver>> = {
  "template": byTemplate,
  "pins": byPins,
  "argo-restart": byRestart,
  "evict": byEviction,
  "in-place": byReload,
  "cronjob": byNewRun,
  "job": byReplacement,
  "dry-run": dryRun,
};

export async function roll(step: Step): Promise<StepResult> {
  const { tracker, clock, report, state } = step;
  const { workload } = state;
  const changes = withoutRolledBack(state, changesOf(state, tracker), ({ id }) => id);
  const due = changes.filter(({ pending }) => !pending.awaitsReturn);
  if (due.length === 0) {
    // The sources can no longer be read from the cache, though they could when the roll was decided on. Recompute the
    // entries and decide again.
    tracker.resync(state);
    return AGAIN_SOON;
  }
  const now = clock.now();
  const startedAt = clock.monotonic();
  const staleSince = due.reduce((at, { pending }) => Math.min(at, pending.since), now);
  const reportFields = (uid = workload.uid) => ({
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
      planRoll: (marker) => planRoll(state, changes, marker, tracker),
      confirm(roll, uid) {
        if (confirmed) return;
        confirmed = true;
        commitRoll(state, roll, tracker);
        report({
          type: tracker.settings.dryRun ? "wouldRoll" : "rolled",
          ...reportFields(uid),
          ...roll.reload && { inPlace: true },
          sinceChangeMs: clock.now() - staleSince,
        });
      },
    });
  } catch (error) {
    // The request failed, but the watch has already shown that the write was applied.
    if (confirmed) return DONE;
    report({ type: "rollFailed", ...reportFields(), error: messageOf(error) });
    throw error;
  }
}
