/** The `wait` command: blocks until a change is delivered and the pods are ready, or until that has failed. */

import { ignoringFailures } from "../api/errors.ts";
import { sleep, systemClock } from "../base/clock.ts";
import { textAt } from "../base/json.ts";
import type { Settings } from "../options/settings.ts";
import { ownedPods } from "../tracker/pods.ts";
import { worstProblem } from "../workload/pod.ts";
import type { Invocation } from "./arguments.ts";
import { readInputs } from "./inputs.ts";
import { CommandError, type CommandResult, counted, emptyList, EXIT, listOf } from "./output.ts";
import { nameOf } from "./reports.ts";
import { whyKindIsOff, whySourcesAreOff } from "./scope.ts";
import { type Selected, type TargetsByNamespace, WorkloadSelection } from "./selection.ts";
import type { Session } from "./session.ts";
import { deadlineIn, POLL_INTERVAL_MS, STATUS_COLUMNS } from "./status.ts";
import { findTarget, type NamedTarget } from "./target.ts";

/** The reasons of a stale workload that mean that its change has failed, there or elsewhere. */
const FAILED_REASONS = ["reverted", "halted", "rolled-back"];

function outcomeOf(
  { workload: { progress, generation }, report: { state, reason } }: Selected,
): "done" | "failed" | "waiting" {
  if (state === "failed" || FAILED_REASONS.includes(reason ?? "")) return "failed";
  if (state === "stale" || state === "rolling" || reason === "unrecorded") return "waiting";
  if (progress.observedGeneration < generation) return "waiting";
  return progress.complete ? "done" : progress.failed ? "failed" : "waiting";
}

export async function wait(session: Session, invocation: Invocation): Promise<CommandResult> {
  const { operands, files, selector, waitMs = 0 } = invocation;
  if (operands.length + files.length === 0 && !selector) {
    throw new CommandError("wait takes KIND/NAME, as in deploy/web or cm/settings, or -f PATH");
  }
  const deadline = deadlineIn(waitMs);
  const targets = files.length > 0 ? await targetsInFiles(session, invocation) : undefined;
  using selection = await WorkloadSelection.open(session, invocation, { live: true, signal: deadline }, targets);

  let selected = await selection.assess();
  const those = (outcome: string) => selected.filter((one) => outcomeOf(one) === outcome);
  while (!deadline.aborted && those("failed").length === 0 && those("waiting").length > 0) {
    const [{ report }] = those("waiting") as [Selected];
    const progress = `${those("done").length} of ${counted(selected.length, "workload")} ready`;
    session.terminal.progress(`${progress}; ${report.name} is ${report.state}${report.detail && `: ${report.detail}`}`);
    await sleep(systemClock, POLL_INTERVAL_MS, deadline);
    selected = await selection.assess();
  }

  const outcome = those("failed").length > 0 ? "failed" : those("waiting").length > 0 ? "timed-out" : "delivered";
  const problems = await Promise.all(
    those(outcome === "failed" ? "failed" : "waiting").slice(0, 5).map((one) => describeProblem(session, one)),
  );
  const workloads = selected.map(({ report }) => report);
  const unknown = workloads.filter(({ state }) => state === "unknown").length;
  const gaps = selection.gaps();
  const notes = [
    ...session.notes,
    ...gaps.map((gap) => `Workloads may be missing: ${gap}.`),
    ...outcome === "delivered" && unknown > 0
      ? [`The pods are ready, but ${counted(unknown, "workload")} could not be compared.`]
      : [],
    ...problems,
  ];
  const hasOtherNamespaces = workloads.some(({ namespace }) => namespace !== session.namespace);
  const lines = workloads.length > 0
    ? listOf(workloads, STATUS_COLUMNS, { ...invocation, allNamespaces: hasOtherNamespaces })
    : emptyList("No workload follows that, so there is nothing to wait for.", invocation);
  const exit = outcome !== "delivered" ? EXIT.found : unknown + gaps.length > 0 ? EXIT.incomplete : EXIT.ok;
  return { exit, json: { outcome, workloads }, lines, notes };
}

/** Says whether the workload failed or timed out, what is wrong with its pods, and what to do next. */
async function describeProblem(session: Session, selected: Selected): Promise<string> {
  const { workload, report } = selected;
  const { namespace, name } = workload;
  const target = `${report.kind.toLowerCase()}/${name} -n ${namespace}`;
  const pods = report.state === "stale"
    ? []
    : await ignoringFailures(ownedPods(session.api, workload), "forbidden", "not-found");
  const why = worstProblem(pods ?? [])?.text ??
    (report.state !== "unfollowed" && report.detail || "its pods are not ready");
  const next = report.state === "stale" || report.state === "unknown"
    ? `kubectl reroll explain ${target}`
    : `kubectl logs ${target}`;
  return `${outcomeOf(selected) === "failed" ? "The change failed for" : "--timeout passed for"} ${
    nameOf(report)
  }: ${why}. Next: ${next}`;
}

/** The workloads and sources in the files. Objects of other kinds are left out. */
async function targetsInFiles(
  session: Session,
  { files, operands, recursive }: Invocation,
): Promise<TargetsByNamespace> {
  const inputs = await readInputs([...files, ...operands], recursive);
  const broken = inputs.find(({ error }) => error);
  if (broken) throw new CommandError(broken.error);
  const targetOf = (object: unknown, settings: Settings): NamedTarget | [] => {
    const [group, version] = textAt(object, "apiVersion")?.split("/") ?? [];
    const kind = `${textAt(object, "kind")}${version ? `.${group}` : ""}`;
    const target = findTarget(kind, textAt(object, "metadata", "name") ?? "", settings);
    const isOff = target?.type === "source"
      ? whySourcesAreOff(settings, target.kind)
      : target && whyKindIsOff(settings, target.kind);
    return target && !isOff ? target : [];
  };
  const objects = inputs.flatMap(({ manifests }) => manifests.map(({ object }) => object))
    .filter((object) => textAt(object, "metadata", "name") && textAt(object, "kind") !== "Namespace");
  if (objects.length === 0) throw new CommandError("the input holds no Kubernetes object");
  const byNamespace = Map.groupBy(objects, (object) => textAt(object, "metadata", "namespace") ?? session.namespace);
  return new Map(
    [...byNamespace].map((
      [namespace, objects],
    ) => [namespace, (settings) => objects.flatMap((object) => targetOf(object, settings))]),
  );
}
