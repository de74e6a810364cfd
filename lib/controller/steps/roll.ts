/** Delivers what a workload is owed, in the way of its kind and strategy. */

import { mayHaveApplied } from "../../api/errors.ts";
import type { ApiRequest } from "../../api/types.ts";
import { messageOf } from "../../base/text.ts";
import { runCronJob, runName } from "../../patch/cronjob.ts";
import { planEviction } from "../../patch/evict.ts";
import { createSpare } from "../../patch/job.ts";
import { mark, type Marking } from "../../patch/markers.ts";
import { nextRestartAt, restartRequest, rollRequest } from "../../patch/writes.ts";
import { commit, drawUp, recordTextAfter, type Roll } from "../../record/roll.ts";
import { type Change, changesOf } from "../../record/sources.ts";
import { KINDS } from "../../workload/kinds.ts";
import type { Template } from "../../workload/template.ts";
import { subjectOf, type Workload } from "../../workload/workload.ts";
import { podsOf } from "./evict.ts";
import { replaceFrom } from "./replace.ts";
import { DONE, IN_A_WHILE, type Outcome, SOON, type Step } from "./step.ts";

interface Delivery {
  readonly step: Step;
  readonly workload: Workload;
  /** The changes that are the reason for it. Never empty. */
  readonly due: readonly Change[];
  readonly now: number;
  mark(template: Template): Marking;
  drawUp(marker?: string): Roll;
  /** The roll has happened. `uid` is that of the object which took the workload's place. Only the first call counts. */
  confirm(roll: Roll, uid?: string): void;
}

type Way = (delivery: Delivery) => Promise<Outcome>;

/** Confirmed by whichever first shows the marker: the reply, the watch, or the read after a retry. */
function send(
  { step, confirm, now }: Delivery,
  target: Workload,
  request: ApiRequest,
  roll: Roll,
  marker: string,
) {
  const { tracker, knowledge } = step;
  const attempt = { marker, at: now, confirm: () => confirm(roll) };
  tracker.attempts.add(knowledge, attempt);
  return step.patch(target, request, (applied) => {
    if (applied) tracker.applied(knowledge, attempt);
    tracker.attempts.withdraw(knowledge, attempt);
  });
}

const byTemplate: Way = (delivery) => {
  const { step: { tracker, knowledge }, workload, now } = delivery;
  const marking = delivery.mark(workload.template);
  const roll = delivery.drawUp(marking.hash);
  // A host Deployment keeps its own record. The Rollout's is saved afterwards, and until then the marker stands for it.
  const target = workload.host ?? workload;
  const record = workload.host ? target.stored : recordTextAfter(knowledge, roll, tracker);
  return send(delivery, target, rollRequest(target, marking, record, tracker.settings, now), roll, marking.hash);
};

const byRestart: Way = (delivery) => {
  const { step: { tracker, knowledge }, workload, now } = delivery;
  const restartAt = nextRestartAt(workload, now);
  const roll = delivery.drawUp(restartAt);
  const request = restartRequest(workload, restartAt, recordTextAfter(knowledge, roll, tracker));
  return send(delivery, workload, request, roll, restartAt);
};

const byEviction: Way = async ({ step, workload, drawUp, confirm }) => {
  const roll = drawUp();
  const eviction = planEviction(await podsOf(step));
  if (eviction || workload.kind.name !== "custom" || workload.progress.replicas === 0) {
    confirm({ ...roll, eviction });
    return DONE;
  }
  commit(step.knowledge, roll, step.tracker);
  const message =
    "No pod that this workload owns was found, so none was evicted. Use another reroll.dev/reload-strategy.";
  step.report({ type: "warning", workload: subjectOf(workload), reason: "StalePods", message });
  return DONE;
};

const byNewRun: Way = async ({ step, workload, due, now, mark, drawUp, confirm }) => {
  const { api, tracker, knowledge } = step;
  const roll = drawUp();
  const name = runName(workload, due);
  const run = await runCronJob(api, workload, name, mark).catch((error) => {
    if (mayHaveApplied(error)) tracker.attempts.add(knowledge, { marker: name, at: now, confirm: () => confirm(roll) });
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
  const isOurs = run.outcome === "started" || tracker.attempts.get(knowledge)?.some(({ marker }) => marker === name);
  tracker.attempts.delete(knowledge);
  // The leader that started a run has told of it.
  if (isOurs) confirm(roll);
  else commit(knowledge, roll, tracker);
  return DONE;
};

const byReplacement: Way = async ({ step, workload, mark, drawUp, confirm }) => {
  const roll = drawUp();
  const live = await step.get(workload);
  if (!live) return DONE;
  if (live.metadata.uid !== workload.uid || live.metadata.deletionTimestamp) return step.outdated(workload, live);
  const spare = await createSpare(step.api, live, mark);
  step.absorb(workload, spare);
  const replacement = await replaceFrom(step, spare);
  if (replacement.outcome === "not-ours") throw new Error(`the Job ${spare.metadata.name} has the name of its spare`);
  confirm(roll, replacement.outcome === "replaced" ? replacement.job?.metadata.uid : undefined);
  return DONE;
};

const inMindOnly: Way = ({ drawUp, confirm }) => {
  confirm(drawUp());
  return Promise.resolve(DONE);
};

function wayOf({ tracker, knowledge: { workload } }: Step): Way {
  if (tracker.settings.dryRun) return inMindOnly;
  if (workload.kind === KINDS.CronJob) return byNewRun;
  if (workload.kind === KINDS.Job) return byReplacement;
  if (tracker.policyOf(workload).reloadStrategy === "evict") return byEviction;
  return workload.argo?.restart ? byRestart : byTemplate;
}

export async function roll(step: Step): Promise<Outcome> {
  const { tracker, clock, report, knowledge } = step;
  const { workload } = knowledge;
  const changes = changesOf(knowledge, tracker);
  const due = changes.filter(({ debt }) => !debt.awaitsReturn);
  if (due.length === 0) {
    // The sources went out of sight since they were judged.
    tracker.resync(knowledge);
    return SOON;
  }
  const now = clock.now();
  const startedAt = clock.monotonic();
  const since = due.reduce((at, { debt }) => Math.min(at, debt.since), now);
  const told = (uid = workload.uid) => ({
    workload: { ...subjectOf(workload), uid },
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
      drawUp: (marker) => drawUp(knowledge, changes, marker, now),
      confirm(roll, uid) {
        if (confirmed) return;
        confirmed = true;
        commit(knowledge, roll, tracker);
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
