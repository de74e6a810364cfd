/** One list and watch, and how far it can be trusted. */

import { BEFORE_ALL, type Version } from "../api/resource_version.ts";
import { resourceName } from "../api/resources.ts";
import type { Api, FeedHealth } from "../api/types.ts";
import type { Clock } from "../base/clock.ts";
import type { Report } from "../occurrence.ts";
import type { Settings } from "../options/settings.ts";
import type { Target, Watcher, WatchEvent } from "../watch/events.ts";

/** What every cache works with. */
export interface CacheContext {
  readonly api: Api;
  readonly watcher: Watcher;
  readonly clock: Clock;
  readonly report: Report;
  readonly settings: Settings;
  readonly signal: AbortSignal;
  /** The next number in the order of all arrivals, across feeds. */
  sequence(): number;
  /** A feed has listed, or its health has changed. */
  feedChanged(feed: Feed, listed: boolean): void;
  /** An object has gone back to an earlier state, which only a restore of etcd brings about. */
  rewound(): void;
}

/** Sees the feed already at the event's version, and is given the version from before. */
type Consume = (event: WatchEvent, before: Version) => void;

const FAILING_UNTIL_UNREADY_MS = 60_000;

export class Feed {
  readonly target: Target;
  health: FeedHealth | "starting" = "starting";
  /** It has listed at least once. */
  synced = false;
  /** It has lost touch, and has neither listed nor resumed. Its cache may hold what a restore has taken back. */
  disconnected = false;
  /** Its resource can be listed but not watched. */
  polled = false;
  /** Everything up to this version has arrived. */
  version: Version = BEFORE_ALL;
  listedSequence = 0;
  #failingSince: number | undefined;
  readonly #context: CacheContext;
  readonly #costOfRefusal: string;

  constructor(target: Target, costOfRefusal: string, context: CacheContext) {
    this.target = target;
    this.#costOfRefusal = costOfRefusal;
    this.#context = context;
  }

  /** Forbidden, or not served: that is its answer, and nothing waits for another. */
  get refused(): boolean {
    return this.health === "forbidden" || this.health === "absent";
  }

  get answered(): boolean {
    return this.synced || this.refused;
  }

  /** It has answered or failed. A kind whose API is broken must not hold up the others. */
  get tried(): boolean {
    return this.synced || this.health !== "starting";
  }

  get label(): string {
    const { resource, namespace } = this.target;
    return namespace ? `${resourceName(resource)} in ${namespace}` : resourceName(resource);
  }

  problem(): string | undefined {
    if (!this.answered) return `${this.label} have not been listed yet`;
    const failingMs = this.#context.clock.monotonic() - (this.#failingSince ?? Infinity);
    return failingMs >= FAILING_UNTIL_UNREADY_MS ? `the watch of ${this.label} is failing` : undefined;
  }

  run(consume: Consume): Promise<void> {
    return this.#context.watcher.watch(this.target, (event) => this.#take(event, consume), this.#context.signal);
  }

  #take(event: WatchEvent, consume: Consume): void {
    const before = this.version;
    if (event.type === "applied" || event.type === "deleted") this.version = event.object.metadata.resourceVersion;
    if (event.type === "bookmark" || event.type === "listEnded") this.version = event.version;
    if (event.type === "listStarted") this.disconnected = true;
    if (event.type === "listEnded") {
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
    // An API server that is starting forbids everything, so that settles nothing.
    if (health !== "forbidden") this.disconnected = health === "failing";
    if (health === "watching" || health === "unwatchable") this.polled = health === "unwatchable";
    if (health === this.health) return;
    this.health = health;
    const { resource, namespace = "" } = this.target;
    report({ type: "feedHealth", resource: resource.plural, namespace, health, error: error?.message });
    if (health === "forbidden") {
      report({ type: "missingRight", right: `list ${this.label}`, cost: this.#costOfRefusal });
    }
    if (health === "unwatchable") {
      report({
        type: "missingRight",
        right: `watch ${this.label}`,
        cost: "they are listed when needed, and every five minutes",
      });
    }
    this.#context.feedChanged(this, false);
  }
}
