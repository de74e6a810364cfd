/** The `status` command: one line for each workload, and an exit code for `--check` and `--wait`. */

import { ignoringFailures } from "../api/errors.ts";
import { NAMESPACES, resourceName } from "../api/resources.ts";
import { sleep, systemClock } from "../base/clock.ts";
import { quote } from "../base/text.ts";
import { KINDS } from "../workload/kinds.ts";
import { isSpareOf } from "../workload/spare.ts";
import type { Workload } from "../workload/workload.ts";
import type { Invocation } from "./arguments.ts";
import { Assessor, toReport } from "./assessor.ts";
import { type ControllerEvent, eventsOf } from "./events.ts";
import { coverageOf, findInstallations, type Installation } from "./installation.ts";
import { CommandError, type CommandResult, counted, EXIT, type OutputLine } from "./output.ts";
import { byName, styled, type WorkloadReport } from "./reports.ts";
import { whyKindIsOff } from "./scope.ts";
import type { Session } from "./session.ts";
import { Snapshot } from "./snapshot.ts";
import { parseTargets } from "./target.ts";

/** How often `--wait` assesses the workloads again. It reads the caches, which the watches keep current. */
const POLL_INTERVAL_MS = 250;
/** Events are not watched. `--wait` lists a namespace's Events again once its copy is older than this. */
const EVENTS_MAX_AGE_MS = 5000;

type TakeSnapshot = (installation: Installation, namespaces?: string[]) => Promise<Snapshot>;

/** The workloads to report on from one snapshot, which was taken with one controller's settings. */
interface WorkloadView {
  readonly snapshot: Snapshot;
  workloads(): Workload[] | Promise<Workload[]>;
  /** One message for each forbidden or failed list that may leave workloads out. */
  gaps(): string[];
}

export async function status(session: Session, invocation: Invocation): Promise<CommandResult> {
  const { waitMs, allNamespaces, operands } = invocation;
  if (allNamespaces && operands.length > 0) throw new CommandError("a workload cannot be named with --all-namespaces");
  const deadline = waitMs === undefined ? undefined : AbortSignal.timeout(Math.ceil(Math.min(waitMs, 2 ** 31 - 1)));
  const installations = await findInstallations(session, invocation.controllerNamespace);
  using stack = new DisposableStack();
  const take = async (installation: Installation, namespaces?: string[]) =>
    stack.use(await Snapshot.take(session, installation, { namespaces, live: Boolean(deadline), signal: deadline }));

  const views = allNamespaces
    ? await viewsOfCluster(session, installations, take)
    : [await viewOfNamespace(session, installations, operands, take)];
  const readStatus = statusReader(session, views, operands.length > 0);
  let workloads = await readStatus();
  while (deadline && !deadline.aborted && workloads.some(mustWaitFor)) {
    await sleep(systemClock, POLL_INTERVAL_MS, deadline);
    workloads = await readStatus();
  }

  const gaps = [...new Set(views.flatMap((view) => view.gaps()))];
  const count = (state: string) => workloads.filter((workload) => workload.state === state).length;
  const notes = [...session.notes, ...gaps.map((gap) => `Workloads may be missing: ${gap}.`)];
  if (count("unknown") > 0) notes.push(`${counted(count("unknown"), "workload")} could not be compared.`);
  const seen = (await Promise.all(views.map((view) => view.workloads()))).flat();
  const withMistakes = new Set(seen.filter(({ mistakes }) => mistakes.length > 0).map(({ uid }) => uid)).size;
  if (withMistakes > 0) {
    notes.push(`Run doctor to see the annotation mistakes on ${counted(withMistakes, "workload")}.`);
  }
  if (deadline && workloads.some(mustWaitFor)) {
    notes.push("--timeout passed while a workload was still stale or unrecorded.");
  }
  const checkExit = count("stale") > 0 ? EXIT.found : count("unknown") + gaps.length > 0 ? EXIT.incomplete : EXIT.ok;
  const where = allNamespaces ? "any namespace" : session.namespace;
  const lines = workloads.length > 0
    ? tableOf(workloads, allNamespaces)
    : [`No workload ${gaps.length > 0 ? "that could be read " : ""}follows a source in ${where}.`];
  return { exit: invocation.check ? checkExit : EXIT.ok, json: { workloads }, lines, notes };
}

/**
 * Whether `--wait` keeps waiting for this workload. A workload without a record may have a pending change that only the
 * controller knows of, so `--wait` also waits for the record to be saved.
 */
function mustWaitFor({ state, reason }: WorkloadReport): boolean {
  return state === "stale" || reason === "unrecorded";
}

function workloadsOf(snapshot: Snapshot, namespace?: string): Workload[] {
  return [...snapshot.tracker.cluster.workloads(namespace).map(({ workload }) => workload)];
}

async function viewOfNamespace(
  session: Session,
  installations: readonly Installation[],
  operands: readonly string[],
  take: TakeSnapshot,
): Promise<WorkloadView> {
  const { namespace } = session;
  const { installation, whyExcluded } = await coverageOf(session, installations, namespace);
  if (whyExcluded) throw new CommandError(whyExcluded);
  // Fail if the namespace does not exist. A misspelt name would otherwise have no stale workloads and pass --check.
  await ignoringFailures(session.api.request({ method: "GET", resource: NAMESPACES, name: namespace }), "forbidden");
  const targets = parseTargets(operands, installation.settings).map((target) => {
    if (target.type === "source") throw new CommandError(`status takes workloads: use explain for a ${target.kind}`);
    const off = whyKindIsOff(installation.settings, target.kind);
    if (off) throw new CommandError(off);
    return target;
  });
  const snapshot = await take(installation, [namespace]);
  if (targets.length === 0) {
    return {
      snapshot,
      workloads: () => workloadsOf(snapshot, namespace),
      gaps: () => snapshot.workloadGaps(namespace),
    };
  }
  const named = targets.map(({ kind: { resource }, name }) => () => {
    const found = workloadsOf(snapshot, namespace)
      .find((workload) => workload.name === name && resourceName(workload.kind.resource) === resourceName(resource));
    // While the controller replaces a Job, the Job is terminating or gone. Its spare is reported in its place.
    const spare = resource === KINDS.Job.resource && (!found || found.terminating) &&
      workloadsOf(snapshot, namespace).find((other) => other.isSpare && isSpareOf(other.name, name));
    const present = spare || found;
    if (present) return present;
    const [gap] = snapshot.workloadGaps(namespace, [resource.plural]);
    throw new CommandError(gap ?? `${resource.plural} ${quote(name)} not found in the namespace ${namespace}`);
  });
  const plurals = targets.map(({ kind }) => kind.resource.plural);
  return {
    snapshot,
    workloads: () => named.map((find) => find()),
    gaps: () => snapshot.workloadGaps(namespace, plurals),
  };
}

async function viewsOfCluster(
  session: Session,
  installations: readonly Installation[],
  take: TakeSnapshot,
): Promise<WorkloadView[]> {
  const views: WorkloadView[] = [];
  for (const installation of installations) {
    const snapshot = await take(installation);
    const workloads = async () => {
      const covered = [];
      for (const [namespace, found] of Map.groupBy(workloadsOf(snapshot), (workload) => workload.namespace)) {
        if (!snapshot.tracker.cluster.namespaces.includes(namespace) || installation.settings.webhookUrl) continue;
        const owner = installations.length > 1 ? await coverageOf(session, installations, namespace) : { installation };
        if (owner.installation === installation) covered.push(found);
      }
      return covered.flat();
    };
    views.push({ snapshot, workloads, gaps: () => snapshot.workloadGaps() });
  }
  // A user who may not list workloads in all namespaces still gets those of the current namespace.
  const isForbidden = views.some((view) => view.snapshot.forbiddenClusterWide);
  if (isForbidden && !(await coverageOf(session, installations, session.namespace)).whyExcluded) {
    views.push(await viewOfNamespace(session, installations, [], take));
  }
  return views;
}

/**
 * Returns a function that reports the current status of the views' workloads. Workloads that follow no source are left
 * out, unless `includeUnfollowed` is set.
 */
function statusReader(
  session: Session,
  views: readonly WorkloadView[],
  includeUnfollowed: boolean,
): () => Promise<WorkloadReport[]> {
  const events = new Map<string, { at: number; byUid: Map<string, ControllerEvent[]> }>();
  async function eventsOn({ namespace, uid }: Workload): Promise<ControllerEvent[]> {
    if (systemClock.monotonic() - (events.get(namespace)?.at ?? -Infinity) > EVENTS_MAX_AGE_MS) {
      const byUid = Map.groupBy(await eventsOf(session, namespace), (event) => event.uid);
      events.set(namespace, { at: systemClock.monotonic(), byUid });
    }
    return events.get(namespace)?.byUid.get(uid) ?? [];
  }
  return async () => {
    const reports = new Map<string, WorkloadReport>();
    for (const { snapshot, workloads } of views) {
      const found = await workloads();
      const assessor = await Assessor.afterPodChecks(snapshot, found);
      for (const workload of found.filter(({ followRules, isSpare }) => followRules || isSpare || includeUnfollowed)) {
        let report = assessor.workload(workload, []);
        // Listing Events costs a request, so do it only for the reasons that an Event can explain further.
        if (["due", "unrecorded", "replacing"].includes(report.reason ?? "")) {
          report = assessor.workload(workload, await eventsOn(workload));
        }
        if (includeUnfollowed || report.state !== "unfollowed") reports.set(workload.uid, toReport(report));
      }
    }
    return [...reports.values()].sort(byName);
  };
}

function tableOf(workloads: readonly WorkloadReport[], withNamespaces: boolean): OutputLine[] {
  const rows = workloads.map(({ kind, namespace, name, state, reason, detail, until, lastRoll, sources }) => [
    namespace,
    `${kind.toLowerCase()}/${name}`,
    styled(state),
    String(sources.filter((source) => source.state !== "unfollowed").length),
    lastRoll?.at ?? "-",
    `${reason ? `${reason}: ` : ""}${detail}${until ? `, until ${until}` : ""}`,
  ]);
  return [["NAMESPACE", "NAME", "STATE", "SOURCES", "LAST ROLL", "REASON"], ...rows]
    .map((row) => row.slice(withNamespaces ? 0 : 1));
}
