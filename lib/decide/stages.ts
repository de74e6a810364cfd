/** Makes a workload wait until its change has baked in the earlier stages. */

import { defaultPolicyOf, isStaged } from "../match/policy.ts";
import { changesToRoll } from "../observe/approval.ts";
import { isEarlierStage, sameChangeOf } from "../observe/same_change.ts";
import { changesOf } from "../observe/sources.ts";
import { takenBackAt, unprovedIn } from "../observe/taken_back.ts";
import { formatDuration } from "../options/duration.ts";
import type { Overrides } from "../options/overrides.ts";
import type { Policy } from "../options/settings.ts";
import type { Change } from "../record/change.ts";
import type { ClusterView, WorkloadState } from "../record/state.ts";
import type { Wait } from "../record/wait.ts";
import type { SourceRef } from "../source/source.ts";
import { bakesTooLong, isDelayedByTenant } from "./own_delays.ts";
import { type Availability, isAvailable, type Proof, proofOf, UNDER_WAY } from "./proof.ts";

export interface StageView extends ClusterView {
  /** The workloads that have an entry for this source. */
  followersOf(source: SourceRef): Iterable<WorkloadState>;
  statesIn(namespace: string): Iterable<WorkloadState>;
  /** The namespaces that have a stage and this pipeline, or no pipeline. */
  stagedNamespaces(pipeline: string | undefined): Iterable<string>;
  namespacePolicy(name: string): Overrides | undefined;
}

export interface StageVerdict {
  readonly wait?: Wait | undefined;
  /** The uid of the workload that is waited for. Undefined for a blocked stage, which any of its workloads can open. */
  readonly awaits?: string | undefined;
  /** When to ask again, apart from the end of the wait. */
  readonly wakeAt?: number | undefined;
  /** The namespace of the workload that has yet to prove the change. */
  readonly unprovedIn?: string | undefined;
  /** Set if a Secret goes past a blocked stage, to a sentence on that. */
  readonly warning?: string | undefined;
}

const GO: StageVerdict = {};

/** Begins a sentence about `other`, for the workload that waits for it. */
function subjectOf({ workload: { kindName, namespace, name } }: WorkloadState, waiting: WorkloadState): string {
  return `${kindName} ${namespace === waiting.workload.namespace ? "" : `${namespace}/`}${name}, of an earlier stage,`;
}

export class Stages {
  readonly #view: StageView;
  /** A new process cannot know that a workload stayed available while it was down, so there the time begins again. */
  readonly #availability = new WeakMap<WorkloadState, Availability>();

  constructor(view: StageView) {
    this.#view = view;
  }

  /** Call this whenever the workload's state may have changed. */
  update(state: WorkloadState): void {
    if (!isStaged(this.#view.policyOf(state.workload))) return void this.#availability.delete(state);
    const now = { isAvailable: isAvailable(state), since: this.#view.now() };
    if (this.#availability.get(state)?.isAvailable !== now.isAvailable) this.#availability.set(state, now);
  }

  /** What the earlier stages mean for the next roll. It also notes in the state which changes are blocked. */
  judge(state: WorkloadState): StageVerdict {
    const view = this.#view;
    const changes = isStaged(view.policyOf(state.workload)) ? changesOf(state, view) : [];
    const verdicts = changes.map((change) => ({ id: change.id, ...this.#verdictOn(change, state) }));
    const blocked = verdicts.filter(({ wait }) => wait?.isBlocked).map(({ id }) => id);
    if (blocked.length > 0 || state.blockedByStage) state.blockedByStage = blocked;
    const carried = changesToRoll(state, verdicts, ({ id }) => id, view);
    return carried.find(({ wait }) => wait?.isBlocked && wait.until === undefined) ??
      carried.find(({ wait }) => wait) ?? carried.find(({ warning }) => warning) ?? GO;
  }

  #verdictOn(change: Change, state: WorkloadState): StageVerdict {
    const view = this.#view;
    const earlier = [...this.#earlierFollowers(state, change.cause)];
    const takenBack = this.#verdictIfTakenBack(change, earlier);
    if (takenBack) return takenBack;
    const stageOf = ({ workload }: WorkloadState) =>
      workload.namespace === state.workload.namespace
        ? `of workloads ${view.policyOf(workload).stage}`
        : `of namespaces ${view.policyOf(workload).namespaceStage}`;
    const ofStages = [
      ...Map.groupBy(earlier, stageOf).values().map((stage) => this.#verdictOfStage(stage, change, state)),
    ];
    const namespace = ofStages.find(({ unprovedIn = change.cause.namespace }) => unprovedIn !== change.cause.namespace)
      ?.unprovedIn;
    const unproved = namespace === undefined ? undefined : unprovedIn(namespace, change, view);
    if (unproved !== change.got.unproved && !view.isCommand) state.sources.set(change.id, { ...change.got, unproved });

    const verdicts = [...ofStages, ...earlier.map((other) => this.#waitForReplicator(other, change, state))];
    return verdicts.find(({ wait }) => wait?.isBlocked) ?? verdicts.find(({ wait }) => wait) ??
      verdicts.find(({ warning }) => warning) ?? GO;
  }

  #verdictIfTakenBack(change: Change, earlier: readonly WorkloadState[]): StageVerdict | undefined {
    const at = takenBackAt(change, this.#view);
    const other = earlier.find(({ workload }) => workload.namespace === change.got.unproved?.namespace)?.workload;
    if (at === undefined || !other) return undefined;
    const why = `the namespace ${other.namespace}, of an earlier stage, has replaced this change before proving it`;
    // The commit that did so may be about to reach this namespace too.
    const until = at + this.#inheritedIn(other.namespace).bakeMs;
    return this.#view.now() < until
      ? { wait: { reason: "stage", detail: why, until }, awaits: other.uid }
      : this.#blocked(why, change, true);
  }

  /** With `letsSecretPass`, nothing points at the change itself. */
  #blocked(cause: string, change: Change, letsSecretPass: boolean): StageVerdict {
    const why = `${cause}, so nothing proves this change of ${change.id}`;
    // Credentials expire, so a Secret cannot wait for ever.
    const passesAt = change.cause.kind !== "ConfigMap" && letsSecretPass
      ? change.pending.since + this.#view.settings.rolloutTimeoutMs
      : undefined;
    if (passesAt !== undefined && passesAt <= this.#view.now()) {
      return { warning: `${why}. reroll delivers it all the same, because credentials expire.` };
    }
    const detail = `${why}. To deliver it all the same, run kubectl reroll approve`;
    return { wait: { reason: "stage", detail, until: passesAt, isBlocked: true } };
  }

  /** Those that follow this source, or one of its kind and name. A Job or a CronJob has no rollout to wait for. */
  *#earlierFollowers(state: WorkloadState, { kind, namespace: own, name }: SourceRef): Generator<WorkloadState> {
    const view = this.#view;
    const { namespaceStage = -Infinity, pipeline } = view.policyOf(state.workload);
    const earlier = Iterator.from(view.stagedNamespaces(pipeline))
      .filter((name) => (view.namespacePolicy(name)?.stage ?? Infinity) < namespaceStage);
    for (const namespace of new Set([...earlier, own])) {
      for (const other of view.followersOf({ kind, namespace, name })) {
        if (!other.workload.kind.batch && !other.workload.terminating && isEarlierStage(other, state, view)) {
          yield other;
        }
      }
    }
  }

  /** Every workload of the stage that can prove the change must do so, and at least one must be able to. */
  #verdictOfStage(stage: readonly WorkloadState[], change: Change, state: WorkloadState): StageVerdict {
    const proofs: (Proof & { readonly other: WorkloadState })[] = [];
    // A waiting workload's message names one workload of the earlier stage. Whenever that message changes, reroll saves
    // the waiting workload's record and sends an Event. So name the last one in the list, which usually finishes last.
    for (const other of stage.toReversed()) {
      const proof = this.#proofOf(other, change, state);
      if (proof?.type === "pending") {
        const wait = {
          reason: "stage",
          detail: `${subjectOf(other, state)} ${proof.why}`,
          until: proof.until,
        } as const;
        return { wait, awaits: other.workload.uid, unprovedIn: other.workload.namespace, wakeAt: proof.stuckAt };
      }
      if (proof) proofs.unshift({ ...proof, other });
    }
    const none = proofs.some(({ type }) => type === "proved")
      ? undefined
      : proofs.find((proof) => proof.type === "none");
    const cause = proofs.find((proof) => proof.type === "stuck") ?? none;
    if (!cause) return GO;

    const letsSecretPass = !proofs.some((proof) => proof.type === "stuck" && proof.mayBeTheChange);
    const verdict = this.#blocked(`${subjectOf(cause.other, state)} ${cause.why}`, change, letsSecretPass);
    return { ...verdict, unprovedIn: cause.other.workload.namespace };
  }

  /** Undefined if the other workload has another change, or is not waited for. */
  #proofOf(other: WorkloadState, change: Change, state: WorkloadState): Proof | undefined {
    const view = this.#view;
    const same = sameChangeOf(other, state, change, view);
    if (!same) return undefined;
    const { namespace } = other.workload;
    const isLocal = namespace === state.workload.namespace;
    const inherited = this.#inheritedIn(namespace);
    if (!isLocal && isDelayedByTenant(other, inherited, view.statesIn(namespace), view)) return undefined;
    const { bakeMs } = isLocal ? view.policyOf(other.workload) : inherited;
    // A command does not know since when. The record has the leader's wait.
    const availability = this.#availability.get(other) ??
      { isAvailable: isAvailable(other), since: isAvailable(other) ? -Infinity : view.now() };
    const proof = proofOf(other, same.id, { ...availability, bakeMs }, view);

    const { bake, failure } = other.delivery ?? {};
    if (isLocal || proof.type === "none" || bake?.until === undefined || failure) return proof;
    if (!bakesTooLong(other, inherited, view) || other.sources.get(same.id)?.stale) return proof;
    const until = bake.since + inherited.bakeMs;
    return view.now() < until ? { ...UNDER_WAY, until } : { type: "proved" };
  }

  /** A replicator or a GitOps tool writes the sources of several namespaces one by one, in any order. */
  #waitForReplicator(
    { workload: { namespace, uid } }: WorkloadState,
    change: Change,
    state: WorkloadState,
  ): StageVerdict {
    const { bakeMs } = this.#inheritedIn(namespace);
    const until = change.pending.last.at + bakeMs;
    if (namespace === state.workload.namespace || this.#view.isCommand || until <= this.#view.now()) return GO;
    const detail = `the namespace ${namespace}, of an earlier stage, has ${
      formatDuration(bakeMs)
    } to get this change too`;
    return { wait: { reason: "stage", detail, until }, awaits: uid };
  }

  #inheritedIn(namespace: string): Policy {
    return { ...defaultPolicyOf(this.#view.settings), ...this.#view.namespacePolicy(namespace) };
  }
}
