/** Every cache that the settings call for, and what can be said of the cluster from them. */

import { failedWith } from "../api/errors.ts";
import { BEFORE_ALL, newest } from "../api/resource_version.ts";
import { POD_STATUSES, SOURCE_RESOURCES } from "../api/resources.ts";
import type { Api } from "../api/types.ts";
import { type Clock, doubling, sleep } from "../base/clock.ts";
import type { Report } from "../occurrence.ts";
import type { Settings } from "../options/settings.ts";
import type { CachedSource, SourceKind, SourceRef } from "../source/source.ts";
import type { Watcher } from "../watch/events.ts";
import { type Kind, KINDS } from "../workload/kinds.ts";
import type { CacheContext, Feed } from "./feed.ts";
import { type Namespaces, PolledNamespaces, WatchedNamespaces } from "./namespaces.ts";
import { ProviderClassCache } from "./provider_classes.ts";
import { dataKindsInForce, targetsFor } from "./scope.ts";
import { DataCache, type SourceCache, type SourceUpdate } from "./sources.ts";
import { type Cached, WorkloadCache, type WorkloadListener } from "./workloads.ts";

export interface ClusterListener extends WorkloadListener {
  sourceUpdated(update: SourceUpdate): void;
  /** What is known of this namespace, or of all, has changed in a way that no single event tells. */
  reconsider(namespace: string | undefined): void;
  /** A read that decisions were waiting for has found a namespace as it was. */
  policyConfirmed(): void;
}

export interface ClusterParts {
  readonly api: Api;
  readonly watcher: Watcher;
  readonly clock: Clock;
  readonly report: Report;
  readonly settings: Settings;
  readonly signal: AbortSignal;
}

export class Cluster {
  readonly namespaces: Namespaces;
  readonly #context: CacheContext;
  readonly #listener: ClusterListener;
  readonly #sources: readonly SourceCache[];
  readonly #workloads: readonly WorkloadCache[];
  /** The caches that cover each namespace, or under `undefined` all of them. */
  readonly #sourcesByScope: ReadonlyMap<string | undefined, readonly SourceCache[]>;
  readonly #workloadsByScope: ReadonlyMap<string | undefined, readonly WorkloadCache[]>;
  readonly #answered = new WeakSet<Feed>();
  /** Feeds of sources that have yet to catch up with a restore of etcd. */
  readonly #behindRestore = new Set<Feed>();
  #ticks = 0;

  constructor(parts: ClusterParts, kinds: readonly Kind[], listener: ClusterListener) {
    const { settings } = parts;
    const context = {
      ...parts,
      sequence: () => this.sequence(),
      feedChanged: this.#feedChanged.bind(this),
      rewound: () => this.#rewound(),
    };
    const updated = (update: SourceUpdate) => listener.sourceUpdated(update);
    const labelSelector = settings.resourceLabelSelector || undefined;
    this.#context = context;
    this.#listener = listener;
    const changed = (namespace: string) => listener.reconsider(namespace);
    this.namespaces = settings.namespaces.length > 0
      ? new PolledNamespaces(context, changed, () => listener.policyConfirmed())
      : new WatchedNamespaces(context, changed);
    this.#sources = [
      ...dataKindsInForce(settings).flatMap((kind) =>
        targetsFor(SOURCE_RESOURCES[kind], settings, { labelSelector }).map((target) =>
          new DataCache(kind, target, context, updated)
        )
      ),
      ...(settings.csi ? targetsFor(POD_STATUSES, settings) : []).map((target) =>
        new ProviderClassCache(target, context, updated)
      ),
    ];
    this.#workloads = kinds.flatMap((kind) =>
      targetsFor(kind.resource, settings).map((target) => new WorkloadCache(kind, target, context, listener))
    );
    this.#sourcesByScope = Map.groupBy(this.#sources, ({ feeds }) => feeds[0].target.namespace);
    this.#workloadsByScope = Map.groupBy(this.#workloads, ({ feed }) => feed.target.namespace);
  }

  /** Resolves once the signal has aborted. */
  async run(): Promise<void> {
    await Promise.all([
      this.namespaces.run(),
      ...this.#sources.map((cache) => cache.run()),
      ...Map.groupBy(this.#workloads, ({ kind }) => kind).entries().map(([kind, caches]) =>
        this.#runKind(kind, caches)
      ),
    ]);
  }

  sequence(): number {
    return ++this.#ticks;
  }

  get sourceCount(): number {
    return this.#sources.reduce((sum, cache) => sum + cache.size, 0);
  }

  getSource({ kind, namespace, name }: SourceRef): CachedSource | undefined {
    const cache = this.namespaces.includes(namespace) ? this.#sourceCache(kind, namespace) : undefined;
    const isBehind = cache?.feeds[0].disconnected && this.#behindRestore.has(cache.feeds[0]);
    return isBehind ? undefined : cache?.getSource(namespace, name);
  }

  areUnlisted(kind: SourceKind, namespace: string): boolean {
    // Where there is a list, even a name that nothing can have is seen to be absent.
    return this.namespaces.includes(namespace) && !this.getSource({ kind, namespace, name: "" });
  }

  sourceNames(kind: SourceKind, namespace: string): Iterable<string> {
    return this.#sourceCache(kind, namespace)?.names(namespace) ?? [];
  }

  workloadCache(kind: Kind, namespace: string): WorkloadCache | undefined {
    return this.#workloadsIn(namespace).find((cache) => cache.kind === kind);
  }

  *workloads(namespace?: string): Generator<Cached> {
    for (const cache of namespace === undefined ? this.#workloads : this.#workloadsIn(namespace)) {
      yield* cache.values(namespace);
    }
  }

  /** Lists the namespace's workloads of each kind that cannot be watched. */
  async refresh(namespace: string): Promise<void> {
    await Promise.all(this.#workloadsIn(namespace).map((cache) => cache.refresh(namespace)));
  }

  /** Before this, a missing source could not be told from one that has not been listed yet. */
  sourcesSynced(namespace: string): boolean {
    const isIn = ({ kind, feeds }: SourceCache) =>
      feeds.every((feed) => kind === "SecretProviderClass" ? feed.tried : feed.answered);
    return this.#sourcesIn(namespace).every(isIn) && this.namespaces.feeds.every((feed) => feed.answered);
  }

  /** Without a namespace, whether that holds for all. */
  workloadsSynced(namespace?: string): boolean {
    return (namespace === undefined ? this.#workloads : this.#workloadsIn(namespace)).every(({ feed }) => feed.tried);
  }

  /** What stands against readiness. */
  problems(): string[] {
    const sources = this.#sources.map(({ feeds }) => feeds[0]);
    const workloads = this.#workloads.map(({ feed }) => feed);
    const allRefused = (feeds: readonly Feed[]) => feeds.length > 0 && feeds.every((feed) => feed.refused);
    return [
      ...[...this.#sources.flatMap(({ feeds }) => feeds), ...workloads, ...this.namespaces.feeds].map((feed) =>
        feed.problem()
      ),
      allRefused(sources) ? "no source can be listed" : undefined,
      allRefused(workloads) ? "no workload can be listed" : undefined,
      this.#context.settings.namespaceSelector && allRefused(this.namespaces.feeds)
        ? "no namespace can be listed for the selector"
        : undefined,
    ].filter((problem) => problem !== undefined);
  }

  #sourcesIn(namespace: string): readonly SourceCache[] {
    return this.#sourcesByScope.get(undefined) ?? this.#sourcesByScope.get(namespace) ?? [];
  }

  #workloadsIn(namespace: string): readonly WorkloadCache[] {
    return this.#workloadsByScope.get(undefined) ?? this.#workloadsByScope.get(namespace) ?? [];
  }

  #sourceCache(kind: SourceKind, namespace: string): SourceCache | undefined {
    return this.#sourcesIn(namespace).find((cache) => cache.kind === kind);
  }

  /** Held against a restored record, the data that the restore took back would look like a change. */
  #rewound(): void {
    for (const { feeds: [feed] } of this.#sources) if (feed.disconnected) this.#behindRestore.add(feed);
  }

  #feedChanged(feed: Feed, listed: boolean): void {
    const workloads = this.#workloads.find((cache) => cache.feed === feed);
    workloads?.serveRefreshes();
    const isNews = (feed.answered || feed.tried) && !this.#answered.has(feed);
    if (feed.answered) this.#answered.add(feed);
    const hasCaughtUp = !feed.disconnected && this.#behindRestore.delete(feed);
    if (isNews || hasCaughtUp || (listed ? !workloads : feed.polled)) this.#listener.reconsider(feed.target.namespace);
  }

  async #runKind(kind: Kind, caches: readonly WorkloadCache[]): Promise<void> {
    const { clock, signal, settings } = this.#context;
    // No workload can have existed while its kind did not, so none can have missed a change from that time.
    const noteAbsence = ({ feed }: WorkloadCache) => {
      feed.version = this.#sources.reduce((version, { feeds }) => newest(version, feeds[0].version), BEFORE_ALL);
    };
    // Asking for OpenShift's kind elsewhere would be refused, and read as a missing right.
    const asksFirst = kind === KINDS.DeploymentConfig && settings.openShift === "auto";
    let mayAsk = false;
    for (let attempt = 1; asksFirst && !signal.aborted; attempt++) {
      const answer = await this.#discover(kind);
      // Once the question has been answered, a refusal comes from an API server that is still starting.
      if (answer === "served" || (answer === "forbidden" && !mayAsk)) break;
      mayAsk ||= answer === "not-found";
      for (const cache of caches) {
        noteAbsence(cache);
        cache.feed.setHealth("absent");
      }
      await sleep(clock, doubling(1000, 30_000, attempt), signal);
    }
    await Promise.all(caches.map((cache) => cache.run(() => noteAbsence(cache))));
  }

  async #discover({ resource }: Kind): Promise<"served" | "forbidden" | "not-found" | "failed"> {
    try {
      await this.#context.api.request({
        method: "GET",
        resource: { ...resource, plural: "" },
        signal: this.#context.signal,
      });
      return "served";
    } catch (error) {
      return failedWith(error, "forbidden") ? "forbidden" : failedWith(error, "not-found") ? "not-found" : "failed";
    }
  }
}
