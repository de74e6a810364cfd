/** Tells of each standing condition of a workload once, when it begins. */

import { compact } from "../base/memory.ts";
import { quote } from "../base/text.ts";
import type { Namespace } from "../cache/namespaces.ts";
import type { Wait } from "../decide/plan.ts";
import type { Rollout } from "../decide/rollout.ts";
import { namedSources } from "../match/follow.ts";
import type { Report } from "../occurrence.ts";
import { FORMAT_VERSION, MAX_STORED_SOURCES } from "../record/format.ts";
import { changesOf, hasUntriedSources } from "../record/sources.ts";
import { pendingChanges, whyInMemory, type WorkloadState } from "../record/state.ts";
import { ALLOW_NAMESPACES_ANNOTATION, MAX_ALLOWED_NAMESPACES, type SourceAnnotations } from "../source/source.ts";
import type { Tracker } from "../tracker/tracker.ts";
import { RECORD_ANNOTATION, referenceOf } from "../workload/workload.ts";
import { limitsPassed } from "./warnings.ts";

export interface Conditions {
  readonly wait: Wait | undefined;
  readonly rollout: Rollout;
  /** Why the API server would not store the record. */
  readonly refusal: string | undefined;
}

type Warning = readonly [reason: string, message: string];

const NO_CATCHING_UP = "so a change made while reroll is down will be missed";

/** Over before anyone could read of them, or told by an Event of their own. */
const UNTOLD_WAITS: readonly Wait["reason"][] = ["unread", "unverified", "retry", "notify"];
const WAIT_KEY_PREFIX = "wait:";
const PROGRESSING = "progressing";
const FAILED = "The rollout that reroll started has failed or timed out";

/** The detail of a hold names what to lift or mend, so another detail is news. */
function keyOf({ reason, detail }: Wait): string {
  return WAIT_KEY_PREFIX + (reason === "hold" ? detail : reason);
}

function describe({ reason, detail, until }: Wait): string {
  // For a Job, that time is only when it is next looked at.
  return until === undefined || reason === "job-active" ? detail : `${detail} (until ${new Date(until).toISOString()})`;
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
    for (const [reason, message] of this.#warnings(state, conditions)) {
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
      this.#report({ type: "waiting", object: workload, causes, reason: wait.reason, detail: describe(wait) });
    }
    this.#announceNamespace(workload.namespace);
    if (this.#tracker.settings.wave) this.#announceFullLists(state);
    return compact(standing);
  }

  *#warnings(state: WorkloadState, { wait, rollout, refusal }: Conditions): Generator<Warning> {
    for (const mistake of state.workload.mistakes) yield ["InvalidAnnotation", mistake];
    if (state.annotation === "unreadable") {
      yield ["UnreadableRecord", `${RECORD_ANNOTATION} cannot be read, and counts as no record`];
    }

    const inMemory = whyInMemory(state, this.#tracker.policyOf(state.workload));
    if (inMemory === "newer") {
      yield [
        "RecordInMemory",
        `${RECORD_ANNOTATION} is of a format newer than ${FORMAT_VERSION} and is left alone, ${NO_CATCHING_UP}`,
      ];
    }
    if (inMemory === "size") {
      yield ["RecordInMemory", `More than ${MAX_STORED_SOURCES} sources are too many to record, ${NO_CATCHING_UP}`];
    }
    if (hasUntriedSources(state)) {
      yield ["TooCostly", `Its patterns are too costly to try on every source of the namespace, ${NO_CATCHING_UP}`];
    }
    for (const message of limitsPassed(state, this.#tracker)) yield ["PastLimit", message];
    if (refusal) yield ["RecordInMemory", `The record cannot be saved, ${NO_CATCHING_UP}: ${refusal}`];

    if (wait?.reason === "flapping") {
      yield [
        "Flapping",
        "Its sources keep changing, so its rolls are spaced out. The last change will still be rolled.",
      ];
    }
    if (wait?.reason === "suspended") yield ["Suspended", `No run was started: ${wait.detail}`];
    const templateOwner = state.workload.argo?.workloadRef;
    if (templateOwner?.kind === "Deployment" && state.workload.followRules && !state.workload.templateOwner) {
      yield [
        "InvalidAnnotation",
        `workloadRef names the Deployment ${quote(templateOwner.name)}, which reroll cannot see`,
      ];
    }
    if (rollout.state === "stale-pods") {
      const why = state.workload.progress.paused
        ? "it is paused: resume it"
        : "its update strategy replaces no pods: delete them, or set reroll.dev/reload-strategy: evict";
      yield ["StalePods", `The template has changed, but the pods keep the old data, as ${why}`];
    }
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
