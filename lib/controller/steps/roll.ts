/** Delivers what a workload is owed, in the way of its kind and strategy. */

import { mayHaveApplied } from "../../api/errors.ts";
import type { ApiRequest } from "../../api/types.ts";
import { messageOf } from "../../base/text.ts";
import { runCronJob, runName } from "../../patch/cronjob.ts";
import { planEviction } from "../../patch/evict.ts";
import { createSpare } from "../../patch/job.ts";
import { mark, type Marking } from "../../patch/markers.ts";
import { nextRestartAt, restartRequest, rollRequest } from "../../patch/writes.ts";
import { commit, planRoll, recordTextAfter, type Roll } from "../../record/roll.ts";
import { type Change, changesOf } from "../../record/sources.ts";
import { KINDS } from "../../workload/kinds.ts";
import type { Template } from "../../workload/template.ts";
import { referenceOf, type Workload } from "../../workload/workload.ts";
import { podsOf } from "./evict.ts";
import { replaceFrom } from "./replace.ts";
import { DONE, IN_A_WHILE, SOON, type Step, type StepResult } from "./step.ts";

interface Delivery {
  readonly step: Step;
  readonly workload: Workload;
  /** The changes that are the reason for it. Never empty. */
  readonly due: readonly Change[];
  readonly now: number;
  mark(template: Template): Marking;
  planRoll(marker?: string): Roll;
  /** The roll has happened. `uid` is that of the object which took the workload's place. Only the first call counts. */
  confirm(roll: Roll, uid?: string): void;
}

type Deliver = (delivery: Delivery) => Promise<StepResult>;

/** Confirmed by whichever first shows the marker: the reply, the watch, or the read after a retry. */
function send(
  { step, confirm, now }: Delivery,
  target: Workload,
  request: ApiRequest,
  roll: Roll,
  marker: string,
) {
  const { tracker, state } = step;
  const attempt = { marker, at: now, confirm: () => confirm(roll) };
  tracker.attempts.add(state, attempt);
  return step.patch(target, request, (applied) => {
    if (applied) tracker.applied(state, attempt);
    tracker.attempts.withdraw(state, attempt);
  });
}

const byTemplate: Deliver = (delivery) => {
  const { step: { tracker, state }, workload, now } = delivery;
  const marking = delivery.mark(workload.template);
  const roll = delivery.planRoll(marking.hash);
  // A host Deployment keeps its own record. The Rollout's is saved afterwards, and until then the marker stands for it.
  const target = workload.templateOwner ?? workload;
  const record = workload.templateOwner ? target.stored : recordTextAfter(state, roll, tracker);
  return send(delivery, target, rollRequest(target, marking, record, tracker.settings, now), roll, marking.hash);
};

const byRestart: Deliver = (delivery) => {
  const { step: { tracker, state }, workload, now } = delivery;
  const restartAt = nextRestartAt(workload, now);
  const roll = delivery.planRoll(restartAt);
  const request = restartRequest(workload, restartAt, recordTextAfter(state, roll, tracker));
  return send(delivery, workload, request, roll, restartAt);
};

const byEviction: Deliver = async ({ step, workload, planRoll, confirm }) => {
  const roll = planRoll();
  const eviction = planEviction(await podsOf(step));
  if (eviction || workload.kind.name !== "custom" || workload.progress.replicas === 0) {
    confirm({ ...roll, eviction });
    return DONE;
  }
  commit(step.state, roll, step.tracker);
  const message =
    "No pod that this workload owns was found, so none was evicted. Use another reroll.dev/reload-strategy.";
  step.report({ type: "warning", object: referenceOf(workload), reason: "StalePods", message });
  return DONE;
};

const byNewRun: Deliver = async ({ step, workload, due, now, mark, planRoll, confirm }) => {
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

const byReplacement: Deliver = async ({ step, workload, mark, planRoll, confirm }) => {
  const roll = planRoll();
  const live = await step.get(workload);
  if (!live) return DONE;
  if (live.metadata.uid !== workload.uid || live.metadata.deletionTimestamp) return step.outdated(workload, live);
  const spare = await createSpare(step.api, live, mark);
  step.updateFromReply(workload, spare);
  const replacement = await replaceFrom(step, spare);
  if (replacement.outcome === "not-ours") throw new Error(`the Job ${spare.metadata.name} has the name of its spare`);
  confirm(roll, replacement.outcome === "replaced" ? replacement.job?.metadata.uid : undefined);
  return DONE;
};

const dryRun: Deliver = ({ planRoll, confirm }) => {
  confirm(planRoll());
  return Promise.resolve(DONE);
};

function wayOf({ tracker, state: { workload } }: Step): Deliver {
  if (tracker.settings.dryRun) return dryRun;
  if (workload.kind === KINDS.CronJob) return byNewRun;
  if (workload.kind === KINDS.Job) return byReplacement;
  if (tracker.policyOf(workload).reloadStrategy === "evict") return byEviction;
  return workload.argo?.restart ? byRestart : byTemplate;
}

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
    return await wayOf(step)({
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
