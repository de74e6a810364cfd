/** The mode that `--webhook-url` selects: reroll posts each change of a source to that URL, and writes no workload. */

import { Cluster, type ClusterParts } from "../cache/cluster.ts";
import { observationOf } from "../cache/observation.ts";
import type { SourceUpdate } from "../cache/sources.ts";
import type { Role } from "../controller/role.ts";
import { digester } from "../hash/digest.ts";
import { matchSource } from "../match/follow.ts";
import { policyOf } from "../match/policy.ts";
import type { WebhookCall } from "../notify/notifier.ts";
import type { Gauges, Report } from "../occurrence.ts";
import { META_INFO } from "../options/published.ts";
import type { Settings } from "../options/settings.ts";
import { lastChange } from "../source/history.ts";
import { sourceId } from "../source/id.ts";
import { publishable, type SourceRef } from "../source/source.ts";
import { enabledKinds } from "../workload/kinds.ts";
import { isCopyName } from "../workload/pins.ts";
import type { Workload } from "../workload/workload.ts";

const hashOf = digester(40);

/** The changes of one source for which the webhook has yet to be called. */
interface Change {
  readonly source: SourceRef;
  /** The sequence number of the earliest. Undefined if the source was created or deleted, when every key counts. */
  readonly since: number | undefined;
}

/** Adds a change to a map by source, where it joins any earlier change of that source. */
function addChange(changes: Map<string, Change>, change: Change): void {
  const id = sourceId(change.source);
  if (change.since === undefined || !changes.has(id)) changes.set(id, change);
}

export class WebhookMode implements Role {
  readonly #cluster: Cluster;
  readonly #send: (call: WebhookCall) => void;
  readonly #report: Report;
  #settings: Settings;
  #leading = false;
  /**
   * The sources that changed while this replica stood by: since the leader last renewed the Lease, and in the renewal
   * period before that. The leader may have died before it sent either group, so a new leader sends both.
   */
  #sinceLastRenewal = new Map<string, Change>();
  #beforeLastRenewal = new Map<string, Change>();
  /** The changes whose followers cannot be found until a namespace's workloads or its policy have been read. */
  readonly #awaitingSync = new Map<string, Change>();

  constructor(parts: ClusterParts, send: (call: WebhookCall) => void) {
    const { settings } = parts;
    const ignore = () => {};
    this.#settings = settings;
    this.#send = send;
    this.#report = parts.report;
    // The v1 format sends every change whether or not a workload follows the source, so it watches no workloads.
    this.#cluster = new Cluster(parts, settings.webhookFormat === "v2" ? enabledKinds(settings) : [], {
      sourceUpdated: (update) => this.#onSourceUpdate(update),
      workloadSeen: ignore,
      workloadGone: ignore,
      reconsider: () => this.#matchSynced(),
      policyConfirmed: () => this.#matchSynced(),
      // Each change has the policy read again before the call.
      hasFollowersIn: () => false,
    });
  }

  run(): Promise<void> {
    return this.#cluster.run();
  }

  lead(): void {
    this.#leading = true;
    for (const change of this.#sinceLastRenewal.values()) addChange(this.#beforeLastRenewal, change);
    for (const change of this.#beforeLastRenewal.values()) this.#enqueue(change);
    this.#beforeLastRenewal.clear();
    this.#sinceLastRenewal.clear();
  }

  standBy(): void {
    this.#leading = false;
  }

  otherLeaderRenewed(): void {
    this.#beforeLastRenewal = this.#sinceLastRenewal;
    this.#sinceLastRenewal = new Map();
  }

  finishWrites(): Promise<void> {
    return Promise.resolve();
  }

  configure(settings: Settings): void {
    this.#settings = settings;
  }

  problems(): string[] {
    return this.#cluster.problems();
  }

  unreadNamespaces(): string[] {
    return this.#cluster.namespaces.unread();
  }

  gauges(): Gauges {
    const unused = {
      queueDepth: 0,
      followers: 0,
      recordsInMemory: 0,
      rolloutsInProgress: 0,
      rolloutsFailed: 0,
      notCurrent: [],
      staleByReason: new Map(),
      oldestStaleMs: 0,
    };
    return { ...unused, leading: this.#leading, sources: this.#cluster.sourceCount };
  }

  #onSourceUpdate(update: SourceUpdate): void {
    const { source, what } = update;
    const { reloadOnCreate, reloadOnDelete, ownNamespace } = this.#settings;
    const inScope = this.#cluster.namespaces.includes(source.namespace);
    this.#report(observationOf(update, inScope));
    // reroll rewrites its meta-info ConfigMap after an upgrade or a change of settings. That must not trigger a call.
    const isMetaInfo = source.kind === "ConfigMap" && source.namespace === ownNamespace && source.name === META_INFO;
    const triggersCall = what === "changed" || (what === "created" && reloadOnCreate) ||
      (what === "deleted" && reloadOnDelete);
    if (!triggersCall || !inScope || isMetaInfo || (source.kind === "ConfigMap" && isCopyName(source.name))) return;
    const { kind, namespace, name } = source;
    const since = what === "changed" ? this.#cluster.getSource(source)?.source?.dataSequence : undefined;
    const change = { source: { kind, namespace, name }, since };
    if (this.#leading) this.#enqueue(change);
    else addChange(this.#sinceLastRenewal, change);
  }

  #enqueue(change: Change): void {
    if (this.#settings.webhookFormat === "v1") return this.#call(change, []);
    for (const name of this.#namespacesOf(change.source)) this.#cluster.namespaces.rereadBeforeRolls(name);
    addChange(this.#awaitingSync, change);
    this.#matchSynced();
  }

  /** Goes on with each change for which the workloads and the policies of the namespaces have been read. */
  #matchSynced(): void {
    const cluster = this.#cluster;
    for (const [id, change] of this.#awaitingSync) {
      const names = this.#namespacesOf(change.source);
      if (!names.every((name) => cluster.namespaces.isPolicyKnown(name) && cluster.workloadsSynced(name))) continue;
      this.#awaitingSync.delete(id);
      void Promise.all(names.map((name) => cluster.refresh(name))).then(() => {
        const followers = names.flatMap((name) => [...this.#followersIn(name, change)]);
        if (followers.length > 0) this.#call(change, followers);
      });
    }
  }

  /** The namespaces whose workloads may follow the source. Only Wave's annotations can name another namespace. */
  #namespacesOf(ref: SourceRef): string[] {
    const allowed = this.#settings.wave && this.#cluster.getSource(ref)?.source?.sourceAnnotations.allowedNamespaces;
    return [...new Set([ref.namespace, ...allowed || []])].filter((name) => this.#cluster.namespaces.includes(name));
  }

  /** The namespace's workloads that follow the source, and for which a key that changed counts. */
  *#followersIn(namespace: string, { source: ref, since }: Change): Generator<Workload> {
    const cluster = this.#cluster;
    const source = cluster.getSource(ref)?.source;
    const candidate = { ...ref, sourceAnnotations: source?.sourceAnnotations, recorded: false };
    for (const cached of cluster.workloads(namespace)) {
      const workload = cluster.withTemplateOwner(cached.workload);
      const policy = policyOf(workload, cluster.namespaces.get(namespace)?.overrides, this.#settings);
      const match = matchSource(workload, candidate, policy, this.#settings);
      if (!match.follows) continue;
      const { selection } = match;
      if (since === undefined || !selection) yield workload;
      else if ((lastChange(source?.history, selection.counts)?.sequence ?? 0) >= since) yield workload;
    }
  }

  #call({ source: ref }: Change, followers: readonly Workload[]): void {
    const source = this.#cluster.getSource(ref)?.source;
    const hash = source && !source.deleted ? hashOf(publishable(source, source.digest)) : "";
    const workloads = followers.map(({ kindName, name, namespace }) => ({ kind: kindName, name, namespace }));
    this.#send({ ...ref, hash, workloads });
  }
}
