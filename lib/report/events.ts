/** Records Kubernetes Events. It uses the core API, because Reloader's chart grants no right to `events.k8s.io`. */

import type { CoreV1Event } from "@kubernetes/client-node";
import { failedWith, ignoringFailures } from "../api/errors.ts";
import { EVENTS } from "../api/resources.ts";
import type { Api, ObjectReference } from "../api/types.ts";
import { type Clock, exponentialBackoffMs, sleep } from "../base/clock.ts";
import { LruCache } from "../base/lru.ts";
import { messageOf, printable } from "../base/text.ts";
import type { Report } from "../occurrence.ts";
import type { Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { Outbox } from "./outbox.ts";

/** An Event to record about `object`. */
export interface EventInput {
  readonly object: ObjectReference;
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
  readonly component: string;
  /** Create a new Event even if the previous one has the same message, instead of raising its count. */
  readonly distinct?: boolean;
}

export interface EventRecorderOptions {
  readonly api: Api;
  readonly clock: Clock;
  readonly log: Log;
  readonly metrics: Metrics;
  /** Receives a `missingRight` occurrence if RBAC forbids writing Events. */
  readonly report: Report;
}

/** One Event object on the API server, which counts the repeats of one message. */
interface EventSeries {
  readonly input: EventInput;
  readonly name: string;
  readonly firstAt: number;
  lastAt: number;
  count: number;
  /** The count that the API server has, or 0 if the Event does not exist there. */
  storedCount: number;
  /** True while the Event is queued or being sent. A repeat during that time only raises `count`. */
  pending: boolean;
}

/** The rate limit (a token bucket) and the latest Event for one object and one reason. */
interface ReasonState {
  tokens: number;
  refilledAt: number;
  /**
   * The last Event for this object and reason. If the same message comes again, the recorder raises that Event's count.
   * The recorder never raises the count of a `distinct` Event, so it does not keep one here.
   */
  latest?: EventSeries | undefined;
}

// These three are the defaults of client-go's event recorder.
const BURST = 25;
const REFILL_MS = 5 * 60_000;
const MAX_REASON_STATES = 4096;

const CAPACITY = 2000;
const CONCURRENCY = 4;
/** When many workloads roll at once, reroll sends their Events one at a time for this long, so the rolls end sooner. */
const CONCURRENT_AFTER_MS = 2000;
const MAX_ATTEMPTS = 5;
const REFUSAL_MEMORY_MS = 5 * 60_000;
const MAX_MESSAGE_LENGTH = 1024;
const FLUSH_TIMEOUT_MS = 2000;

export class EventRecorder {
  readonly #options: EventRecorderOptions;
  readonly #outbox: Outbox<EventSeries>;
  /** Keyed by the uid of the object and the reason. */
  readonly #reasonStates = new LruCache<ReasonState>(MAX_REASON_STATES);
  /** Each "VERB NAMESPACE" that RBAC forbade. Such a request is not sent again until `#refusalsExpireAt`. */
  readonly #refusals = new Set<string>();
  #refusalsExpireAt = 0;

  constructor(options: EventRecorderOptions) {
    this.#options = options;
    this.#outbox = new Outbox({
      capacity: CAPACITY,
      concurrency: CONCURRENCY,
      concurrentAfterMs: CONCURRENT_AFTER_MS,
      clock: options.clock,
      send: (series, signal) => this.#sendWithRetries(series, signal),
      onDrop: (series) => this.#drop(series),
    });
  }

  /** Queues the Event and returns at once. A rate-limited repeat is not sent, but the next write counts it. */
  record(input: EventInput): void {
    const state = this.#reasonStateOf(input);
    const now = this.#options.clock.now();
    const repeats = !input.distinct && state.latest?.input.message === input.message;
    const series = repeats ? state.latest! : newSeries(input, now);
    state.latest = input.distinct ? undefined : series;
    series.count++;
    series.lastAt = now;
    if (series.pending) return;
    if (state.tokens < 1) return this.#drop(series);
    state.tokens--;
    series.pending = true;
    this.#outbox.add(input.object.namespace, series);
  }

  flush(): Promise<void> {
    return this.#outbox.flush(FLUSH_TIMEOUT_MS);
  }

  #reasonStateOf({ object, reason }: EventInput): ReasonState {
    const key = `${object.uid} ${reason}`;
    const now = this.#options.clock.monotonic();
    const state = this.#reasonStates.getOrCompute(key, () => ({ tokens: BURST, refilledAt: now }));
    state.tokens = Math.min(BURST, state.tokens + (now - state.refilledAt) / REFILL_MS);
    state.refilledAt = now;
    return state;
  }

  async #sendWithRetries(series: EventSeries, signal: AbortSignal): Promise<void> {
    const { clock, log, metrics, report } = this.#options;
    const { object, reason } = series.input;
    let failures = 0;
    while (series.storedCount < series.count) {
      const verb = series.storedCount === 0 ? "create" : "patch";
      const permission = `${verb} ${object.namespace}`;
      if (signal.aborted || this.#wasRefused(permission)) return this.#drop(series);
      try {
        await (verb === "create" ? this.#create(series, signal) : this.#patch(series, signal));
        metrics.attempted("event", "success");
      } catch (error) {
        metrics.attempted("event", "error");
        if (failedWith(error, "network", "server", "throttled", "unauthorized") && ++failures < MAX_ATTEMPTS) {
          await sleep(clock, error.retryAfterMs ?? exponentialBackoffMs(500, 10_000, failures), signal);
          continue;
        }
        if (isMissingRight(error)) {
          this.#refusals.add(permission);
          const cost = verb === "create" ? "No Events are recorded" : "Repeats of an Event are not counted";
          report({ type: "missingRight", right: `${verb} events`, cost, resource: EVENTS });
        } else {
          // A terminating or deleted namespace rejects Events. Nobody would read them, so that is no warning.
          const level = failedWith(error, "forbidden", "not-found", "aborted") ? "debug" : "warning";
          const { namespace, name } = object;
          log[level]("Could not record an Event", { namespace, name, reason, error: messageOf(error) });
        }
        return this.#drop(series);
      }
    }
    series.pending = false;
  }

  async #create(series: EventSeries, signal: AbortSignal): Promise<void> {
    const { count, input: { object: { namespace } } } = series;
    const request = { method: "POST", resource: EVENTS, namespace, body: eventOf(series), signal } as const;
    // A conflict means that an earlier attempt created the Event. Its stored count is unknown, so assume 1.
    series.storedCount = await ignoringFailures(this.#options.api.request(request), "conflict") ? count : 1;
  }

  async #patch(series: EventSeries, signal: AbortSignal): Promise<void> {
    const { count, name, lastAt, input: { object: { namespace } } } = series;
    const body: Partial<CoreV1Event> = { count, lastTimestamp: new Date(lastAt) };
    const request = { method: "PATCH", resource: EVENTS, namespace, name, body, signal } as const;
    // The API server deletes old Events. If this one is gone, a stored count of 0 makes `#sendWithRetries` create it again.
    series.storedCount = await ignoringFailures(this.#options.api.request(request), "not-found") ? count : 0;
  }

  #wasRefused(permission: string): boolean {
    const now = this.#options.clock.monotonic();
    if (now >= this.#refusalsExpireAt) {
      this.#refusals.clear();
      this.#refusalsExpireAt = now + REFUSAL_MEMORY_MS;
    }
    return this.#refusals.has(permission);
  }

  #drop(series: EventSeries): void {
    series.pending = false;
    this.#options.metrics.dropped("event");
  }
}

function isMissingRight(error: unknown): boolean {
  return failedWith(error, "forbidden") && !error.message.includes("being terminated");
}

function newSeries(input: EventInput, now: number): EventSeries {
  // An Event's name has at most 253 characters, and each part between dots must end in a letter or digit.
  const stem = input.object.name.slice(0, 230).replace(/[.-]+$/, "");
  const name = `${stem}.${Math.floor(now).toString(16)}${crypto.randomUUID().slice(0, 8)}`;
  return { input, name, firstAt: now, lastAt: now, count: 0, storedCount: 0, pending: false };
}

function eventOf({ input, name, firstAt, lastAt, count }: EventSeries): CoreV1Event {
  const { apiVersion, kind, namespace, name: objectName, uid } = input.object;
  const message = printable(input.message);
  return {
    apiVersion: "v1",
    kind: "Event",
    metadata: { name, namespace },
    involvedObject: { apiVersion, kind, namespace, name: objectName, uid },
    type: input.type,
    reason: input.reason,
    message: message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH - 1)}…` : message,
    source: { component: input.component },
    reportingComponent: input.component,
    firstTimestamp: new Date(firstAt),
    lastTimestamp: new Date(lastAt),
    count,
  };
}
