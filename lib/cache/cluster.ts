import { failedWith } from "../api/errors.ts";
import { BEFORE_ALL, newest } from "../api/resource_version.ts";
import { POD_STATUSES, SOURCE_RESOURCES } from "../api/resources.ts";
import type { Api } from "../api/types.ts";
import { type Clock, exponentialBackoffMs, sleep } from "../base/clock.ts";
import type { Report } from "../occurrence.ts";
import type { Settings } from "../options/settings.ts";
import type { CachedSource, SourceKind, SourceRef } from "../source/source.ts";
import type { Watcher } from "../watch/events.ts";
import { type Kind, KINDS } from "../workload/kinds.ts";
import { withTemplateOf, type Workload } from "../workload/workload.ts";
import type { CacheContext, Feed } from "./feed.ts";
import { type Namespaces, PolledNamespaces, WatchedNamespaces } from "./namespaces.ts";
import { ProviderClassCache } from "./provider_classes.ts";
import { targetsFor, watchedDataKinds } from "./scope.ts";
import { DataSourceCache, type SourceCache, type SourceUpdate } from "./sources.ts";
import { type CachedWorkload, WorkloadCache, type WorkloadListener } from "./workloads.ts";
import { FIELDS_WITH_KEYS } from "../source/source.ts";
import { isPaused } from "../workload/progress.ts";

/** Receives the changes in all of the caches. */
export interface ClusterListener extends WorkloadListener {
  sourceUpdated(update: SourceUpdate): void;
  /**
   * Asks the listener to evaluate the workloads of a namespace again, or of all namespaces if it is `undefined`. Called
   * for changes that are not about one source or workload, such as a completed list or a new namespace policy.
   */
  reconsider(namespace: string | undefined): void;
  /** Called when a read of a Namespace that rolls were waiting for has found its policy unchanged. */
  policyConfirmed(): void;
  /** Whether a workload in the namespace follows a source, so that the namespace's policy matters. */
  hasFollowersIn(namespace: string): boolean;
}

/** The dependencies of a `Cluster`. */
export interface ClusterParts {
  readonly api: Api;
  readonly watcher: Watcher;
  readonly clock: Clock;
  readonly report: Report;
  readonly settings: Settings;
  readonly signal: AbortSignal;
  /** For the commands, whose user may read a namespace's policy although the controller may not. */
  readonly ignoresPolicyOf?: (namespace: string) => boolean;
}

/**
 * reroll's cached view of the cluster. It runs every cache of sources, workloads and namespaces that the settings need,
 * and passes each lookup to the right one.
 */
export class Cluster {
  readonly namespaces: Namespaces;
  readonly #context: CacheContext;
  readonly #listener: ClusterListener;
  readonly #sources: readonly SourceCache[];
  readonly #workloads: readonly WorkloadCache[];
  /** The caches by the namespace that they cover. Cluster-wide caches are under the key `undefined`. */
  readonly #sourcesByScope: ReadonlyMap<string | undefined, readonly SourceCache[]>;
  readonly #workloadsByScope: ReadonlyMap<string | undefined, readonly WorkloadCache[]>;
  /** The feeds that have completed a list or been refused at least once. */
  readonly #syncedOrRefused = new WeakSet<Feed>();
  /** The source feeds that were disconnected when a restore of etcd was detected, and have not reconnected since. */
  readonly #behindRestore = new Set<Feed>();
  #lastSequence = 0;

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
    const ofSources = { labelSelector, asPairs: FIELDS_WITH_KEYS, needsManagedFields: () => false };
    // `readPause` needs to know who paused a workload. Nothing else reads a workload's `managedFields`.
    const ofWorkloads = { needsManagedFields: isPaused };
    this.#context = context;
    this.#listener = listener;
    const changed = (namespace: string) => listener.reconsider(namespace);
    this.namespaces = settings.namespaces.length > 0
      ? new PolledNamespaces(context, {
        changed,
        confirmed: () => listener.policyConfirmed(),
        matters: (name) => listener.hasFollowersIn(name),
      })
      : new WatchedNamespaces(context, changed);
    this.#sources = [
      ...watchedDataKinds(settings).flatMap((kind) =>
        targetsFor(SOURCE_RESOURCES[kind], settings, ofSources).map((target) =>
          new DataSourceCache(kind, target, context, updated)
        )
      ),
      ...(settings.csi ? targetsFor(POD_STATUSES, settings) : []).map((target) =>
        new ProviderClassCache(target, context, updated)
      ),
    ];
    this.#workloads = kinds.flatMap((kind) =>
      targetsFor(kind.resource, settings, ofWorkloads).map((target) =>
        new WorkloadCache(kind, target, context, listener)
      )
    );
    this.#sourcesByScope = Map.groupBy(this.#sources, ({ feeds }) => feeds[0].target.namespace);
    this.#workloadsByScope = Map.groupBy(this.#workloads, ({ feed }) => feed.target.namespace);
  }

  /** Runs all caches. Resolves once the signal has aborted. */
  async run(): Promise<void> {
    await Promise.all([
      this.namespaces.run(),
      ...this.#sources.map((cache) => cache.run()),
      ...Map.groupBy(this.#workloads, ({ kind }) => kind).entries().map(([kind, caches]) =>
        this.#runKind(kind, caches)
      ),
    ]);
  }

  /** Returns the next sequence number. These order everything that this process receives, across all feeds. */
  sequence(): number {
    return ++this.#lastSequence;
  }

  get sourceCount(): number {
    return this.#sources.reduce((sum, cache) => sum + cache.size, 0);
  }

  /** Returns `undefined` if the source's namespace is out of scope, or if no cache can tell the source's state. */
  getSource({ kind, namespace, name }: SourceRef): CachedSource | undefined {
    const cache = this.namespaces.includes(namespace) ? this.#sourceCache(kind, namespace) : undefined;
    const isBehind = cache?.feeds[0].disconnected && this.#behindRestore.has(cache.feeds[0]);
    return isBehind ? undefined : cache?.getSource(namespace, name);
  }

  /** True if the namespace is in scope, but there is no usable list of its sources of this kind. */
  lacksSourceList(kind: SourceKind, namespace: string): boolean {
    // No source has an empty name, so `getSource` reports it as absent if there is a list, and as unknown if not.
    return this.namespaces.includes(namespace) && !this.getSource({ kind, namespace, name: "" });
  }

  sourceNames(kind: SourceKind, namespace: string): Iterable<string> {
    return this.#sourceCache(kind, namespace)?.names(namespace) ?? [];
  }

  workloadCache(kind: Kind, namespace: string): WorkloadCache | undefined {
    return this.#workloadsIn(namespace).find((cache) => cache.kind === kind);
  }

  *workloads(namespace?: string): Generator<CachedWorkload> {
    for (const cache of namespace === undefined ? this.#workloads : this.#workloadsIn(namespace)) {
      yield* cache.values(namespace);
    }
  }

  /** Gives an Argo Rollout with `workloadRef` the pod template of that Deployment, if the Deployment is cached. */
  withTemplateOwner(workload: Workload): Workload {
    const { argo, namespace } = workload;
    const templateOwner = argo?.workloadRef?.kind === "Deployment" &&
      this.workloadCache(KINDS.Deployment, namespace)?.get(namespace, argo.workloadRef.name)?.workload;
    return templateOwner ? withTemplateOf(workload, templateOwner) : workload;
  }

  /** Whether every new workload in the namespace reaches reroll through a watch, if reroll may see it at all. */
  watchesAllKinds(namespace: string): boolean {
    return this.#workloadsIn(namespace).every(({ feed }) => feed.health === "watching" || feed.refused);
  }

  /** Lists the namespace's workloads of each kind that cannot be watched. */
  async refresh(namespace: string): Promise<void> {
    await Promise.all(this.#workloadsIn(namespace).map((cache) => cache.refresh(namespace)));
  }

  /**
   * Whether the first lists of the namespace's sources, and of Namespaces, have completed or been refused. Until then,
   * a source that is not cached may still exist. For CSI resources, a list that failed counts too.
   */
  sourcesSynced(namespace: string): boolean {
    const isSynced = ({ kind, feeds }: SourceCache) =>
      feeds.every((feed) => kind === "SecretProviderClass" ? feed.attempted : feed.syncedOrRefused);
    return this.#sourcesIn(namespace).every(isSynced) && this.namespaces.feeds.every((feed) => feed.syncedOrRefused);
  }

  /** Whether the first list of every workload kind has completed or failed, in one namespace or in all. */
  workloadsSynced(namespace?: string): boolean {
    return (namespace === undefined ? this.#workloads : this.#workloadsIn(namespace)).every(({ feed }) =>
      feed.attempted
    );
  }

  /** Like `workloadsSynced`, but a list that has only failed so far does not count. */
  workloadsListed(namespace?: string): boolean {
    return (namespace === undefined ? this.#workloads : this.#workloadsIn(namespace)).every(({ feed }) =>
      feed.syncedOrRefused
    );
  }

  /** Whether the workloads, the sources and the policy of every namespace in scope have been read. */
  allSynced(): boolean {
    const { namespaces } = this.#context.settings;
    return this.workloadsSynced() &&
      (namespaces.length > 0 ? namespaces : [""]).every((name) =>
        this.sourcesSynced(name) && this.namespaces.isPolicyKnown(name)
      );
  }

  /** The reasons why the readiness probe fails. Empty if it passes. */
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

  /**
   * Hides the sources of disconnected feeds after a restore of etcd. Their caches may hold data from before the
   * restore, which would look like a change when compared with a workload's restored record.
   */
  #rewound(): void {
    for (const { feeds: [feed] } of this.#sources) if (feed.disconnected) this.#behindRestore.add(feed);
  }

  #feedChanged(feed: Feed, listed: boolean): void {
    const workloads = this.#workloads.find((cache) => cache.feed === feed);
    workloads?.serveRefreshes();
    const isInitialResult = (feed.syncedOrRefused || feed.attempted) && !this.#syncedOrRefused.has(feed);
    if (feed.syncedOrRefused) this.#syncedOrRefused.add(feed);
    const hasCaughtUp = !feed.disconnected && this.#behindRestore.delete(feed);
    // The last condition is true after any list of sources or Namespaces, or when a polled feed's health changes.
    if (isInitialResult || hasCaughtUp || (listed ? !workloads : feed.polled)) {
      this.#listener.reconsider(feed.target.namespace);
    }
  }

  /**
   * Runs the caches of one workload kind. With `--is-openshift=auto`, DeploymentConfigs start only once discovery has
   * found their API.
   */
  async #runKind(kind: Kind, caches: readonly WorkloadCache[]): Promise<void> {
    const { clock, signal, settings } = this.#context;
    // While the server lacks this kind, no such workload exists that could miss a change to a source. So the feed
    // counts as current up to the newest resourceVersion of the sources.
    const advanceWhileAbsent = ({ feed }: WorkloadCache) => {
      feed.version = this.#sources.reduce((version, { feeds }) => newest(version, feeds[0].version), BEFORE_ALL);
    };
    // Outside OpenShift, RBAC would forbid listing DeploymentConfigs, and reroll would report a missing right. So check
    // API discovery first.
    const needsDiscovery = kind === KINDS.DeploymentConfig && settings.openShift === "auto";
    let discoveryAllowed = false;
    for (let attempt = 1; needsDiscovery && !signal.aborted; attempt++) {
      const answer = await this.#discover(kind);
      // If discovery is forbidden, try the list. But after an earlier 404, a 403 only means that the server is
      // starting.
      if (answer === "served" || (answer === "forbidden" && !discoveryAllowed)) break;
      discoveryAllowed ||= answer === "not-found";
      for (const cache of caches) {
        advanceWhileAbsent(cache);
        cache.feed.setHealth("absent");
      }
      await sleep(clock, exponentialBackoffMs(1000, 30_000, attempt), signal);
    }
    await Promise.all(caches.map((cache) => cache.run(() => advanceWhileAbsent(cache))));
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
