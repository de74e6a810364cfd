/** The interface that every cache of sources has, and the cache of ConfigMaps or Secrets. */

import { oldest, type Version } from "../api/resource_version.ts";
import type { KubeObject } from "../api/types.ts";
import type { Cancel } from "../base/clock.ts";
import { applyDelete, applyUpdate, type Arrival } from "../source/history.ts";
import {
  type CachedSource,
  readSource,
  type Source,
  type SourceEvent,
  type SourceKind,
  type SourceRef,
} from "../source/source.ts";
import type { Target, WatchEvent } from "../watch/events.ts";
import { stemOfCopy } from "../workload/pins.ts";
import { type CacheContext, Feed } from "./feed.ts";
import { Namespaced } from "./namespaced.ts";
import { Tombstones } from "./tombstones.ts";

/** Tells the listener that a cached source has changed. */
export interface SourceUpdate {
  readonly source: SourceRef;
  /** `undefined` if the data is unchanged, as when only metadata was written or a tombstone was dropped. */
  readonly what: SourceEvent | undefined;
  /**
   * The resourceVersion just before this update. A workload that starts to follow the source because of this update
   * counts as a follower since that version.
   */
  readonly baseline: Version;
}

/** The cached sources of one kind, in one namespace or in the whole cluster. */
export interface SourceCache {
  readonly kind: SourceKind;
  /** The first feed delivers the sources' data. */
  readonly feeds: readonly [Feed, ...Feed[]];
  readonly size: number;
  /** Returns `undefined` if the cache cannot tell whether the source exists, such as before the first list. */
  getSource(namespace: string, name: string): CachedSource | undefined;
  names(namespace: string): Iterable<string>;
  run(): Promise<unknown>;
}

/**
 * How long a deleted source stays in the cache as a tombstone, for workloads that reroll receives late. Even without a
 * watch, workloads are listed every five minutes, so this is long enough.
 */
const REMEMBER_DELETED_MS = 10 * 60_000;

/** The ConfigMaps or the Secrets of one feed. It keeps each one's digests and history of changes, never its values. */
export class DataSourceCache implements SourceCache {
  readonly kind: "ConfigMap" | "Secret";
  readonly feeds: readonly [Feed];
  readonly #context: CacheContext;
  readonly #updated: (update: SourceUpdate) => void;
  #sources = new Namespaced<Source>();
  /** The list in progress. It is applied only when complete, so that sources that changed together cause one roll. */
  #listed = new Namespaced<Source>();
  #hasListed = false;
  /** For each tombstone, cancels the timer that will drop it. */
  readonly #expiries = new Map<Source, Cancel>();
  readonly #tombstones = new Tombstones();

  constructor(
    kind: "ConfigMap" | "Secret",
    target: Target,
    context: CacheContext,
    updated: (update: SourceUpdate) => void,
  ) {
    this.kind = kind;
    this.feeds = [new Feed(target, `changes to these ${kind}s roll nothing until this right is granted`, context)];
    this.#context = context;
    this.#updated = updated;
  }

  get size(): number {
    return this.#sources.size - this.#expiries.size;
  }

  getSource(namespace: string, name: string): CachedSource | undefined {
    const [feed] = this.feeds;
    const source = this.#sources.get(namespace, name);
    if (!feed.synced || (feed.refused && !source)) return undefined;
    return { source, feedVersion: feed.version, feedSequence: feed.listedSequence };
  }

  names(namespace: string): Iterable<string> {
    return this.#sources.names(namespace);
  }

  async run(): Promise<void> {
    await this.feeds[0].run((event, before) => this.#handle(event, before));
    for (const cancel of this.#expiries.values()) cancel();
  }

  #handle(event: WatchEvent, before: Version): void {
    switch (event.type) {
      case "listStarted":
        this.#listed = new Namespaced();
        return;
      case "listed": {
        const source = this.#read(event.object);
        return this.#listed.set(source.namespace, source.name, source);
      }
      case "listEnded":
        return this.#applyList(event.version, before);
      case "applied":
        return this.#updated(this.#put(this.#read(event.object), "watch", before, event.object.metadata.managedFields));
      case "deleted": {
        const { namespace = "", name, resourceVersion } = event.object.metadata;
        const previous = this.#sources.get(namespace, name);
        if (previous && !previous.deleted) this.#updated(this.#addTombstone(previous, resourceVersion, "watch"));
        this.#forgetExcess(namespace);
      }
    }
  }

  #read(object: KubeObject): Source {
    const { namespace = "", name, resourceVersion, uid } = object.metadata;
    const cached = this.#sources.get(namespace, name);
    const isSame = cached && !cached.deleted && cached.version === resourceVersion && cached.uid === uid;
    // reroll's copy of a pinned ConfigMap usually has the same data as the original, so the two can share their digests
    // in memory. The API server sorts a list by name, so during a list `#listed` already has the original.
    const stem = stemOfCopy(name);
    const similar = cached ??
      (stem ? this.#listed.get(namespace, stem) ?? this.#sources.get(namespace, stem) : undefined);
    const fresh = readSource(this.kind, object, this.#context.settings, this.#context.sequence(), similar);
    // A restored etcd issues resourceVersions again, so an equal version is not enough: the digest must match too.
    return isSame && cached.digest === fresh.digest ? cached : fresh;
  }

  #applyList(version: Version, before: Version): void {
    const listed = this.#listed;
    this.#listed = new Namespaced();
    const isFirst = !this.#hasListed;
    this.#hasListed = true;
    if (isFirst) return void (this.#sources = listed);

    const gone = new Set(this.#sources.values().filter((source) => !source.deleted));
    const updates: SourceUpdate[] = [];
    for (const source of listed.values()) {
      const previous = this.#sources.get(source.namespace, source.name);
      if (previous) gone.delete(previous);
      if (previous !== source) {
        updates.push(this.#put({ ...source, dataSequence: this.#context.sequence() }, "list", oldest(before, version)));
      }
    }
    for (const source of gone) updates.push(this.#addTombstone(source, version, "list"));
    updates.forEach(this.#updated);
    for (const { namespace } of gone) this.#forgetExcess(namespace);
  }

  #arrival(by: Arrival["by"], sequence: number): Arrival {
    return { by, sequence, at: this.#context.clock.now() };
  }

  #put(next: Source, by: Arrival["by"], before: Version, managedFields?: Arrival["managedFields"]): SourceUpdate {
    const previous = this.#sources.get(next.namespace, next.name);
    if (previous?.deleted) this.#removeTombstone(previous);
    const source = applyUpdate(previous, next, { ...this.#arrival(by, next.dataSequence), managedFields }, before);
    this.#sources.set(source.namespace, source.name, source);
    const what = previous?.uid !== source.uid || previous.deleted
      ? "created"
      : previous.digest !== source.digest
      ? "changed"
      : undefined;
    return { source, what, baseline: previous?.version ?? before };
  }

  #addTombstone(previous: Source, version: Version, by: Arrival["by"]): SourceUpdate {
    const source = applyDelete(previous, version, this.#arrival(by, this.#context.sequence()));
    this.#sources.set(source.namespace, source.name, source);
    this.#tombstones.add(source);
    this.#expiries.set(source, this.#context.clock.after(REMEMBER_DELETED_MS, () => this.#forget(source)));
    return { source, what: "deleted", baseline: previous.version };
  }

  #removeTombstone(source: Source): void {
    this.#expiries.get(source)?.();
    this.#expiries.delete(source);
    this.#tombstones.delete(source);
  }

  #forget(source: Source): void {
    this.#removeTombstone(source);
    this.#sources.delete(source.namespace, source.name);
    this.#updated({ source, what: undefined, baseline: source.version });
  }

  #forgetExcess(namespace: string): void {
    for (let source; (source = this.#tombstones.excess(namespace));) this.#forget(source);
  }
}
