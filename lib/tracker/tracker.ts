/** Keeps what is known of each workload in step with the caches. It writes nothing, so a standby and the CLI run it too. */

import { newest, type Version } from "../api/resource_version.ts";
import { Cluster, type ClusterListener, type ClusterParts } from "../cache/cluster.ts";
import { observationOf } from "../cache/observation.ts";
import type { SourceUpdate } from "../cache/sources.ts";
import type { Cached, WorkloadCache } from "../cache/workloads.ts";
import { type PolicyInForce, policyOf } from "../match/policy.ts";
import type { Settings } from "../options/settings.ts";
import { meet, observe } from "../record/observe.ts";
import { syncSource, syncSources } from "../record/sources.ts";
import type { Finding, Knowledge, World } from "../record/state.ts";
import { sourceId } from "../source/id.ts";
import type { Sight, SourceKind, SourceRef } from "../source/source.ts";
import { KINDS, kindsInForce } from "../workload/kinds.ts";
import { baselineOf, carries, hostedBy, type Sighting, type Workload } from "../workload/workload.ts";
import { type Attempt, Attempts } from "./attempts.ts";
import { Backlog } from "./backlog.ts";
import { type Failed, oncePerItem, reportingTo } from "./faults.ts";
import { FollowerIndex } from "./followers.ts";

export interface TrackerListener {
  touched(knowledge: Knowledge, findings: readonly Finding[]): void;
  dropped(knowledge: Knowledge): void;
  /** Something that decisions wait for is in: the backlog has drained, or a namespace's policy has been read. */
  unblocked(): void;
}

/** Later than any version, so that nothing in a source's past counts against a workload that follows it from now on. */
const FROM_NOW_ON: Version = "9".repeat(40);

function isOfInterest({ wishes, stored, pause, isSpare, mistakes }: Workload): boolean {
  return Boolean(wishes || stored !== undefined || pause?.pausedAt !== undefined || isSpare || mistakes.length > 0);
}

export class Tracker implements World, ClusterListener {
  readonly cluster: Cluster;
  readonly attempts = new Attempts();
  settings: Settings;
  leading = false;
  readonly #parts: ClusterParts;
  readonly #listener: TrackerListener;
  /** By uid. */
  readonly #known = new Map<string, Knowledge>();
  readonly #index = new FollowerIndex<Knowledge>();
  readonly #backlog: Backlog<Cached>;
  readonly #failed: Failed<Knowledge>;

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

  all(): IteratorObject<Knowledge> {
    return this.#known.values();
  }

  knowledgeOf(uid: string): Knowledge | undefined {
    return this.#known.get(uid);
  }

  now(): number {
    return this.#parts.clock.now();
  }

  sight(source: SourceRef): Sight | undefined {
    return this.cluster.sight(source);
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
  resync(knowledge: Knowledge, scan = false): void {
    syncSources(knowledge, FROM_NOW_ON, this, scan);
    this.#listener.touched(knowledge, []);
  }

  /** The server accepted this attempt, even if admission took its marker out again. */
  applied(knowledge: Knowledge, attempt: Attempt): void {
    if (carries(knowledge.workload, attempt.marker)) return attempt.confirm();
    const sighting = { by: "read", startTick: knowledge.readTick, since: FROM_NOW_ON } as const;
    this.#listener.touched(knowledge, observe(knowledge, knowledge.workload, sighting, this, attempt.confirm));
  }

  reconsider(namespace: string | undefined): void {
    for (const cached of this.cluster.workloads(namespace)) {
      if (isOfInterest(cached.workload)) this.#backlog.add(cached);
    }
    for (const { workload } of namespace === undefined ? [] : this.#index.outsidersOf(namespace)) {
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
    const matched = interested.filter((knowledge) => {
      const id = sourceId(source, knowledge.workload.namespace);
      const followed = knowledge.sources.has(id);
      try {
        syncSource(knowledge, source, baseline, this);
      } catch (error) {
        this.#failed(knowledge, error);
      }
      if (knowledge.sources.get(id)?.debt && what) this.cluster.namespaces.expectRolls(knowledge.workload.namespace);
      if (followed || knowledge.sources.has(id)) this.#listener.touched(knowledge, []);
      return knowledge.sources.has(id);
    });
    if (inScope && this.#couldRoll(source, what)) {
      void this.cluster.refresh(source.namespace);
      if (!this.isCaughtUp) this.#hurryUnmet(source.namespace);
    }

    const kindsOf = (all: readonly Knowledge[]) => what ? all.map(({ workload }) => workload.kindName) : [];
    this.#parts.report({ ...observationOf(update, inScope), scanned: kindsOf(interested), matched: kindsOf(matched) });
  }

  /** The index has told the others. And as each is met only once, a busy namespace cannot keep the rest waiting. */
  #hurryUnmet(namespace: string): void {
    for (const cached of this.cluster.workloads(namespace)) {
      if (!this.#known.has(cached.workload.uid)) this.#backlog.hurry(cached);
    }
  }

  /** Whether a workload that we have not seen yet could be owed a roll for this. Known ones ask for their own list. */
  #couldRoll(ref: SourceRef, what: SourceUpdate["what"]): boolean {
    const { reloadOnCreate, reloadOnDelete, compare, wave } = this.settings;
    const source = this.sight(ref)?.source;
    if (!what || source?.marks.ignore) return false;
    if (what === "changed" || compare === "consumed" || wave) return true;
    return what === "deleted" ? reloadOnDelete : reloadOnCreate || Boolean(source?.history?.vanished);
  }

  workloadSeen(cached: Cached, sighting: Sighting): void {
    const { workload } = cached;
    const knowledge = this.#known.get(workload.uid);
    const baseline = baselineOf(sighting, workload.version);
    if (knowledge) this.#observe(knowledge, workload, sighting);
    // One that still waits for its first look has been there, and has followed, for longer than this state.
    else this.#meet(cached, this.#backlog.has(cached) ? cached.since : baseline);
    this.#tellGuests(workload, baseline);
  }

  workloadGone(workload: Workload): void {
    this.#drop(workload);
    this.#tellGuests(workload, workload.version);
  }

  #reconsider(cached: Cached): void {
    const { namespace, uid } = cached.workload;
    if (this.cached(cached.workload) !== cached) return;
    const knowledge = this.#known.get(uid);
    if (!this.cluster.namespaces.includes(namespace)) this.#drop(cached.workload);
    else if (knowledge) this.resync(knowledge, true);
    else this.#meet(cached, cached.since);
  }

  #meet({ workload, readTick }: Cached, baseline: Version): void {
    const { cluster } = this;
    const { namespace } = workload;
    if (!isOfInterest(workload) || !cluster.namespaces.includes(namespace) || !cluster.sourcesAreIn(namespace)) return;
    // Without its template, a Rollout would seem to follow none of the sources in its record.
    if (workload.argo?.workloadRef && !cluster.workloadsAreIn(namespace)) return;
    const selectedAt = cluster.namespaces.get(namespace)?.selectedAt ?? baseline;
    const [knowledge, findings] = meet(this.#withHost(workload), newest(baseline, selectedAt), readTick, this);
    this.#known.set(workload.uid, knowledge);
    this.#index.update(knowledge, undefined, knowledge.workload);
    this.#listener.touched(knowledge, findings);
  }

  #observe(knowledge: Knowledge, state: Workload, sighting: Sighting): void {
    const previous = knowledge.workload;
    const next = this.#withHost(state);
    const applied = this.attempts.get(knowledge)?.findLast(({ marker }) => carries(next, marker));
    if (applied || (next.host ?? next).generation !== (previous.host ?? previous).generation) {
      this.attempts.delete(knowledge);
    }
    this.#index.update(knowledge, previous, next);
    const findings = observe(knowledge, next, sighting, this, applied?.confirm);
    if (isOfInterest(next) || knowledge.eviction) this.#listener.touched(knowledge, findings);
    else this.#drop(next);
  }

  #drop({ uid }: Workload): void {
    const knowledge = this.#known.get(uid);
    if (!knowledge) return;
    this.#known.delete(uid);
    this.attempts.delete(knowledge);
    this.#index.update(knowledge, knowledge.workload, undefined);
    this.#listener.dropped(knowledge);
  }

  #withHost(workload: Workload): Workload {
    const ref = workload.argo?.workloadRef;
    const host = ref?.kind === "Deployment" &&
      this.cached({ kind: KINDS.Deployment, namespace: workload.namespace, name: ref.name })?.workload;
    return host ? hostedBy(workload, host) : workload;
  }

  #tellGuests(host: Workload, since: Version): void {
    for (const knowledge of host.kind === KINDS.Deployment ? this.#index.guestsOf(host) : []) {
      const guest = this.cached(knowledge.workload)?.workload;
      if (guest) this.#observe(knowledge, guest, { by: "read", startTick: knowledge.readTick, since });
    }
  }
}
