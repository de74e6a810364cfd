/**
 * Keeps a consumer up to date with a collection, whatever happens to the server or the network.
 *
 *     list ──▶ watch ──▶ watch …    the server ends each watch on time, and the next one resumes
 *       ▲        │ ▲
 *       │        ▼ │
 *       └────── verify              after a watch that broke: is this still the history that we know?
 *
 * A restored etcd gives the same versions out again, and once it has overtaken ours, nothing but a list shows it.
 * So a broken watch resumes only if the server was never out of reach for long enough to have been restored.
 */

import { ApiError, failedWith } from "../api/errors.ts";
import { isNewer, type Version } from "../api/resource_version.ts";
import type { FeedHealth, StreamingApi } from "../api/types.ts";
import { type Clock, doubling, sleep } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import type { Emit, Target, Watcher } from "./events.ts";
import { currentVersion, listAll, type ListRequest, watchOnce } from "./requests.ts";

export interface WatcherOptions {
  /** The longest that a watch is asked to last. A healthy one cannot be silent for longer, since it ends. */
  readonly watchSeconds: number;
  /** How much longer a watch may be silent before its connection counts as dead. */
  readonly stallGraceMs: number;
  /** The longest silence during a list. */
  readonly listStallMs: number;
  readonly firstBackoffMs: number;
  readonly longestBackoffMs: number;
  /** How often a collection that may not be watched is listed. */
  readonly unwatchableRelistMs: number;
  /** From 0 up to 1, for jitter. */
  readonly random: () => number;
  /** Told of an exception from `emit`. The feed goes on with the next event. */
  readonly onEmitError: (error: unknown, target: Target) => void;
}

const DEFAULTS: WatcherOptions = {
  watchSeconds: 75,
  stallGraceMs: 10_000,
  // The server itself gives up after a minute.
  listStallMs: 65_000,
  firstBackoffMs: 1_000,
  longestBackoffMs: 30_000,
  unwatchableRelistMs: 300_000,
  random: Math.random,
  onEmitError: (error, target) => console.error(`Failed to handle one of the ${target.resource.plural}:`, error),
};

/** A watch that lasts this long shows that earlier trouble is over. Opening does not: a 410 comes after that. */
const STABLE_WATCH_MS = 10_000;
/** A watch that ends sooner than this, with nothing said, has failed. */
const SHORTEST_WATCH_MS = 500;
/** Allows for the time that the request took to arrive. */
const ON_TIME_SHARE = 0.95;
/** Less than it takes to stop the API servers, restore etcd and start them again. */
const LONGEST_GAP_MS = 5_000;

type State =
  | { readonly step: "list" }
  | { readonly step: "watch"; readonly version: Version; readonly justListed?: true }
  | { readonly step: "verify"; readonly version: Version; readonly lostAt: number };

const LIST: State = { step: "list" };

export function createWatcher(api: StreamingApi, clock: Clock, overrides: Partial<WatcherOptions> = {}): Watcher {
  const options = { ...DEFAULTS, ...overrides };
  const { listStallMs } = options;
  const guarded = (target: Target, emit: Emit): Emit => (event) => {
    try {
      emit(event);
    } catch (error) {
      options.onEmitError(error, target);
    }
  };
  return {
    watch: (target, emit, signal) =>
      new ListWatch({ api, target, signal, listStallMs }, guarded(target, emit), clock, options).run(),
    async list(target, emit, signal) {
      await listAll({ api, target, signal, listStallMs }, guarded(target, emit));
    },
  };
}

class ListWatch {
  readonly #request: ListRequest;
  readonly #emit: Emit;
  readonly #clock: Clock;
  readonly #options: WatcherOptions;
  /** Since the last stable watch. */
  #failures = 0;

  constructor(request: ListRequest, emit: Emit, clock: Clock, options: WatcherOptions) {
    this.#request = request;
    this.#emit = emit;
    this.#clock = clock;
    this.#options = options;
  }

  async run(): Promise<void> {
    let state = LIST;
    while (!this.#request.signal?.aborted) state = await this.#step(state);
  }

  #step(state: State): Promise<State> {
    switch (state.step) {
      case "list":
        return this.#list();
      case "watch":
        return this.#watch(state.version, state.justListed ?? false);
      case "verify":
        return this.#verify(state.version, state.lostAt);
    }
  }

  async #list(): Promise<State> {
    try {
      return { step: "watch", version: await listAll(this.#request, this.#emit), justListed: true };
    } catch (error) {
      return this.#recover(error, LIST);
    }
  }

  /** After etcd is restored from a snapshot, a watch from a version that it has lost opens, and then stays silent. */
  async #verify(version: Version, lostAt: number): Promise<State> {
    const isTooLate = () => this.#clock.monotonic() - lostAt > LONGEST_GAP_MS;
    if (isTooLate()) return LIST;
    try {
      return isNewer(version, await currentVersion(this.#request)) || isTooLate() ? LIST : { step: "watch", version };
    } catch (error) {
      return this.#recover(error, LIST);
    }
  }

  async #watch(from: Version, justListed: boolean): Promise<State> {
    const { watchSeconds, stallGraceMs, random } = this.#options;
    const seconds = Math.ceil(watchSeconds * (1 - random() / 5));
    const stallMs = seconds * 1000 + stallGraceMs;
    const startedAt = this.#clock.monotonic();
    let version = from;
    let opened = false;
    let error: unknown;
    try {
      await watchOnce(this.#request, {
        from,
        seconds,
        stallMs,
        onOpen: () => {
          opened = true;
          this.#emit({ type: "health", health: "watching" });
        },
        onProgress: (reached) => version = reached,
      }, this.#emit);
    } catch (thrown) {
      error = thrown;
    }

    const lastedMs = this.#clock.monotonic() - startedAt;
    const onTime = lastedMs >= seconds * 1000 * ON_TIME_SHARE;
    if (opened && (onTime || lastedMs >= STABLE_WATCH_MS)) this.#failures = 0;
    // One that never opened, or outlasted its time, does not tell when the server was last there.
    const lostAt = opened && lastedMs < stallMs ? startedAt + lastedMs : startedAt;
    const verify: State = { step: "verify", version, lostAt };

    if (error === undefined) {
      if (onTime) return { step: "watch", version };
      // A server that is shutting down ends its watches early, and its successor may have another history.
      if (version !== from || lastedMs >= SHORTEST_WATCH_MS) return verify;
      error = new ApiError("network", "The watch ended as soon as it began");
    }
    // Only a list can tell whether the right to list is gone too.
    if (failedWith(error, "forbidden")) return justListed ? this.#makeDoWithLists(error) : LIST;
    // Resuming would meet the same bad event, or the same refusal, again.
    const wouldRecur = failedWith(error, "invalid") || opened && failedWith(error, "server");
    return this.#recover(error, wouldRecur ? LIST : verify);
  }

  async #makeDoWithLists(error: ApiError): Promise<State> {
    this.#failures = 0;
    this.#emit({ type: "health", health: "unwatchable", error });
    await sleep(this.#clock, this.#options.unwatchableRelistMs, this.#request.signal);
    return LIST;
  }

  /** Reports the failure and waits. Goes on to `retry`, unless the failure has made our version worthless. */
  async #recover(thrown: unknown, retry: State): Promise<State> {
    if (this.#request.signal?.aborted) return retry;
    this.#failures++;
    // Versions expire in the ordinary course of things. Only a repeat is trouble.
    if (failedWith(thrown, "expired") && this.#failures === 1) return LIST;

    const error = thrown instanceof Error ? thrown : new Error(messageOf(thrown));
    this.#emit({ type: "health", health: healthAfter(error), error });
    await sleep(this.#clock, this.#backoffMs(error), this.#request.signal);
    return failedWith(error, "expired", "forbidden", "not-found") ? LIST : retry;
  }

  #backoffMs(error: Error): number {
    const { firstBackoffMs, longestBackoffMs, random } = this.#options;
    const jitteredMs = doubling(firstBackoffMs, longestBackoffMs, this.#failures) * (1 - random() / 3);
    const askedMs = error instanceof ApiError ? error.retryAfterMs ?? 0 : 0;
    return Math.max(jitteredMs, Math.min(askedMs, longestBackoffMs));
  }
}

export function healthAfter(error: unknown): FeedHealth {
  if (failedWith(error, "forbidden")) return "forbidden";
  return failedWith(error, "not-found") ? "absent" : "failing";
}
