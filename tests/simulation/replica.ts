/** The real controller, behind a network that lags, loses replies and cuts its watches. */

import { ApiError } from "../../lib/api/errors.ts";
import type { Api, ApiRequest } from "../../lib/api/types.ts";
import { type Cancel, sleep } from "../../lib/base/clock.ts";
import { Controller } from "../../lib/controller/controller.ts";
import type { Settings } from "../../lib/options/settings.ts";
import type { Emit, Target, Watcher } from "../../lib/watch/events.ts";
import type { VirtualClock } from "../support/virtual_clock.ts";
import type { Json, Store, Write } from "./store.ts";

export type WriteFault = "refused" | "reply-lost" | "lands-late" | "slow-reply";

/** What all replicas of one run share. */
export interface Environment {
  clock: VirtualClock;
  store: Store;
  settings: Settings;
  /** Workloads may be listed but not watched, as under Reloader's chart. */
  polled: boolean;
  /** The faults to inject. Each PATCH by any replica, except a dry run, takes the next one. */
  faults: WriteFault[];
  /** Called when a replica has listed this resource, and so missed the events before. */
  listed(plural: string): void;
  trace(line: string): void;
}

const LATENCY_MS = 5;
const POLL_MS = 300_000;
const isWorkload = (plural: string) => plural === "deployments" || plural === "statefulsets";

class Feed {
  lagMs = LATENCY_MS;
  synced = false;
  /** How many events and lists have yet to reach the controller. */
  pending = 1;
  #lastAt = 0;
  #epoch = 0;
  #timer: Cancel | undefined;
  #subscribed = false;

  constructor(readonly plural: string, readonly emit: Emit, readonly environment: Environment) {}

  readonly #onWrite = ({ plural, before, after, version }: Write) => {
    if (plural !== this.plural || !this.#subscribed) return;
    const { clock } = this.environment;
    const epoch = this.#epoch;
    const object = after ?? { ...before, metadata: { ...before.metadata, resourceVersion: `${version}` } };
    this.#lastAt = Math.max(this.#lastAt, clock.monotonic() + this.lagMs);
    this.pending++;
    clock.after(this.#lastAt - clock.monotonic(), () => {
      if (epoch !== this.#epoch) return;
      this.pending--;
      this.emit({ type: after ? "applied" : "deleted", object });
    });
  };

  /** Cuts the watch, drops its undelivered events, and lists again after `inMs`. */
  relist(inMs: number): void {
    const { clock, store, polled } = this.environment;
    this.stop();
    this.pending = 1;
    this.#timer = clock.after(inMs, () => {
      const watches = !polled || !isWorkload(this.plural);
      emitList(this.plural, this.emit, this.environment);
      this.synced = true;
      this.pending = 0;
      this.#lastAt = 0;
      this.#subscribed = watches;
      store.listeners.add(this.#onWrite);
      this.emit({ type: "health", health: watches ? "watching" : "unwatchable" });
      if (!watches) this.#timer = clock.after(POLL_MS, () => this.relist(0));
    });
  }

  bookmark(): void {
    if (this.#subscribed && this.pending === 0) {
      this.emit({ type: "bookmark", version: `${this.environment.store.version}` });
    }
  }

  stop(): void {
    this.#epoch++;
    this.#subscribed = false;
    this.#timer?.();
    this.environment.store.listeners.delete(this.#onWrite);
  }
}

function emitList(plural: string, emit: Emit, { store, listed }: Environment): void {
  emit({ type: "listStarted" });
  for (const object of store.list(plural)) emit({ type: "listed", object });
  emit({ type: "listEnded", version: `${store.version}` });
  listed(plural);
}

export class Replica implements Api, Watcher {
  readonly controller: Controller;
  readonly feeds = new Map<string, Feed>();
  leading = false;
  requests = 0;
  readonly #life = new AbortController();

  constructor(readonly environment: Environment, readonly name: string, readonly startMs: readonly number[]) {
    const { clock, settings, trace } = environment;
    const report = (occurrence: Json) => {
      if (!occurrence.object || this.#life.signal.aborted) return;
      trace(`${name}: ${occurrence.type} ${occurrence.object.name} ${occurrence.reason ?? occurrence.error ?? ""}`);
    };
    this.controller = new Controller({ api: this, watcher: this, clock, report, settings, signal: this.#life.signal });
    void this.controller.run();
  }

  get synced(): boolean {
    return this.feeds.values().every((feed) => feed.synced);
  }

  /** True if the replica has received every event and has no request in flight. */
  get caughtUp(): boolean {
    return this.requests === 0 && this.feeds.values().every((feed) => feed.pending === 0);
  }

  setLeading(leading: boolean): void {
    if (leading === this.leading) return;
    this.leading = leading;
    if (leading) this.controller.lead();
    else this.controller.standBy();
  }

  crash(): void {
    this.setLeading(false);
    this.#life.abort();
  }

  watch({ resource: { plural } }: Target, emit: Emit, signal: AbortSignal): Promise<void> {
    const feed = new Feed(plural, emit, this.environment);
    feed.relist(this.startMs[this.feeds.size % this.startMs.length]!);
    this.feeds.set(plural, feed);
    return new Promise((resolve) => signal.addEventListener("abort", () => resolve(feed.stop())));
  }

  /** The items are read shortly after the request, and reach the controller only after the feed's lag. */
  async list({ resource: { plural } }: Target, emit: Emit): Promise<void> {
    const { clock, store } = this.environment;
    this.requests++;
    emit({ type: "listStarted" });
    await sleep(clock, LATENCY_MS);
    const [objects, version] = [store.list(plural), `${store.version}`];
    await sleep(clock, this.feeds.get(plural)!.lagMs);
    this.requests--;
    if (this.#life.signal.aborted) throw new ApiError("aborted", "crashed");
    for (const object of objects) emit({ type: "listed", object });
    emit({ type: "listEnded", version });
  }

  /** A request that was sent cannot be cancelled: the store applies it even if the replica has crashed by then. */
  async request<Reply>(request: ApiRequest): Promise<Reply> {
    const { clock, store, faults } = this.environment;
    if (request.signal?.aborted) throw new ApiError("aborted", "not leading");
    const fault = request.method === "PATCH" && !request.query?.dryRun ? faults.shift() : undefined;
    this.requests++;
    const landing = sleep(clock, fault === "lands-late" ? 3000 : LATENCY_MS)
      .then(() => fault === "refused" ? new ApiError("server", "injected") : store.answer(request))
      .catch((error) => error)
      .finally(() => this.requests--);
    this.requests++;
    try {
      const reply = fault === "lands-late" ? new ApiError("network", "timed out") : await landing;
      await sleep(clock, fault === "slow-reply" ? 2000 : LATENCY_MS, request.signal);
      if (request.signal?.aborted) throw new ApiError("aborted", "not leading");
      if (fault === "reply-lost") throw new ApiError("network", "reset");
      if (reply instanceof Error) throw reply;
      return reply;
    } finally {
      this.requests--;
    }
  }
}
