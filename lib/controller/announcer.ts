/** Reports each lasting condition of a workload (a warning, a wait, a failed rollout) once, when it begins. */

import { sharedIfEmpty } from "../base/memory.ts";
import type { Namespace } from "../cache/namespaces.ts";
import { partIn, type Status } from "../delivery/status.ts";
import { namedSources } from "../match/follow.ts";
import { isApproved } from "../observe/approval.ts";
import { changesOf } from "../observe/sources.ts";
import type { Report } from "../occurrence.ts";
import { pendingChanges, type WorkloadState } from "../record/state.ts";
import { BRIEF_WAIT_MS } from "../record/wait.ts";
import { ALLOW_NAMESPACES_ANNOTATION, MAX_ALLOWED_NAMESPACES, type SourceAnnotations } from "../source/source.ts";
import { describeCauses } from "../source/wording.ts";
import type { Tracker } from "../tracker/tracker.ts";
import { APPROVE_ANNOTATION, referenceOf } from "../workload/workload.ts";
import { appliersOf, type Incident, incidentsOf, presentDataOf, recoveryOf } from "./incidents.ts";
import { type Findings, warningsOf } from "./warnings.ts";

/** The reasons that get a Waiting Event. The others are usually brief, or have an Event of their own. */
const REPORTED_WAITS: readonly Status["reason"][] = [
  "source-absent",
  "hold",
  "suspended",
  "rolled-back",
  "halted",
  "stage",
  "window",
  "debounce",
  "flapping",
  "job-active",
  "max-rollouts",
];
const WAIT_KEY_PREFIX = "wait:";
/** Starts the key of a workload that has had an incident, and has not been current since. Its sources follow, as JSON. */
const UNRECOVERED_KEY_PREFIX = "unrecovered:";

/**
 * A wait is reported again when its key changes. The key of a hold or a stage is its detail, which tells the user what
 * to remove or where to look, so a different detail gets a new Event.
 */
function waitKey({ reason, detail }: Status): string {
  return WAIT_KEY_PREFIX + (reason === "hold" || reason === "stage" ? detail : reason);
}

export class Announcer {
  readonly #tracker: Tracker;
  readonly #report: Report;
  readonly #warnedNamespaces = new WeakSet<Namespace>();
  readonly #warnedSourceAnnotations = new WeakSet<SourceAnnotations>();

  constructor(tracker: Tracker, report: Report) {
    this.#tracker = tracker;
    this.#report = report;
  }

  /**
   * Reports the workload's conditions that are not in `announced`, and returns the keys of all its current conditions.
   * The caller passes that result as `announced` in the next call for the same workload.
   */
  announce(state: WorkloadState, findings: Findings, announced: readonly string[]): readonly string[] {
    const object = referenceOf(state.workload);
    const current: string[] = [];
    /** Notes the condition as current, and returns whether it has just begun. */
    const begins = (key: string) => {
      current.push(key);
      return !announced.includes(key);
    };
    for (const [reason, message] of warningsOf(state, findings, this.#tracker)) {
      // The pod's reason changes while a rollout stays failed or blocked, and that is no news.
      const isAboutRollout = reason === "RolloutFailed" || reason === "RolloutBlocked";
      if (begins(isAboutRollout ? `${reason} ${state.delivery?.at}` : message)) {
        this.#report({ type: "warning", object, reason, message });
      }
    }
    if (pendingChanges(state).length > 0 && isApproved(state) && begins(`approved ${state.workload.approval}`)) {
      const causes = describeCauses(changesOf(state, this.#tracker).map(({ cause }) => cause));
      this.#report({
        type: "note",
        object,
        reason: "Approved",
        message: `${APPROVE_ANNOTATION} lets this change through: ${causes}`,
      });
    }
    const reportIncident = (incident: Incident) => {
      const [data, appliedBy] = [presentDataOf(incident, this.#tracker), appliersOf(incident, state, this.#tracker)];
      this.#report({ type: "incident", object, data, appliedBy, ...incident });
    };
    const incidents = [...incidentsOf(state, findings, this.#tracker)];
    for (const [key, incident] of incidents) if (begins(key)) reportIncident(incident);
    const unrecovered = announced.find((key) => key.startsWith(UNRECOVERED_KEY_PREFIX));
    if (incidents[0]) {
      const sources = incidents[0][1].causes.map(({ kind, namespace, name }) => ({ kind, namespace, name }));
      current.push(UNRECOVERED_KEY_PREFIX + JSON.stringify(sources));
    } else if (unrecovered) {
      const recovery = recoveryOf(state, findings, JSON.parse(unrecovered.slice(UNRECOVERED_KEY_PREFIX.length)));
      if (recovery) reportIncident(recovery);
      else current.push(unrecovered);
    }

    const wait = partIn("stale", findings.status);
    if (!wait?.reason || wait.warning === "StageBlocked" || !REPORTED_WAITS.includes(wait.reason)) {
      // A waiting roll may be queued and then have to wait again, as when another workload takes the free slot first.
      // Keeping the key of the earlier wait prevents a second Event for it.
      if (pendingChanges(state).length > 0) current.push(...announced.filter((key) => key.startsWith(WAIT_KEY_PREFIX)));
    } else {
      const { reason, detail, until } = wait;
      // A long wait does not become brief as it nears its end, but a brief one may be extended.
      const isBrief = (until ?? Infinity) - this.#tracker.now() <= BRIEF_WAIT_MS && !announced.includes(waitKey(wait));
      if (begins(waitKey(wait) + (isBrief ? " (brief)" : ""))) {
        const causes = changesOf(state, this.#tracker).map(({ cause }) => cause);
        this.#report({ type: "waiting", object, causes, reason, detail, until, isBrief });
      }
    }
    this.#announceNamespace(object.namespace);
    if (this.#tracker.settings.wave) this.#announceFullAllowLists(state);
    return sharedIfEmpty(current);
  }

  /**
   * Warns about each source in another namespace that this workload names, if its list of allowed namespaces is at the
   * limit. The Event goes on the source: on a workload that is not allowed to follow it, the Event would reveal that
   * the source exists.
   */
  #announceFullAllowLists({ workload }: WorkloadState): void {
    for (const ref of namedSources(workload)) {
      const source = ref.namespace === workload.namespace ? undefined : this.#tracker.getSource(ref)?.source;
      if (source?.sourceAnnotations.allowedNamespaces.length !== MAX_ALLOWED_NAMESPACES) continue;
      if (source.deleted || this.#warnedSourceAnnotations.has(source.sourceAnnotations)) continue;
      this.#warnedSourceAnnotations.add(source.sourceAnnotations);
      const message = `Only the first ${MAX_ALLOWED_NAMESPACES} items of ${ALLOW_NAMESPACES_ANNOTATION} count. ` +
        "Workloads in the other namespaces cannot follow this source. Shorten the list.";
      const object = { apiVersion: "v1", ...ref, uid: source.uid };
      this.#report({ type: "warning", object, reason: "PastLimit", message });
    }
  }

  /** Reports the invalid annotations of a Namespace, once for each cached copy of it. */
  #announceNamespace(name: string): void {
    const namespace = this.#tracker.cluster.namespaces.get(name);
    if (!namespace?.problems.length || this.#warnedNamespaces.has(namespace)) return;
    this.#warnedNamespaces.add(namespace);
    const object = { apiVersion: "v1", kind: "Namespace", namespace: name, name, uid: namespace.uid };
    for (const message of namespace.problems) {
      this.#report({ type: "warning", object, reason: "InvalidAnnotation", message });
    }
  }
}
