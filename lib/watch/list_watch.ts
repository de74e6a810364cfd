/**
 * Lists and then watches one collection, like client-go's Reflector, and recovers from server and network failures.
 *
 *     list ──▶ watch ──▶ watch …    the server ends each watch at its timeout, and the next one resumes
 *       ▲        │ ▲
 *       │        ▼ │
 *       └────── verify              after a broken watch: might etcd have been restored from a snapshot?
 *
 * After a restore, etcd issues the same resourceVersions again. Once it has passed the last one that this process
 * received, only a new list reveals the restore. So a broken watch resumes only if the API server was unreachable
 * for less time than a restore takes.
 */

import { ApiError, failedWith } from "../api/errors.ts";
import { isNewer, type Version } from "../api/resource_version.ts";
import type { FeedHealth, StreamingApi } from "../api/types.ts";
import { type Clock, exponentialBackoffMs, sleep } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import type { Emit, Target, Watcher } from "./events.ts";
import { currentVersion, listAll, type ListRequest, watchOnce } from "./requests.ts";
import { resourceName } from "../api/resources.ts";
import { Limiter } from "../base/limiter.ts";
import { EarlyWatch } from "./early_watch.ts";

export interface WatcherOptions extends Pick<ListRequest, "listStallMs" | "timeSliceMs"> {
  /**
   * The upper limit for a watch's `timeoutSeconds`, unless there are very many watches. The server ends the watch then,
   * so a longer silence is a fault.
   */
  readonly watchSeconds: number;
  /** How long past its timeout a watch may stay silent before its connection counts as dead. */
  readonly stallGraceMs: number;
  readonly firstBackoffMs: number;
  readonly longestBackoffMs: number;
  /** How often to list a collection when listing is allowed but watching is forbidden. */
  readonly unwatchableRelistMs: number;
  /** Returns a number from 0 up to 1, for jitter. */
  readonly random: () => number;
  /** Called when `emit` throws. The list or watch continues with the next event. */
  readonly onEmitError: (error: unknown, target: Target) => void;
}

const DEFAULTS: WatcherOptions = {
  watchSeconds: 75,
  stallGraceMs: 10_000,
  // The API server times out a list request after a minute.
  listStallMs: 65_000,
  timeSliceMs: 10,
  firstBackoffMs: 1_000,
  longestBackoffMs: 30_000,
  unwatchableRelistMs: 300_000,
  random: Math.random,
  onEmitError: (error, target) => console.error(`Failed to handle one of the ${target.resource.plural}:`, error),
};

/** The most lists of one resource that run at a time. Each takes a connection, and the server's memory for a page. */
const LISTS_AT_A_TIME = 3;
/** A list that has taken this long gets an `EarlyWatch`. */
const SLOW_LIST_MS = 10_000;
/**
 * With many watches, the upper limit for a timeout is this much for each, so that only a few are opened again each
 * second. Those watches share connections, and the first timeout on a dead connection ends them all.
 */
const TIMEOUT_SECONDS_PER_WATCH = 0.5;

/** A watch that stays open this long resets the backoff. Opening is not enough, because a 410 arrives after that. */
const STABLE_WATCH_MS = 10_000;
/** A watch that ends sooner than this, without any event, counts as a failure. */
const SHORTEST_WATCH_MS = 500;
/** A watch that lasts this share of its timeout has ended normally. The margin allows for the request's latency. */
const ON_TIME_SHARE = 0.95;
/**
 * The longest outage after which a watch may resume without a new list. It is less than it takes to stop the API
 * servers, restore etcd and start them again.
 */
const LONGEST_OUTAGE_MS = 5_000;

/** The next request to make. `lostAt` is the last monotonic time at which the server was known to be reachable. */
type State =
  | { readonly step: "list" }
  | { readonly step: "watch"; readonly version: Version; readonly justListed?: true }
  | { readonly step: "verify"; readonly version: Version; readonly lostAt: number };

const LIST: State = { step: "list" };

export function createWatcher(api: StreamingApi, clock: Clock, overrides: Partial<WatcherOptions> = {}): Watcher {
  const options = { ...DEFAULTS, ...overrides };
  const { listStallMs, timeSliceMs } = options;
  const requestOf = (target: Target, signal: AbortSignal | undefined): ListRequest => (
    { api, target, signal, listStallMs, timeSliceMs }
  );
  const catchingErrors = (target: Target, emit: Emit): Emit => (event) => {
    try {
      emit(event);
    } catch (error) {
      options.onEmitError(error, target);
    }
  };
  // One limit for each resource, so that an API that hangs delays no list of another.
  const limiters = new Map<string, Limiter>();
  const limiterOf = ({ resource }: Target) =>
    limiters.getOrInsertComputed(resourceName(resource), () => new Limiter(LISTS_AT_A_TIME));
  let watches = 0;
  const shared = { clock, options, limiterOf, countWatches: () => watches };
  return {
    async watch(target, emit, signal) {
      watches++;
      await new ListWatch(requestOf(target, signal), catchingErrors(target, emit), shared).run();
      watches--;
    },
    async list(target, emit, signal) {
      await limiterOf(target).run(() => listAll(requestOf(target, signal), catchingErrors(target, emit)));
    },
  };
}

/** What all `ListWatch`es of one watcher share. */
interface Shared {
  readonly clock: Clock;
  readonly options: WatcherOptions;
  limiterOf(target: Target): Limiter;
  countWatches(): number;
}

/** The state machine for one collection. Each step makes its request and returns the next state. */
class ListWatch {
  readonly #request: ListRequest;
  readonly #emit: Emit;
  readonly #clock: Clock;
  readonly #options: WatcherOptions;
  readonly #shared: Shared;
  /** The number of failures since the last stable watch. It determines the backoff. */
  #failures = 0;
  /** How many watches have been forbidden since the last one that opened. Undefined until one has opened. */
  #refusedWatches: number | undefined;

  constructor(request: ListRequest, emit: Emit, shared: Shared) {
    this.#request = request;
    this.#emit = emit;
    this.#clock = shared.clock;
    this.#options = shared.options;
    this.#shared = shared;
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
      const version = await this.#shared.limiterOf(this.#request.target).run(() => this.#listAndCatchUp());
      return { step: "watch", version, justListed: true };
    } catch (error) {
      return this.#recover(error, LIST);
    }
  }

  /** Resolves to the version from which to watch. */
  async #listAndCatchUp(): Promise<Version> {
    const startedAt = this.#clock.monotonic();
    let early: EarlyWatch | undefined;
    try {
      const listed = await listAll(this.#request, this.#emit, (version) => {
        if (this.#clock.monotonic() - startedAt >= SLOW_LIST_MS) early ??= new EarlyWatch(this.#request, version);
      });
      return early?.replay(this.#emit) ?? listed;
    } finally {
      early?.stop();
    }
  }

  /**
   * Resumes a broken watch if the outage was short and the server's resourceVersion has not gone back; otherwise lists.
   * The watch itself would not reveal a restore of etcd: from a version that was lost, it opens and stays silent.
   */
  async #verify(version: Version, lostAt: number): Promise<State> {
    const isTooLate = () => this.#clock.monotonic() - lostAt > LONGEST_OUTAGE_MS;
    if (isTooLate()) return LIST;
    try {
      return isNewer(version, await currentVersion(this.#request)) || isTooLate() ? LIST : { step: "watch", version };
    } catch (error) {
      return this.#recover(error, LIST);
    }
  }

  async #watch(from: Version, justListed: boolean): Promise<State> {
    const { watchSeconds, stallGraceMs, random } = this.#options;
    const longest = Math.max(watchSeconds, this.#shared.countWatches() * TIMEOUT_SECONDS_PER_WATCH);
    const seconds = Math.ceil(longest - random() * (longest - watchSeconds * 0.8));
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
          this.#refusedWatches = 0;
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
    // If the watch never opened or may have stalled, its end does not show that the server was reachable until then.
    const stalled = lastedMs >= stallMs || (error instanceof ApiError && error.isTimeout);
    const lostAt = opened && !stalled ? startedAt + lastedMs : startedAt;
    const verify: State = { step: "verify", version, lostAt };

    if (error === undefined) {
      if (onTime) return { step: "watch", version };
      // An API server ends its watches early when it shuts down, and etcd may be restored before the next one starts.
      if (version !== from || lastedMs >= SHORTEST_WATCH_MS) return verify;
      error = new ApiError("network", "The watch ended as soon as it began");
    }
    // Watching is forbidden. Unless a list has just succeeded, list now to find out whether that is forbidden too.
    if (failedWith(error, "forbidden")) return justListed ? this.#waitToRelist(error) : LIST;
    // After a rejected request or a bad event, resuming from the same resourceVersion would fail the same way.
    const wouldRecur = failedWith(error, "invalid") || opened && failedWith(error, "server");
    return this.#recover(error, wouldRecur ? LIST : verify);
  }

  async #waitToRelist(error: ApiError): Promise<State> {
    this.#failures = 0;
    this.#emit({ type: "health", health: "unwatchable", error });
    const { firstBackoffMs, unwatchableRelistMs } = this.#options;
    // If watching has been allowed before, the 403 is likely to pass, so try again soon.
    const delayMs = this.#refusedWatches === undefined
      ? unwatchableRelistMs
      : exponentialBackoffMs(firstBackoffMs, unwatchableRelistMs, ++this.#refusedWatches);
    await sleep(this.#clock, delayMs, this.#request.signal);
    return LIST;
  }

  /**
   * Reports the failure and waits for the backoff. The next state is `retry`, or a list if the failure means that a
   * watch cannot resume from the last resourceVersion.
   */
  async #recover(thrown: unknown, retry: State): Promise<State> {
    if (this.#request.signal?.aborted) return retry;
    this.#failures++;
    // An expired resourceVersion is normal, so list at once. Report it and back off only if it follows a failure.
    if (failedWith(thrown, "expired") && this.#failures === 1) return LIST;

    const error = thrown instanceof Error ? thrown : new Error(messageOf(thrown));
    this.#emit({ type: "health", health: healthAfter(error), error });
    await sleep(this.#clock, this.#backoffMs(error), this.#request.signal);
    return failedWith(error, "expired", "forbidden", "not-found") ? LIST : retry;
  }

  #backoffMs(error: Error): number {
    const { firstBackoffMs, longestBackoffMs, random } = this.#options;
    const jitteredMs = exponentialBackoffMs(firstBackoffMs, longestBackoffMs, this.#failures) * (1 - random() / 3);
    const askedMs = error instanceof ApiError ? error.retryAfterMs ?? 0 : 0;
    return Math.max(jitteredMs, Math.min(askedMs, longestBackoffMs));
  }
}

export function healthAfter(error: unknown): FeedHealth {
  if (failedWith(error, "forbidden")) return "forbidden";
  return failedWith(error, "not-found") ? "absent" : "failing";
}
