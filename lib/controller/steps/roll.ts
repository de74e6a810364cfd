/** The `roll` action: sends a workload's pending changes on their way, by the method that its kind and strategy call for. */

import { messageOf } from "../../base/text.ts";
import { type RollMethod, rollMethodOf } from "../../decide/roll_method.ts";
import { noteArrivalBeforeRoll } from "../../delivery/delivery.ts";
import { changesToRoll } from "../../observe/approval.ts";
import { commitRoll, planRoll } from "../../observe/roll.ts";
import { changesOf } from "../../observe/sources.ts";
import { mark } from "../../patch/markers.ts";
import { referenceOf } from "../../workload/workload.ts";
import { byNewRun } from "../rolls/cronjob.ts";
import { byEviction } from "../rolls/evict.ts";
import { byReload } from "../rolls/in_place.ts";
import { byReplacement } from "../rolls/job.ts";
import { byPins } from "../rolls/pins.ts";
import type { Roller } from "../rolls/roller.ts";
import { byRestart, byTemplate } from "../rolls/template.ts";
import { AGAIN_SOON, DONE, type Step, type StepResult } from "./step.ts";

/** For `--dry-run`: marks the changes as delivered in memory, and sends nothing. */
const dryRun: Roller = ({ planRoll, confirm }) => {
  confirm(planRoll());
  return Promise.resolve(DONE);
};

const ROLLERS: Readonly<Record<RollMethod, Roller>> = {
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
  const changes = changesToRoll(state, changesOf(state, tracker), ({ id }) => id, tracker);
  const due = changes.filter(({ pending }) => !pending.awaitsReturn);
  if (due.length === 0) {
    // The sources can no longer be read from the cache, though they could when the roll was decided on. Recompute the
    // entries and decide again.
    tracker.resync(state);
    return AGAIN_SOON;
  }
  noteArrivalBeforeRoll(state, undefined, tracker);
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
    return await ROLLERS[rollMethodOf(workload, tracker.policyOf(workload), tracker.settings)]({
      step,
      workload,
      due,
      now,
      mark: (template) => mark(template, due, tracker.policyOf(workload).reloadStrategy, now),
      planRoll: (way) => planRoll(state, changes, way, tracker),
      confirm(roll, uid) {
        if (confirmed) return;
        confirmed = true;
        commitRoll(state, roll, tracker);
        report({
          type: tracker.settings.dryRun ? "wouldRoll" : "rolled",
          ...reportFields(uid),
          ...roll.delivery?.way.name === "in-place" && { inPlace: true },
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
