/** Queues messages for one receiver and sends them with retries, in the background, so that no roll waits for them. */

import { type Clock, exponentialBackoffMs, sleep } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import type { Fields, Log } from "../report/log.ts";
import type { Metrics } from "../report/metrics.ts";
import { Outbox } from "../report/outbox.ts";
import type { Payload } from "./message.ts";
import type { Route } from "./network.ts";
import { post } from "./post.ts";

export interface Message {
  /** Names the object concerned in log lines. The namespace also selects the queue in the outbox. */
  readonly logFields: Fields & { readonly namespace: string };
  readonly payload: Payload;
  readonly userAgent: string;
  /** Called for each attempt, so that a corrected proxy or CA also applies to messages that are already queued. */
  readonly route: () => Route;
  /** Retry after any HTTP status other than 2xx. If false, only 408, 429 and 5xx are retried. */
  readonly retryAnyStatus: boolean;
}

export interface SenderOptions {
  readonly kind: "alert" | "webhook";
  readonly timeoutMs: number;
  readonly maxAttempts: number;
  readonly concurrency: number;
  readonly clock: Clock;
  readonly log: Log;
  readonly metrics: Metrics;
}

interface QueuedMessage extends Message {
  attempts: number;
}

interface SendFailure {
  readonly error: string;
  readonly retry: boolean;
}

const CAPACITY = 1000;
const FIRST_BACKOFF_MS = 1000;
const LONGEST_BACKOFF_MS = 60_000;
const LONGEST_RETRY_AFTER_MS = 10 * 60_000;
const FLUSH_TIMEOUT_MS = 2000;

export class Sender {
  readonly #options: SenderOptions;
  readonly #outbox: Outbox<QueuedMessage>;
  #failuresInARow = 0;
  /** The monotonic time before which nothing is sent, as the receiver's Retry-After header asked. */
  #retryNotBefore = 0;

  constructor(options: SenderOptions) {
    this.#options = options;
    this.#outbox = new Outbox({
      capacity: CAPACITY,
      concurrency: options.concurrency,
      clock: options.clock,
      send: (message, signal) => this.#sendWithRetries(message, signal),
      onDrop: (message) => this.#drop(message, "the queue is full, or reroll is stopping"),
    });
  }

  send(message: Message): void {
    this.#outbox.add(message.logFields.namespace, { ...message, attempts: 0 });
  }

  flush(): Promise<void> {
    return this.#outbox.flush(FLUSH_TIMEOUT_MS);
  }

  async #sendWithRetries(message: QueuedMessage, signal: AbortSignal): Promise<void> {
    const { kind, maxAttempts, clock, log, metrics } = this.#options;
    if (this.#retryNotBefore > clock.monotonic()) await sleep(clock, this.#retryNotBefore - clock.monotonic(), signal);
    if (signal.aborted) return this.#drop(message, "reroll is stopping");

    const failure = await this.#attempt(message, signal);
    metrics.attempted(kind, failure ? "error" : "success");
    if (!failure) {
      this.#failuresInARow = 0;
      return log.debug("Delivered", { what: kind, ...message.logFields });
    }
    if (!failure.retry || ++message.attempts >= maxAttempts || signal.aborted) {
      return this.#drop(message, failure.error);
    }

    // Back off in case the receiver is down. Then requeue the message at the back, so that a message that the receiver
    // always rejects does not block the others.
    log.warning("Could not send a notification; trying again", {
      what: kind,
      ...message.logFields,
      error: failure.error,
    });
    await sleep(clock, exponentialBackoffMs(FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS, ++this.#failuresInARow), signal);
    if (signal.aborted) this.#drop(message, failure.error);
    else this.#outbox.add(message.logFields.namespace, message);
  }

  async #attempt(message: QueuedMessage, signal: AbortSignal): Promise<SendFailure | undefined> {
    const { clock, timeoutMs } = this.#options;
    let route: Route;
    try {
      route = message.route();
    } catch (error) {
      return { error: messageOf(error), retry: false };
    }

    const deadline = new AbortController();
    const giveUp = () => deadline.abort();
    const cancel = clock.after(timeoutMs, giveUp);
    signal.addEventListener("abort", giveUp);
    try {
      const { status, retryAfter } = await post(route, message.payload, message.userAgent, deadline.signal);
      if (status >= 200 && status < 300) return undefined;
      this.#retryNotBefore = Math.max(this.#retryNotBefore, clock.monotonic() + retryAfterMs(retryAfter, clock.now()));
      const transient = status === 408 || status === 429 || status >= 500;
      const remark = status >= 300 && status < 400 ? "; redirects are not followed" : "";
      return { error: `HTTP ${status}${remark}`, retry: transient || message.retryAnyStatus };
    } catch (error) {
      return { error: messageOf(error), retry: true };
    } finally {
      cancel();
      signal.removeEventListener("abort", giveUp);
    }
  }

  #drop({ logFields }: QueuedMessage, error: string): void {
    const { kind, log, metrics } = this.#options;
    metrics.dropped(kind);
    log.error("Gave up sending a notification", { what: kind, ...logFields, error });
  }
}

/** How long a Retry-After header, which holds seconds or an HTTP date, asks reroll to wait. Zero if it is invalid. */
function retryAfterMs(header: string | undefined, now: number): number {
  if (!header) return 0;
  const delayMs = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now;
  return delayMs > 0 ? Math.min(delayMs, LONGEST_RETRY_AFTER_MS) : 0;
}
