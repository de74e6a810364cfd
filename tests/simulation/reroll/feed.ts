/** A model of one list-and-watch, which can lag, be cut and be refused. */

import { ApiError } from "../../../lib/api/errors.ts";
import type { Cancel } from "../../../lib/base/clock.ts";
import type { Emit, Target } from "../../../lib/watch/events.ts";
import type { Write } from "../cluster/store.ts";
import { LATENCY_MS, type Network } from "./network.ts";

const UNWATCHABLE_RELIST_MS = 300_000;
const LONGEST_BACKOFF_MS = 30_000;

export interface FeedListener {
  readonly emit: Emit;
  /** The feed is about to deliver a list. */
  listing(): void;
  /** The feed is about to deliver everything up to this version of the store. */
  reached(version: number): void;
}

export class Feed {
  lagMs = LATENCY_MS;
  /** How many events and lists have yet to reach the controller. */
  pending = 1;
  #lastAt = 0;
  #epoch = 0;
  #timer: Cancel | undefined;
  #isWatching = false;

  constructor(readonly target: Target, readonly network: Network, readonly listener: FeedListener) {}

  readonly #onWrite = ({ ref, before, after, version }: Write) => {
    const { resource, namespace = ref.namespace } = this.target;
    if (ref.plural !== resource.plural || ref.namespace !== namespace) return;
    const { clock } = this.network.cluster;
    const epoch = this.#epoch;
    const object = after ?? { ...before, metadata: { ...before.metadata, resourceVersion: `${version}` } };
    this.#lastAt = Math.max(this.#lastAt, clock.monotonic() + this.lagMs);
    this.pending++;
    clock.after(this.#lastAt - clock.monotonic(), () => {
      if (epoch !== this.#epoch) return;
      this.pending--;
      this.listener.reached(version);
      this.listener.emit({ type: after ? "applied" : "deleted", object });
    });
  };

  /** Cuts the watch, drops its undelivered events, and lists again after `inMs`. */
  relist(inMs: number): void {
    this.stop();
    this.pending = 1;
    this.#timer = this.network.cluster.clock.after(inMs, () => this.#list(inMs));
  }

  #list(waitedMs: number): void {
    const { network, listener, target: { resource: { plural }, namespace } } = this;
    const { clock, store } = network.cluster;
    const { emit } = listener;
    emit({ type: "listStarted" });
    if (!network.allows("GET", plural)) {
      emit({ type: "health", health: "forbidden", error: new ApiError("forbidden", `cannot list ${plural}`) });
      return this.relist(Math.min(2 * waitedMs + 1000, LONGEST_BACKOFF_MS));
    }
    listener.listing();
    listener.reached(store.version);
    for (const object of store.list(plural, namespace)) emit({ type: "listed", object });
    emit({ type: "listEnded", version: `${store.version}` });
    this.pending = this.#lastAt = 0;
    this.#isWatching = network.allows("WATCH", plural);
    emit({ type: "health", health: this.#isWatching ? "watching" : "unwatchable" });
    if (this.#isWatching) store.listeners.add(this.#onWrite);
    else this.#timer = clock.after(UNWATCHABLE_RELIST_MS, () => this.relist(0));
  }

  bookmark(): void {
    if (!this.#isWatching || this.pending > 0) return;
    const { version } = this.network.cluster.store;
    this.listener.reached(version);
    this.listener.emit({ type: "bookmark", version: `${version}` });
  }

  stop(): void {
    this.#epoch++;
    this.#isWatching = false;
    this.#timer?.();
    this.network.cluster.store.listeners.delete(this.#onWrite);
  }
}
