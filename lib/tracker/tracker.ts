/** Keeps what is known of each workload in step with the caches. It writes nothing, so a standby and the CLI run it too. */

import { newest, type Version } from "../api/resource_version.ts";
import { Cluster, type ClusterListener, type ClusterParts } from "../cache/cluster.ts";
import { observationOf } from "../cache/observation.ts";
import type { SourceUpdate } from "../cache/sources.ts";
import type { Cached, WorkloadCache } from "../cache/workloads.ts";
import { type PolicyInForce, policyOf } from "../match/policy.ts";
import type { Settings } from "../options/settings.ts";
import { initState, observe } from "../record/observe.ts";
import { syncSource, syncSources } from "../record/sources.ts";
import type { ClusterView, ExternalChange, WorkloadState } from "../record/state.ts";
import { sourceId } from "../source/id.ts";
import type { CachedSource, SourceKind, SourceRef } from "../source/source.ts";
import { KINDS, kindsInForce } from "../workload/kinds.ts";
import { baselineOf, carries, type ReadOrigin, withTemplateOf, type Workload } from "../workload/workload.ts";
import { type Attempt, Attempts } from "./attempts.ts";
import { Backlog } from "./backlog.ts";
import { type Failed, oncePerItem, reportingTo } from "./faults.ts";
import { FollowerIndex } from "./followers.ts";

export interface TrackerListener {
  touched(state: WorkloadState, externalChanges: readonly ExternalChange[]): void;
  dropped(state: WorkloadState): void;
  /** Something that decisions wait for is in: the backlog has drained, or a namespace's policy has been read. */
  unblocked(): void;
}

/** Later than any version, so that nothing in a source's past counts against a workload that follows it from now on. */
const FROM_NOW_ON: Version = "9".repeat(40);

function isOfInterest({ followRules, stored, pause, isSpare, mistakes }: Workload): boolean {
  return Boolean(
    followRules || stored !== undefined || pause?.pausedAt !== undefined || isSpare || mistakes.length > 0,
  );
}

export class Tracker implements ClusterView, ClusterListener {
  readonly cluster: Cluster;
  readonly attempts = new Attempts();
  settings: Settings;
  leading = false;
  readonly #parts: ClusterParts;
  readonly #listener: TrackerListener;
  /** By uid. */
  readonly #known = new Map<string, WorkloadState>();
  readonly #index = new FollowerIndex<WorkloadState>();
  readonly #backlog: Backlog<Cached>;
  readonly #failed: Failed<WorkloadState>;

  constructor(parts: ClusterParts, listener: TrackerListener) {
    this.settings = parts.settings;
    this.#parts = parts;
    this.#listener = listener;
    this.cluster = new Cluster(parts, kindsInForce(parts.settings), this);
    this.#backlog = new Backlog<Cached>(
      parts.clock,
      (cached) => this.#reconsider(cached),
      () => listener.unblocked(),
      reportingTo(parts.report),
    );
    this.#failed = oncePerItem(reportingTo(parts.report));
    parts.signal.addEventListener("abort", () => this.#backlog.stop());
  }

  get isCaughtUp(): boolean {
    return this.#backlog.size === 0;
  }

  all(): IteratorObject<WorkloadState> {
    return this.#known.values();
  }

  stateOf(uid: string): WorkloadState | undefined {
    return this.#known.get(uid);
  }

  now(): number {
    return this.#parts.clock.now();
  }

  getSource(source: SourceRef): CachedSource | undefined {
    return this.cluster.getSource(source);
  }

  areUnlisted(kind: SourceKind, namespace: string): boolean {
    return this.cluster.areUnlisted(kind, namespace);
  }

  sourceNames(kind: SourceKind, namespace: string): Iterable<string> {
    return this.cluster.sourceNames(kind, namespace);
  }

  policyOf(workload: Workload): PolicyInForce {
    return policyOf(workload, this.cluster.namespaces.get(workload.namespace)?.overrides, this.settings);
  }

  cacheOf({ kind, namespace }: Pick<Workload, "kind" | "namespace">): WorkloadCache | undefined {
    return this.cluster.workloadCache(kind, namespace);
  }

  cached(workload: Pick<Workload, "kind" | "namespace" | "name">): Cached | undefined {
    return this.cacheOf(workload)?.get(workload.namespace, workload.name);
  }

  /** How long ago a workload that cannot be watched was last read. None for one that is watched. */
  ageOfPoll(workload: Workload): number | undefined {
    const seenAt = this.cacheOf(workload)?.feed.polled ? this.cached(workload)?.seenAt : undefined;
    return seenAt === undefined ? undefined : this.#parts.clock.monotonic() - seenAt;
  }

  /** Judges every entry afresh, with no new state of the workload. */
  resync(state: WorkloadState, scan = false): void {
    syncSources(state, FROM_NOW_ON, this, scan);
    this.#listener.touched(state, []);
  }

  /** The server accepted this attempt, even if admission took its marker out again. */
  applied(state: WorkloadState, attempt: Attempt): void {
    if (carries(state.workload, attempt.marker)) return attempt.confirm();
    const origin = { by: "read", startSequence: state.readSequence, since: FROM_NOW_ON } as const;
    this.#listener.touched(state, observe(state, state.workload, origin, this, attempt.confirm));
  }

  reconsider(namespace: string | undefined): void {
    for (const cached of this.cluster.workloads(namespace)) {
      if (isOfInterest(cached.workload)) this.#backlog.add(cached);
    }
    for (const { workload } of namespace === undefined ? [] : this.#index.crossNamespaceFollowers(namespace)) {
      const cached = this.cached(workload);
      if (cached) this.#backlog.add(cached);
    }
    if (this.isCaughtUp) this.#listener.unblocked();
  }

  policyConfirmed(): void {
    this.#listener.unblocked();
  }

  sourceUpdated(update: SourceUpdate): void {
    const { source, what, baseline } = update;
    const inScope = this.cluster.namespaces.includes(source.namespace);
    const interested = [...this.#index.interestedIn(source)];
    const matched = interested.filter((state) => {
      const id = sourceId(source, state.workload.namespace);
      const followed = state.sources.has(id);
      try {
        syncSource(state, source, baseline, this);
      } catch (error) {
        this.#failed(state, error);
      }
      if (state.sources.get(id)?.pending && what) this.cluster.namespaces.expectRolls(state.workload.namespace);
      if (followed || state.sources.has(id)) this.#listener.touched(state, []);
      return state.sources.has(id);
    });
    if (inScope && this.#couldRoll(source, what)) {
      void this.cluster.refresh(source.namespace);
      if (!this.isCaughtUp) this.#hurryUntracked(source.namespace);
    }

    const kindsOf = (all: readonly WorkloadState[]) => what ? all.map(({ workload }) => workload.kindName) : [];
    this.#parts.report({ ...observationOf(update, inScope), scanned: kindsOf(interested), matched: kindsOf(matched) });
  }

  /** The index has told the others. And as each is met only once, a busy namespace cannot keep the rest waiting. */
  #hurryUntracked(namespace: string): void {
    for (const cached of this.cluster.workloads(namespace)) {
      if (!this.#known.has(cached.workload.uid)) this.#backlog.hurry(cached);
    }
  }

  /** Whether a workload that we have not seen yet could be owed a roll for this. Known ones ask for their own list. */
  #couldRoll(ref: SourceRef, what: SourceUpdate["what"]): boolean {
    const { reloadOnCreate, reloadOnDelete, compare, wave } = this.settings;
    const source = this.getSource(ref)?.source;
    if (!what || source?.sourceAnnotations.ignore) return false;
    if (what === "changed" || compare === "consumed" || wave) return true;
    return what === "deleted" ? reloadOnDelete : reloadOnCreate || Boolean(source?.history?.vanished);
  }

  workloadSeen(cached: Cached, origin: ReadOrigin): void {
    const { workload } = cached;
    const state = this.#known.get(workload.uid);
    const baseline = baselineOf(origin, workload.version);
    if (state) this.#observe(state, workload, origin);
    // One that still waits for its first look has been there, and has followed, for longer than this state.
    else this.#initState(cached, this.#backlog.has(cached) ? cached.since : baseline);
    this.#updateRolloutsReferencing(workload, baseline);
  }

  workloadGone(workload: Workload): void {
    this.#drop(workload);
    this.#updateRolloutsReferencing(workload, workload.version);
  }

  #reconsider(cached: Cached): void {
    const { namespace, uid } = cached.workload;
    if (this.cached(cached.workload) !== cached) return;
    const state = this.#known.get(uid);
    if (!this.cluster.namespaces.includes(namespace)) this.#drop(cached.workload);
    else if (state) this.resync(state, true);
    else this.#initState(cached, cached.since);
  }

  #initState({ workload, readSequence }: Cached, baseline: Version): void {
    const { cluster } = this;
    const { namespace } = workload;
    if (!isOfInterest(workload) || !cluster.namespaces.includes(namespace) || !cluster.sourcesSynced(namespace)) return;
    // Without its template, a Rollout would seem to follow none of the sources in its record.
    if (workload.argo?.workloadRef && !cluster.workloadsSynced(namespace)) return;
    const selectedAt = cluster.namespaces.get(namespace)?.selectedAt ?? baseline;
    const [state, externalChanges] = initState(
      this.#withTemplateOwner(workload),
      newest(baseline, selectedAt),
      readSequence,
      this,
    );
    this.#known.set(workload.uid, state);
    this.#index.update(state, undefined, state.workload);
    this.#listener.touched(state, externalChanges);
  }

  #observe(state: WorkloadState, workload: Workload, origin: ReadOrigin): void {
    const previous = state.workload;
    const next = this.#withTemplateOwner(workload);
    const applied = this.attempts.get(state)?.findLast(({ marker }) => carries(next, marker));
    if (applied || (next.templateOwner ?? next).generation !== (previous.templateOwner ?? previous).generation) {
      this.attempts.delete(state);
    }
    this.#index.update(state, previous, next);
    const externalChanges = observe(state, next, origin, this, applied?.confirm);
    if (isOfInterest(next) || state.eviction) this.#listener.touched(state, externalChanges);
    else this.#drop(next);
  }

  #drop({ uid }: Workload): void {
    const state = this.#known.get(uid);
    if (!state) return;
    this.#known.delete(uid);
    this.attempts.delete(state);
    this.#index.update(state, state.workload, undefined);
    this.#listener.dropped(state);
  }

  #withTemplateOwner(workload: Workload): Workload {
    const ref = workload.argo?.workloadRef;
    const templateOwner = ref?.kind === "Deployment" &&
      this.cached({ kind: KINDS.Deployment, namespace: workload.namespace, name: ref.name })?.workload;
    return templateOwner ? withTemplateOf(workload, templateOwner) : workload;
  }

  #updateRolloutsReferencing(templateOwner: Workload, since: Version): void {
    for (const state of templateOwner.kind === KINDS.Deployment ? this.#index.rolloutsReferencing(templateOwner) : []) {
      const guest = this.cached(state.workload)?.workload;
      if (guest) this.#observe(state, guest, { by: "read", startSequence: state.readSequence, since });
    }
  }
}
