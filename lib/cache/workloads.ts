/** The workloads of one feed, kept in order however their states arrive: by watch, by list, or in a reply. */

import { failedWith } from "../api/errors.ts";
import { BEFORE_ALL, isNewer, newest, type Version } from "../api/resource_version.ts";
import type { KubeObject } from "../api/types.ts";
import { doubling, sleep } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import type { Target, WatchEvent } from "../watch/events.ts";
import type { Kind } from "../workload/kinds.ts";
import { baselineOf, isRunOfCronJob, type ReadOrigin, readWorkload, type Workload } from "../workload/workload.ts";
import { type CacheContext, Feed } from "./feed.ts";
import { Namespaced } from "./namespaced.ts";

export interface Cached {
  workload: Workload;
  /** It has been there since this version at the earliest. */
  readonly since: Version;
  /** When this state arrived, when any state of it last did, and when the latest read of it began. */
  stateSequence: number;
  seenSequence: number;
  readSequence: number;
  seenAt: number;
}

export interface WorkloadListener {
  workloadSeen(cached: Cached, origin: ReadOrigin): void;
  workloadGone(workload: Workload): void;
}

/** Keeps a source that flaps from turning into a stream of lists. */
const BETWEEN_LISTS_MS = 200;

export class WorkloadCache {
  readonly kind: Kind;
  readonly feed: Feed;
  readonly #context: CacheContext;
  readonly #listener: WorkloadListener;
  readonly #cached = new Namespaced<Cached>();
  #listStartSequence = 0;
  /** The version of each namespace's last list of its own, until the feed has passed it. */
  readonly #listedAt = new Map<string, Version>();
  /** Namespaces that are owed a list, with those who wait for it. */
  readonly #wanted = new Map<string, PromiseWithResolvers<void>>();
  readonly #refreshing = new Set<string>();

  constructor(kind: Kind, target: Target, context: CacheContext, listener: WorkloadListener) {
    this.kind = kind;
    this.feed = new Feed(target, "they are not rolled until it is granted", context);
    this.#context = context;
    this.#listener = listener;
  }

  get(namespace: string, name: string): Cached | undefined {
    return this.#cached.get(namespace, name);
  }

  values(namespace?: string): Iterable<Cached> {
    return this.#cached.values(namespace);
  }

  /** `whileAbsent` is called each time that the server is found not to have this kind. */
  run(whileAbsent: () => void): Promise<void> {
    return this.feed.run((event, before) => {
      if (event.type === "health" && event.health === "absent") whileAbsent();
      this.#take(event, before);
    });
  }

  /** Takes in the reply to a request that began at `startTick`. */
  updateFromReply(object: KubeObject, startSequence: number): void {
    const cached = this.get(object.metadata.namespace ?? "", object.metadata.name);
    // The watch may have told of its deletion already, and would not do so again.
    if (cached || this.feed.polled) this.#put(object, { by: "read", startSequence, since: this.#since(object) });
  }

  /** The server says that it is gone. */
  forget({ namespace, name, uid }: Workload): void {
    const cached = this.get(namespace, name);
    if (cached?.workload.uid === uid) this.#remove(cached);
  }

  /** Where there is no watch, lists the namespace. Resolves once a list that began after this call has ended. */
  refresh(namespace: string): Promise<void> {
    if (this.feed.health === "watching" || this.feed.refused) return Promise.resolve();
    const { promise } = this.#wanted.getOrInsertComputed(namespace, () => Promise.withResolvers());
    this.serveRefreshes();
    return promise;
  }

  /** Until the feed knows whether it may watch, refreshes wait. */
  serveRefreshes(): void {
    const needless = this.feed.health === "watching" || this.feed.refused;
    for (const [namespace, waiting] of this.#wanted) {
      if (needless) {
        this.#wanted.delete(namespace);
        waiting.resolve();
      } else if (this.feed.polled && !this.#refreshing.has(namespace)) void this.#keepFresh(namespace);
    }
  }

  async #keepFresh(namespace: string): Promise<void> {
    const { clock, signal, report } = this.#context;
    this.#refreshing.add(namespace);
    for (let failures = 0, waiting; !signal.aborted && (waiting = this.#wanted.get(namespace));) {
      this.#wanted.delete(namespace);
      try {
        await this.#list(namespace);
        waiting.resolve();
        failures = 0;
      } catch (error) {
        if (failedWith(error, "aborted")) break;
        const again = this.#wanted.getOrInsert(namespace, waiting);
        if (again !== waiting) void again.promise.then(waiting.resolve);
        if (failures++ === 0) {
          report({ type: "listFailed", resource: this.kind.resource.plural, namespace, error: messageOf(error) });
        }
      }
      await sleep(clock, doubling(BETWEEN_LISTS_MS, 30_000, failures + 1), signal);
    }
    this.#refreshing.delete(namespace);
  }

  #list(namespace: string): Promise<void> {
    const startSequence = this.#context.sequence();
    return this.#context.watcher.list({ resource: this.kind.resource, namespace }, (event) => {
      if (event.type === "listed") this.#putListed(event.object, startSequence);
      if (event.type !== "listEnded") return;
      this.#listedAt.set(namespace, event.version);
      this.#sweep(startSequence, namespace);
    }, this.#context.signal);
  }

  #take(event: WatchEvent, before: Version): void {
    switch (event.type) {
      case "listStarted":
        this.#listStartSequence = this.#context.sequence();
        return;
      case "listed":
        return this.#putListed(event.object, this.#listStartSequence);
      case "listEnded":
        for (const [namespace, version] of this.#listedAt) {
          if (!isNewer(version, event.version) || isNewer(before, event.version)) this.#listedAt.delete(namespace);
        }
        return this.#sweep(this.#listStartSequence);
      case "applied":
        return this.#put(event.object, { by: "watch" });
      case "deleted": {
        const cached = this.get(event.object.metadata.namespace ?? "", event.object.metadata.name);
        if (cached?.workload.uid === event.object.metadata.uid) this.#remove(cached);
      }
    }
  }

  #since({ metadata: { namespace = "", name } }: KubeObject): Version {
    const known = [this.#listedAt.get(namespace), this.get(namespace, name)?.workload.version];
    return known.reduce<Version>((a, b) => newest(a, b ?? BEFORE_ALL), this.feed.version);
  }

  #putListed(object: KubeObject, startSequence: number): void {
    this.#put(object, { by: "read", startSequence, since: this.#since(object) });
  }

  #put(object: KubeObject, origin: ReadOrigin): void {
    const { namespace = "", name, uid, resourceVersion: version, generation = 0 } = object.metadata;
    let cached = this.get(namespace, name);
    if (isRunOfCronJob(this.kind, object)) return cached && this.#remove(cached);

    // A read shows all that had happened when it began. If it shows less than we knew by then, etcd was restored.
    const outranks = origin.by === "read" && origin.startSequence > (cached?.stateSequence ?? 0);
    const isNews = !cached || isNewer(version, cached.workload.version) ||
      (outranks && (version !== cached.workload.version || generation !== cached.workload.generation));
    if (!isNews && origin.by === "watch") return;
    if (cached && isNews) {
      const { workload } = cached;
      const isRewound = !isNewer(version, workload.version) ||
        (uid === workload.uid && generation < workload.generation);
      if (isRewound) this.#context.rewound();
      if (isRewound || uid !== workload.uid) {
        this.#remove(cached);
        cached = undefined;
      }
    }

    const workload = cached && !isNews ? cached.workload : readWorkload(this.kind, object, this.#context.settings);
    const since = baselineOf(origin, version);
    cached ??= { workload, since, stateSequence: 0, seenSequence: 0, readSequence: 0, seenAt: 0 };
    cached.workload = workload;
    cached.seenSequence = this.#context.sequence();
    if (isNews) cached.stateSequence = cached.seenSequence;
    cached.seenAt = this.#context.clock.monotonic();
    if (origin.by === "read") cached.readSequence = Math.max(cached.readSequence, origin.startSequence);
    this.#cached.set(namespace, workload.name, cached);
    this.#listener.workloadSeen(cached, origin);
  }

  #sweep(startSequence: number, namespace?: string): void {
    for (
      const cached of [...this.#cached.values(namespace).filter(({ seenSequence }) => seenSequence < startSequence)]
    ) {
      this.#remove(cached);
    }
  }

  #remove({ workload }: Cached): void {
    this.#cached.delete(workload.namespace, workload.name);
    this.#listener.workloadGone(workload);
  }
}
