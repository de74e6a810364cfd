import { BEFORE_ALL, type Version } from "../api/resource_version.ts";
import { resourceName } from "../api/resources.ts";
import type { Api, FeedHealth } from "../api/types.ts";
import type { Clock } from "../base/clock.ts";
import type { Report } from "../occurrence.ts";
import type { Settings } from "../options/settings.ts";
import type { Target, Watcher, WatchEvent } from "../watch/events.ts";

/** The dependencies that all caches share, and their callbacks into `Cluster`. */
export interface CacheContext {
  readonly api: Api;
  readonly watcher: Watcher;
  readonly clock: Clock;
  readonly report: Report;
  readonly settings: Settings;
  readonly signal: AbortSignal;
  /** Returns the next sequence number. These order everything that this process receives, across all feeds. */
  sequence(): number;
  /** Called when a feed has finished a list (`listed` is true), or when its health has changed. */
  feedChanged(feed: Feed, listed: boolean): void;
  /** Called when a workload has gone back to an earlier state, which happens only when etcd is restored. */
  rewound(): void;
}

/** Handles one event. `Feed.version` already includes the event; `before` is its value before the event. */
type Consume = (event: WatchEvent, before: Version) => void;

/** A feed that has been failing, or listing again, for this long makes the readiness probe fail. */
const UNREADY_AFTER_MS = 60_000;
/** A watch that ends sooner than this after a list may have been too late for that list's version. */
const SHORT_WATCH_MS = 10_000;

/** One list-and-watch of one resource. It passes the events to a cache, and tracks how current that cache is. */
export class Feed {
  readonly target: Target;
  health: FeedHealth | "starting" = "starting";
  /** At least one list has completed. */
  synced = false;
  /**
   * A request has failed or a list is under way, and the feed has not yet finished a list or resumed its watch. If etcd
   * was restored meanwhile, the cache may hold data that the cluster no longer has.
   */
  disconnected = false;
  /** reroll may list the resource but not watch it, so the cache is updated by repeated lists. */
  polled = false;
  /** The feed has received every change up to this resourceVersion. */
  version: Version = BEFORE_ALL;
  /** The sequence number at which the latest list ended. */
  listedSequence = 0;
  #failingSince: number | undefined;
  /** When the first list since the last lasting watch began. */
  #listingSince = 0;
  /** Undefined while a list is under way. */
  #listEndedAt: number | undefined = -Infinity;
  readonly #context: CacheContext;
  readonly #costOfRefusal: string;

  /** `costOfRefusal` tells the user what stops working if listing the target is forbidden. */
  constructor(target: Target, costOfRefusal: string, context: CacheContext) {
    this.target = target;
    this.#costOfRefusal = costOfRefusal;
    this.#context = context;
  }

  /** Listing is forbidden, or the server does not have the resource. The feed retries, but nothing waits for it. */
  get refused(): boolean {
    return this.health === "forbidden" || this.health === "absent";
  }

  /** A list has completed, or the server has refused it. */
  get syncedOrRefused(): boolean {
    return this.synced || this.refused;
  }

  /** The first list has completed or failed. Callers wait for this where one broken API must not block the rest. */
  get attempted(): boolean {
    return this.synced || this.health !== "starting";
  }

  get label(): string {
    const { resource, namespace } = this.target;
    return namespace ? `${resourceName(resource)} in ${namespace}` : resourceName(resource);
  }

  /** Why this feed makes the readiness probe fail, if it does. */
  problem(): string | undefined {
    if (!this.syncedOrRefused) return `${this.label} have not been listed yet`;
    const now = this.#context.clock.monotonic();
    if (now - (this.#failingSince ?? Infinity) >= UNREADY_AFTER_MS) return `the watch of ${this.label} is failing`;
    const isListing = this.#listEndedAt === undefined && !this.refused && !this.polled && this.health !== "failing";
    return isListing && now - this.#listingSince >= UNREADY_AFTER_MS
      ? `${this.label} are still being listed after a minute, without reaching a watch: check reroll's CPU limit`
      : undefined;
  }

  run(consume: Consume): Promise<void> {
    return this.#context.watcher.watch(this.target, (event) => this.#handle(event, consume), this.#context.signal);
  }

  #handle(event: WatchEvent, consume: Consume): void {
    const before = this.version;
    if (event.type === "applied" || event.type === "deleted") this.version = event.object.metadata.resourceVersion;
    if (event.type === "bookmark" || event.type === "listEnded") this.version = event.version;
    if (event.type === "listStarted") {
      const now = this.#context.clock.monotonic();
      if (this.refused || now - (this.#listEndedAt ?? now) >= SHORT_WATCH_MS) this.#listingSince = now;
      this.#listEndedAt = undefined;
      this.disconnected = true;
    }
    if (event.type === "listEnded") {
      this.#listEndedAt = this.#context.clock.monotonic();
      this.disconnected = false;
      this.synced = true;
      this.listedSequence = this.#context.sequence();
      if (this.refused) this.health = "starting";
    }
    consume(event, before);
    if (event.type === "listEnded") this.#context.feedChanged(this, true);
    if (event.type === "health") this.setHealth(event.health, event.error);
  }

  setHealth(health: FeedHealth, error?: Error): void {
    const { clock, report } = this.#context;
    this.#failingSince = health === "failing" ? this.#failingSince ?? clock.monotonic() : undefined;
    // An API server forbids every request while it starts, so a 403 does not show that the feed has reconnected.
    if (health !== "forbidden") this.disconnected = health === "failing";
    if (health === "watching" || health === "unwatchable") this.polled = health === "unwatchable";
    if (health === this.health) return;
    this.health = health;
    const { resource, namespace = "" } = this.target;
    report({ type: "feedHealth", resource: resource.plural, namespace, health, error: error?.message });
    if (health === "forbidden") {
      report({ type: "missingRight", right: `list ${this.label}`, cost: this.#costOfRefusal, resource });
    }
    if (health === "unwatchable") {
      report({
        type: "missingRight",
        right: `watch ${this.label}`,
        resource,
        cost: "reroll lists them instead, when a source changes and every five minutes",
      });
    }
    this.#context.feedChanged(this, false);
  }
}
