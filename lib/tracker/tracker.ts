/**
 * Keeps each workload's `WorkloadState` up to date with the caches. The tracker writes nothing to the cluster, so a
 * standby and the command line run it too.
 */

import { newest, type Version } from "../api/resource_version.ts";
import { Cluster, type ClusterListener, type ClusterParts } from "../cache/cluster.ts";
import { observationOf } from "../cache/observation.ts";
import type { SourceUpdate } from "../cache/sources.ts";
import type { CachedWorkload, WorkloadCache } from "../cache/workloads.ts";
import type { PolicyInForce } from "../match/policy.ts";
import { dropUnwantedReferences, followReferencePolicy } from "../observe/from_pods.ts";
import { sendByEarlierEvent } from "../observe/release.ts";
import { syncSource, syncSources } from "../observe/sources.ts";
import { initState, observe, settle } from "../observe/workload.ts";
import type { Overrides } from "../options/overrides.ts";
import type { Settings } from "../options/settings.ts";
import { checkRestorableCopyAgain } from "../pins/actions.ts";
import type { AlertReading, ClusterView, ExternalChange, WorkloadState } from "../record/state.ts";
import { sourceId } from "../source/id.ts";
import type { CachedSource, SourceKind, SourceRef } from "../source/source.ts";
import { enabledKinds, KINDS, ownsBarePods } from "../workload/kinds.ts";
import { isCopyName } from "../workload/pins.ts";
import { baselineOf, type ReadOrigin, type Workload } from "../workload/workload.ts";
import { type Attempt, Attempts, showsAttempt } from "./attempts.ts";
import { Backlog } from "./backlog.ts";
import { Discovery } from "./discovery.ts";
import { oncePerItem, type OnError, warnOnWorkload } from "./faults.ts";
import { FollowerIndex } from "./followers.ts";
import { RecentPolicies } from "./recent_policies.ts";

export type TrackerParts = ClusterParts & Pick<ClusterView, "alertsOf" | "isCommand">;

/** How the tracker notifies the controller or a command. */
export interface TrackerListener {
  /** The workload's state is new or may have changed. `externalChanges` is what other writers did to the workload. */
  stateChanged(state: WorkloadState, externalChanges: readonly ExternalChange[]): void;
  /** The workload is no longer tracked: it was deleted, left the scope, or no longer concerns reroll. */
  dropped(state: WorkloadState): void;
  /** Decisions that had to wait may now be possible: the backlog is empty, or a Namespace's policy has been read. */
  unblocked(): void;
}

/**
 * A baseline later than any real resourceVersion. A workload that starts to follow a source with this baseline is not
 * rolled for any earlier change of that source.
 */
const FROM_NOW_ON: Version = "9".repeat(40);

/** Whether the workload needs a state: it follows sources, or has something for reroll to finish, remove or report. */
function needsTracking({ followRules, stored, pause, isSpare, mistakes, template, conditions }: Workload): boolean {
  return Boolean(
    followRules || stored !== undefined || pause?.pausedAt !== undefined || isSpare || mistakes.length > 0 ||
      template.pins || conditions,
  );
}

function isAtRest({ sources, delivery, immutable }: WorkloadState): boolean {
  return !delivery && !immutable && sources.values().every(({ stale, ahead }) => !stale && !ahead);
}

/** Owns the caches, and a `WorkloadState` for each workload in scope that concerns reroll. */
export class Tracker implements ClusterView, ClusterListener {
  readonly cluster: Cluster;
  readonly attempts = new Attempts();
  settings: Settings;
  leading = false;
  readonly #parts: TrackerParts;
  readonly #listener: TrackerListener;
  /** The tracked workloads, by uid. */
  readonly #states = new Map<string, WorkloadState>();
  readonly #index = new FollowerIndex<WorkloadState>();
  /** Cached workloads whose state must be created or recomputed, as after a list or a change of settings. */
  readonly #backlog: Backlog<CachedWorkload>;
  readonly #onError: OnError<WorkloadState>;
  readonly #discovery: Discovery;
  readonly #policies = new RecentPolicies();

  constructor(parts: TrackerParts, listener: TrackerListener) {
    this.settings = parts.settings;
    this.#parts = parts;
    this.#listener = listener;
    this.cluster = new Cluster(parts, enabledKinds(parts.settings), this);
    this.#backlog = new Backlog<CachedWorkload>(
      parts.clock,
      (cached) => this.#recompute(cached),
      () => listener.unblocked(),
      warnOnWorkload(parts.report),
    );
    this.#onError = oncePerItem(warnOnWorkload(parts.report));
    this.#discovery = new Discovery(parts.clock, (namespace) => void this.cluster.refresh(namespace));
    parts.signal.addEventListener("abort", () => {
      this.#backlog.stop();
      this.#discovery.stop();
    });
  }

  /** True if no cached workload waits for its state to be created or recomputed. */
  get isCaughtUp(): boolean {
    return this.#backlog.size === 0;
  }

  all(): IteratorObject<WorkloadState> {
    return this.#states.values();
  }

  stateOf(uid: string): WorkloadState | undefined {
    return this.#states.get(uid);
  }

  serverSecond(): number {
    return Math.floor((this.#parts.api.serverTime?.() ?? this.now()) / 1000);
  }

  now(): number {
    return this.#parts.clock.now();
  }

  getSource(source: SourceRef): CachedSource | undefined {
    return this.cluster.getSource(source);
  }

  lacksSourceList(kind: SourceKind, namespace: string): boolean {
    return this.cluster.lacksSourceList(kind, namespace);
  }

  sourceNames(kind: SourceKind, namespace: string): Iterable<string> {
    return this.cluster.sourceNames(kind, namespace);
  }

  policyOf(workload: Workload): PolicyInForce {
    return this.#policies.of(workload, this.namespacePolicy(workload.namespace), this.settings);
  }

  alertsOf(workload: Workload): AlertReading | undefined {
    return this.#parts.alertsOf?.(workload);
  }

  get isCommand(): boolean {
    return this.#parts.isCommand ?? false;
  }

  namespacePolicy(name: string): Overrides | undefined {
    return this.#parts.ignoresPolicyOf?.(name) ? undefined : this.cluster.namespaces.get(name)?.overrides;
  }

  stagedNamespaces(pipeline: string | undefined): Iterable<string> {
    return this.cluster.namespaces.staged.get(pipeline) ?? [];
  }

  followersOf(source: SourceRef): Iterable<WorkloadState> {
    return this.#index.interestedIn(source).values()
      .filter(({ sources, workload }) => sources.has(sourceId(source, workload.namespace)));
  }

  statesIn(namespace: string): Iterable<WorkloadState> {
    return this.cluster.workloads(namespace).map(({ workload }) => this.#states.get(workload.uid))
      .filter((state) => state !== undefined);
  }

  cacheOf({ kind, namespace }: Pick<Workload, "kind" | "namespace">): WorkloadCache | undefined {
    return this.cluster.workloadCache(kind, namespace);
  }

  cached(workload: Pick<Workload, "kind" | "namespace" | "name">): CachedWorkload | undefined {
    return this.cacheOf(workload)?.get(workload.namespace, workload.name);
  }

  /** How long ago the workload was last read, if its kind is polled. Undefined if its kind is watched. */
  pollAgeMs(workload: Workload): number | undefined {
    const seenAt = this.cacheOf(workload)?.feed.polled ? this.cached(workload)?.seenAt : undefined;
    return seenAt === undefined ? undefined : this.#parts.clock.monotonic() - seenAt;
  }

  /**
   * Compares each of the workload's entries with the source caches again. With `scan`, also tries the workload's
   * patterns on every source of its namespace.
   */
  resync(state: WorkloadState, scan = false): void {
    followReferencePolicy(state, undefined, this);
    syncSources(state, FROM_NOW_ON, this, scan);
    settle(state, this);
    this.#listener.stateChanged(state, []);
  }

  referencesChanged(state: WorkloadState, before: Workload): void {
    this.#index.update(state, before, state.workload);
  }

  /**
   * The leader calls this. Once `reroll.dev/references: pods` is gone, it drops the sources that only the pods refer
   * to.
   */
  dropUnwantedReferences(state: WorkloadState): void {
    const { workload } = state;
    if (!state.fromPods || !dropUnwantedReferences(state, this.namespacePolicy(workload.namespace) !== undefined)) {
      return;
    }
    this.referencesChanged(state, workload);
    this.resync(state);
  }

  /**
   * Confirms an attempt that the API server accepted. If an admission webhook removed the marker from the write, the
   * workload is observed again, so that the roll is seen as reverted.
   */
  confirmAttempt(state: WorkloadState, attempt: Attempt): void {
    if (showsAttempt(state.workload, attempt)) return attempt.confirm();
    const origin = { by: "read", startSequence: state.readSequence, since: FROM_NOW_ON } as const;
    this.#listener.stateChanged(state, observe(state, state.workload, origin, this, attempt.confirm));
  }

  reconsider(namespace: string | undefined): void {
    for (const cached of this.cluster.workloads(namespace)) {
      if (needsTracking(cached.workload)) this.#backlog.add(cached);
    }
    for (const { workload } of namespace === undefined ? [] : this.#index.crossNamespaceFollowers(namespace)) {
      const cached = this.cached(workload);
      if (cached) this.#backlog.add(cached);
    }
    if (this.isCaughtUp) this.#listener.unblocked();
  }

  hasFollowersIn(namespace: string): boolean {
    return this.cluster.workloads(namespace).some(({ workload }) => this.#states.has(workload.uid));
  }

  policyConfirmed(): void {
    this.#listener.unblocked();
  }

  sourceUpdated(update: SourceUpdate): void {
    const { source, what, baseline } = update;
    if (source.kind === "ConfigMap" && isCopyName(source.name)) return this.#copyUpdated(update);
    const inScope = this.cluster.namespaces.includes(source.namespace);
    const candidates = [...this.#index.interestedIn(source)];
    const matched = candidates.filter((state) => {
      const id = sourceId(source, state.workload.namespace);
      const wasFollowing = state.sources.has(id);
      try {
        if (what) checkRestorableCopyAgain(state, source, this);
        syncSource(state, source, baseline, this);
        if (what) sendByEarlierEvent(state, this);
        if (state.delivery) settle(state, this);
      } catch (error) {
        this.#onError(state, error);
      }
      if (state.sources.get(id)?.pending && what) this.cluster.namespaces.rereadBeforeRolls(state.workload.namespace);
      if (wasFollowing || state.sources.has(id)) this.#listener.stateChanged(state, []);
      return state.sources.has(id);
    });
    if (what) this.#rereadBarePods(source.namespace);
    const mustList = inScope && !this.cluster.watchesAllKinds(source.namespace);
    if (mustList && what === "created") this.#discovery.sourceCreated(source.namespace);
    if (inScope && this.#couldRoll(source, what)) {
      if (mustList) this.#discovery.sourceChanged(source.namespace, matched.length > 0);
      if (!this.isCaughtUp) this.#prioritizeUntracked(source.namespace);
    }

    const kindsOf = (all: readonly WorkloadState[]) => what ? all.map(({ workload }) => workload.kindName) : [];
    this.#parts.report({ ...observationOf(update, inScope), scanned: kindsOf(candidates), matched: kindsOf(matched) });
  }

  /** A bare pod that reroll has yet to read may use the source that has changed in this namespace. */
  #rereadBarePods(namespace: string): void {
    if (this.settings.workloadKinds.every(({ templatePath }) => templatePath)) return;
    for (const state of this.statesIn(namespace)) {
      if (!state.readsPodsSince || !ownsBarePods(state.workload.kind)) continue;
      const isKnown = state.sourceEventAt !== undefined;
      state.sourceEventAt = this.now();
      if (!isKnown) this.#listener.stateChanged(state, []);
    }
  }

  /** Someone may have deleted a copy that is in use, or put other data under its name. */
  #copyUpdated({ source, what }: SourceUpdate): void {
    for (const state of what ? this.statesIn(source.namespace) : []) {
      if (!state.workload.template.pins?.includes(source.name)) continue;
      if (what === "deleted" && state.copyCheck) state.copyCheck = undefined;
      this.resync(state);
    }
  }

  /**
   * Moves the namespace's untracked workloads to the front of the backlog. The tracked ones have already been updated
   * through the index. A workload is tracked after its turn and is not moved again, so a busy namespace cannot starve
   * the others.
   */
  #prioritizeUntracked(namespace: string): void {
    for (const cached of this.cluster.workloads(namespace)) {
      if (!this.#states.has(cached.workload.uid)) this.#backlog.prioritize(cached);
    }
  }

  /**
   * Whether this event could roll a workload that is not tracked yet, which makes it worth listing the polled workloads
   * of the namespace. The controller reads a tracked workload itself.
   */
  #couldRoll(ref: SourceRef, what: SourceUpdate["what"]): boolean {
    const { reloadOnCreate, reloadOnDelete, compare, wave } = this.settings;
    const source = this.getSource(ref)?.source;
    if (!what || source?.sourceAnnotations.ignore) return false;
    if (what === "changed" || compare === "consumed" || wave) return true;
    return what === "deleted" ? reloadOnDelete : reloadOnCreate || Boolean(source?.history?.lastDeleted);
  }

  workloadSeen(cached: CachedWorkload, origin: ReadOrigin): void {
    const { workload } = cached;
    const state = this.#states.get(workload.uid);
    const baseline = baselineOf(origin, workload.version);
    if (state) this.#observe(state, workload, origin);
    // A workload that still waits in the backlog has followed its sources since it was first cached, which is earlier
    // than this event.
    else this.#initState(cached, this.#backlog.has(cached) ? cached.since : baseline);
    this.#updateRolloutsReferencing(workload, baseline);
  }

  workloadGone(workload: Workload): void {
    this.#drop(workload);
    this.#updateRolloutsReferencing(workload, workload.version);
  }

  #recompute(cached: CachedWorkload): void {
    const { namespace, uid } = cached.workload;
    if (this.cached(cached.workload) !== cached) return;
    const state = this.#states.get(uid);
    if (!this.cluster.namespaces.includes(namespace)) this.#drop(cached.workload);
    else if (state) this.resync(state, true);
    else this.#initState(cached, cached.since);
  }

  #initState({ workload, readSequence }: CachedWorkload, baseline: Version): void {
    const { cluster } = this;
    const { namespace } = workload;
    if (!needsTracking(workload) || !cluster.namespaces.includes(namespace) || !cluster.sourcesSynced(namespace)) {
      return;
    }
    // Wait for the Deployment that `workloadRef` names. Without that pod template, the Argo Rollout would seem to
    // follow none of the sources in its record.
    if (workload.argo?.workloadRef && !cluster.workloadsSynced(namespace)) return;
    const selectedAt = cluster.namespaces.get(namespace)?.selectedAt ?? baseline;
    const state = initState(
      this.cluster.withTemplateOwner(workload),
      newest(baseline, selectedAt),
      readSequence,
      this,
    );
    this.#states.set(workload.uid, state);
    this.#index.update(state, undefined, state.workload);
    if (!isAtRest(state)) cluster.namespaces.rereadBeforeRolls(namespace);
    this.#listener.stateChanged(state, []);
  }

  #observe(state: WorkloadState, workload: Workload, origin: ReadOrigin): void {
    const previous = state.workload;
    const next = this.cluster.withTemplateOwner(workload);
    // A list returns every workload of a namespace, and nearly all of them are unchanged and wait for nothing.
    if (next === previous && origin.by === "read" && isAtRest(state)) {
      state.readSequence = Math.max(state.readSequence, origin.startSequence);
      return;
    }
    const applied = this.attempts.get(state)?.findLast((attempt) => showsAttempt(next, attempt));
    // Once an attempt is applied or the generation has changed, the guards of every other attempt must fail.
    if (applied || (next.templateOwner ?? next).generation !== (previous.templateOwner ?? previous).generation) {
      this.attempts.delete(state);
    }
    this.#index.update(state, previous, next);
    const externalChanges = observe(state, next, origin, this, applied?.confirm);
    if (state.workload !== next) this.referencesChanged(state, next);
    if (needsTracking(next) || state.delivery) this.#listener.stateChanged(state, externalChanges);
    else this.#drop(next);
  }

  #drop({ uid }: Workload): void {
    const state = this.#states.get(uid);
    if (!state) return;
    this.#states.delete(uid);
    this.attempts.delete(state);
    this.#index.update(state, state.workload, undefined);
    this.#listener.dropped(state);
  }

  /** After a Deployment has changed or gone, updates the Argo Rollouts that take their pod template from it. */
  #updateRolloutsReferencing(templateOwner: Workload, since: Version): void {
    for (const state of templateOwner.kind === KINDS.Deployment ? this.#index.rolloutsReferencing(templateOwner) : []) {
      const rollout = this.cached(state.workload)?.workload;
      if (rollout) this.#observe(state, rollout, { by: "read", startSequence: state.readSequence, since });
    }
  }
}
