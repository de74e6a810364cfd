/** Kubernetes Events, through the core API: the only one that Reloader's chart grants. */

import { failedWith, tolerating } from "../api/errors.ts";
import { EVENTS } from "../api/resources.ts";
import type { Api, ObjectReference } from "../api/types.ts";
import { type Clock, doubling, sleep } from "../base/clock.ts";
import { messageOf, printable } from "../base/text.ts";
import type { Report } from "../occurrence.ts";
import type { Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { Outbox } from "./outbox.ts";

export interface Notice {
  readonly subject: ObjectReference;
  readonly type: "Normal" | "Warning";
  readonly reason: string;
  readonly message: string;
  readonly component: string;
  /** Gets an Event of its own even if it reads like the last. */
  readonly distinct?: boolean;
}

export interface EventRecorderOptions {
  readonly api: Api;
  readonly clock: Clock;
  readonly log: Log;
  readonly metrics: Metrics;
  /** Told of refused rights. */
  readonly report: Report;
}

/** One Event object: a notice and its repeats. */
interface Series {
  readonly notice: Notice;
  readonly name: string;
  readonly firstAt: number;
  lastAt: number;
  count: number;
  /** 0 until the object exists. */
  storedCount: number;
  /** Queued or being sent. Repeats meanwhile only raise the count. */
  pending: boolean;
}

/** What is remembered for one object and reason. */
interface History {
  tokens: number;
  refilledAt: number;
  latest?: Series;
}

// The first three are client-go's.
const BURST = 25;
const REFILL_MS = 5 * 60_000;
const MAX_HISTORIES = 4096;

const CAPACITY = 2000;
const CONCURRENCY = 4;
const MAX_ATTEMPTS = 5;
const REFUSAL_MEMORY_MS = 5 * 60_000;
const MAX_MESSAGE_LENGTH = 1024;
const FLUSH_PATIENCE_MS = 2000;

export class EventRecorder {
  readonly #options: EventRecorderOptions;
  readonly #outbox: Outbox<Series>;
  /** Least recently used first. */
  readonly #histories = new Map<string, History>();
  /** The verbs and namespaces that were refused since `#refusalsExpireAt` was set. */
  readonly #refusals = new Set<string>();
  #refusalsExpireAt = 0;

  constructor(options: EventRecorderOptions) {
    this.#options = options;
    this.#outbox = new Outbox({
      capacity: CAPACITY,
      concurrency: CONCURRENCY,
      clock: options.clock,
      send: (series, signal) => this.#deliver(series, signal),
      onDrop: (series) => this.#drop(series),
    });
  }

  /** Returns at once. A repeat that is throttled shows in the count of the next one that is not. */
  record(notice: Notice): void {
    const history = this.#historyOf(notice);
    const now = this.#options.clock.now();
    const repeats = !notice.distinct && history.latest?.notice.message === notice.message;
    const series = history.latest = repeats ? history.latest! : newSeries(notice, now);
    series.count++;
    series.lastAt = now;
    if (series.pending) return;
    if (history.tokens < 1) return this.#drop(series);
    history.tokens--;
    series.pending = true;
    this.#outbox.add(notice.subject.namespace, series);
  }

  flush(): Promise<void> {
    return this.#outbox.flush(FLUSH_PATIENCE_MS);
  }

  #historyOf({ subject, reason }: Notice): History {
    const key = `${subject.uid} ${reason}`;
    const now = this.#options.clock.monotonic();
    const history = this.#histories.get(key) ?? { tokens: BURST, refilledAt: now };
    history.tokens = Math.min(BURST, history.tokens + (now - history.refilledAt) / REFILL_MS);
    history.refilledAt = now;
    this.#histories.delete(key);
    this.#histories.set(key, history);
    if (this.#histories.size > MAX_HISTORIES) this.#histories.delete(this.#histories.keys().next().value!);
    return history;
  }

  async #deliver(series: Series, signal: AbortSignal): Promise<void> {
    const { clock, log, metrics, report } = this.#options;
    const { subject, reason } = series.notice;
    let failures = 0;
    while (series.storedCount < series.count) {
      const verb = series.storedCount === 0 ? "create" : "patch";
      const right = `${verb} ${subject.namespace}`;
      if (signal.aborted || this.#wasRefused(right)) return this.#drop(series);
      try {
        await (verb === "create" ? this.#create(series, signal) : this.#patch(series, signal));
        metrics.attempted("event", "success");
      } catch (error) {
        metrics.attempted("event", "error");
        if (failedWith(error, "network", "server", "throttled", "unauthorized") && ++failures < MAX_ATTEMPTS) {
          await sleep(clock, error.retryAfterMs ?? doubling(500, 10_000, failures), signal);
          continue;
        }
        if (isRefusedRight(error)) {
          this.#refusals.add(right);
          const cost = verb === "create" ? "No Events are recorded" : "Repeats of an Event are not counted";
          report({ type: "missingRight", right: `${verb} events`, cost });
        } else {
          // A namespace that is going or gone takes no Events, and nobody would read them.
          const level = failedWith(error, "forbidden", "not-found", "aborted") ? "debug" : "warning";
          const { namespace, name } = subject;
          log[level]("Could not record an Event", { namespace, name, reason, error: messageOf(error) });
        }
        return this.#drop(series);
      }
    }
    series.pending = false;
  }

  async #create(series: Series, signal: AbortSignal): Promise<void> {
    const { count, notice: { subject: { namespace } } } = series;
    const request = { method: "POST", resource: EVENTS, namespace, body: eventOf(series), signal } as const;
    // A conflict means that an earlier attempt got through, with a count that is no longer known.
    series.storedCount = await tolerating(this.#options.api.request(request), "conflict") ? count : 1;
  }

  async #patch(series: Series, signal: AbortSignal): Promise<void> {
    const { count, name, lastAt, notice: { subject: { namespace } } } = series;
    const body = { count, lastTimestamp: new Date(lastAt).toISOString() };
    const request = { method: "PATCH", resource: EVENTS, namespace, name, body, signal } as const;
    // Events expire, and this one is then created again.
    series.storedCount = await tolerating(this.#options.api.request(request), "not-found") ? count : 0;
  }

  #wasRefused(right: string): boolean {
    const now = this.#options.clock.monotonic();
    if (now >= this.#refusalsExpireAt) {
      this.#refusals.clear();
      this.#refusalsExpireAt = now + REFUSAL_MEMORY_MS;
    }
    return this.#refusals.has(right);
  }

  #drop(series: Series): void {
    series.pending = false;
    this.#options.metrics.dropped("event");
  }
}

function isRefusedRight(error: unknown): boolean {
  return failedWith(error, "forbidden") && !error.message.includes("being terminated");
}

function newSeries(notice: Notice, now: number): Series {
  // A name has at most 253 characters, and each part between dots ends in a letter or digit.
  const stem = notice.subject.name.slice(0, 230).replace(/[.-]+$/, "");
  const name = `${stem}.${Math.floor(now).toString(16)}${crypto.randomUUID().slice(0, 8)}`;
  return { notice, name, firstAt: now, lastAt: now, count: 0, storedCount: 0, pending: false };
}

function eventOf({ notice, name, firstAt, lastAt, count }: Series) {
  const { apiVersion, kind, namespace, name: subjectName, uid } = notice.subject;
  const message = printable(notice.message);
  return {
    apiVersion: "v1",
    kind: "Event",
    metadata: { name, namespace },
    involvedObject: { apiVersion, kind, namespace, name: subjectName, uid },
    type: notice.type,
    reason: notice.reason,
    message: message.length > MAX_MESSAGE_LENGTH ? `${message.slice(0, MAX_MESSAGE_LENGTH - 1)}…` : message,
    source: { component: notice.component },
    reportingComponent: notice.component,
    firstTimestamp: new Date(firstAt).toISOString(),
    lastTimestamp: new Date(lastAt).toISOString(),
    count,
  };
}
