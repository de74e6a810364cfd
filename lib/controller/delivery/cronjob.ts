/** Delivers a change to a CronJob by starting one run of it. */

import { mayHaveApplied } from "../../api/errors.ts";
import { runCronJob, runName } from "../../patch/cronjob.ts";
import { commit } from "../../record/roll.ts";
import { DONE, IN_A_WHILE } from "../steps/step.ts";
import type { Deliver } from "./delivery.ts";

export const byNewRun: Deliver = async ({ step, workload, due, now, mark, planRoll, confirm }) => {
  const { api, tracker, state } = step;
  const roll = planRoll();
  const name = runName(workload, due);
  const run = await runCronJob(api, workload, name, mark).catch((error) => {
    if (mayHaveApplied(error)) tracker.attempts.add(state, { marker: name, at: now, confirm: () => confirm(roll) });
    throw error;
  });
  if (run.outcome === "outdated") return step.outdated(workload, run.live);
  if (run.outcome === "blocked") {
    return {
      ...IN_A_WHILE,
      reason: "job-active",
      detail: `concurrencyPolicy is Forbid, and the Job ${run.by} is active`,
    };
  }
  const isOurs = run.outcome === "started" || tracker.attempts.get(state)?.some(({ marker }) => marker === name);
  tracker.attempts.delete(state);
  // The leader that started a run has told of it.
  if (isOurs) confirm(roll);
  else commit(state, roll, tracker);
  return DONE;
};
