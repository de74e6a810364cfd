/** Tells of each standing condition of a workload once, when it begins. */

import { compact } from "../base/memory.ts";
import type { Namespace } from "../cache/namespaces.ts";
import type { Wait } from "../decide/plan.ts";
import { namedSources } from "../match/follow.ts";
import type { Report } from "../occurrence.ts";
import { changesOf } from "../record/sources.ts";
import { pendingChanges, type WorkloadState } from "../record/state.ts";
import { ALLOW_NAMESPACES_ANNOTATION, MAX_ALLOWED_NAMESPACES, type SourceAnnotations } from "../source/source.ts";
import type { Tracker } from "../tracker/tracker.ts";
import { referenceOf } from "../workload/workload.ts";
import { type Conditions, warningsOf } from "./warnings.ts";

/** Over before anyone could read of them, or told by an Event of their own. */
const UNTOLD_WAITS: readonly Wait["reason"][] = ["unread", "unverified", "retry", "notify"];
const WAIT_KEY_PREFIX = "wait:";
const PROGRESSING = "progressing";
const FAILED = "The rollout that reroll started has failed or timed out";

/** The detail of a hold names what to lift or mend, so another detail is news. */
function keyOf({ reason, detail }: Wait): string {
  return WAIT_KEY_PREFIX + (reason === "hold" ? detail : reason);
}

export class Announcer {
  readonly #tracker: Tracker;
  readonly #report: Report;
  readonly #toldNamespaces = new WeakSet<Namespace>();
  readonly #toldMarks = new WeakSet<SourceAnnotations>();

  constructor(tracker: Tracker, report: Report) {
    this.#tracker = tracker;
    this.#report = report;
  }

  /** `told` is what the last call for this workload returned. */
  announce(state: WorkloadState, conditions: Conditions, told: readonly string[]): readonly string[] {
    const workload = referenceOf(state.workload);
    const standing: string[] = [];
    const isNew = (key: string) => standing.push(key) && !told.includes(key);
    for (const [reason, message] of warningsOf(state, conditions, this.#tracker)) {
      if (isNew(message)) this.#report({ type: "warning", object: workload, reason, message });
    }
    const { wait, rollout } = conditions;
    // At start, a rollout that finished long ago looks timed out if a pod happens to be unavailable.
    const sawItStart = told.includes(PROGRESSING);
    if (rollout.state === "progressing" || (rollout.state === "failed" && sawItStart)) standing.push(PROGRESSING);
    if (rollout.state === "failed" && (sawItStart || state.workload.progress.failed) && isNew(FAILED)) {
      this.#report({ type: "warning", object: workload, reason: "RolloutFailed", message: FAILED });
    }
    if (!wait || UNTOLD_WAITS.includes(wait.reason)) {
      // A roll that is tried and must wait again, as when another took the free slot, is still in the same wait.
      if (pendingChanges(state).length > 0) standing.push(...told.filter((key) => key.startsWith(WAIT_KEY_PREFIX)));
    } else if (isNew(keyOf(wait))) {
      const causes = changesOf(state, this.#tracker).map(({ cause }) => cause);
      // For an active Job, `until` is only the time of the next check, not the end of the wait.
      const until = wait.reason === "job-active" ? undefined : wait.until;
      this.#report({ type: "waiting", object: workload, causes, ...wait, until });
    }
    this.#announceNamespace(workload.namespace);
    if (this.#tracker.settings.wave) this.#announceFullLists(state);
    return compact(standing);
  }

  /** Told to the source: to a workload that it does not admit, a Warning would show that the source exists. */
  #announceFullLists({ workload }: WorkloadState): void {
    for (const ref of namedSources(workload)) {
      const source = ref.namespace === workload.namespace ? undefined : this.#tracker.getSource(ref)?.source;
      if (source?.sourceAnnotations.allowedNamespaces.length !== MAX_ALLOWED_NAMESPACES) continue;
      if (source.deleted || this.#toldMarks.has(source.sourceAnnotations)) continue;
      this.#toldMarks.add(source.sourceAnnotations);
      const message = `Only the first ${MAX_ALLOWED_NAMESPACES} items of ${ALLOW_NAMESPACES_ANNOTATION} count`;
      const subject = { apiVersion: "v1", ...ref, uid: source.uid };
      this.#report({ type: "warning", object: subject, reason: "PastLimit", message });
    }
  }

  #announceNamespace(name: string): void {
    const namespace = this.#tracker.cluster.namespaces.get(name);
    if (!namespace?.problems.length || this.#toldNamespaces.has(namespace)) return;
    this.#toldNamespaces.add(namespace);
    const workload = { apiVersion: "v1", kind: "Namespace", namespace: name, name, uid: namespace.uid };
    for (const message of namespace.problems) {
      this.#report({ type: "warning", object: workload, reason: "InvalidAnnotation", message });
    }
  }
}
