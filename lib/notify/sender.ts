/** Gets messages to one receiver, off the path of any roll. */

import { type Clock, doubling, sleep } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import type { Fields, Log } from "../report/log.ts";
import type { Metrics } from "../report/metrics.ts";
import { Outbox } from "../report/outbox.ts";
import type { Payload } from "./message.ts";
import type { Route } from "./network.ts";
import { post } from "./post.ts";

export interface Message {
  readonly about: Fields & { readonly namespace: string };
  readonly payload: Payload;
  readonly userAgent: string;
  /** Asked at each attempt, so that a corrected proxy or CA rescues what is waiting. */
  readonly route: () => Route;
  /** Whether to try again after a status that says the request itself is wrong. */
  readonly retryRefusals: boolean;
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
const FLUSH_PATIENCE_MS = 2000;

export class Sender {
  readonly #options: SenderOptions;
  readonly #outbox: Outbox<QueuedMessage>;
  #failuresInARow = 0;
  /** The monotonic time until which the receiver asked to be left alone. */
  #quietUntil = 0;

  constructor(options: SenderOptions) {
    this.#options = options;
    this.#outbox = new Outbox({
      capacity: CAPACITY,
      concurrency: options.concurrency,
      clock: options.clock,
      send: (parcel, signal) => this.#deliver(parcel, signal),
      onDrop: (parcel) => this.#drop(parcel, "the queue is full, or reroll is stopping"),
    });
  }

  send(message: Message): void {
    this.#outbox.add(message.about.namespace, { ...message, attempts: 0 });
  }

  flush(): Promise<void> {
    return this.#outbox.flush(FLUSH_PATIENCE_MS);
  }

  async #deliver(parcel: QueuedMessage, signal: AbortSignal): Promise<void> {
    const { kind, maxAttempts, clock, log, metrics } = this.#options;
    if (this.#quietUntil > clock.monotonic()) await sleep(clock, this.#quietUntil - clock.monotonic(), signal);
    if (signal.aborted) return this.#drop(parcel, "reroll is stopping");

    const setback = await this.#attempt(parcel, signal);
    metrics.attempted(kind, setback ? "error" : "success");
    if (!setback) {
      this.#failuresInARow = 0;
      return log.debug("Delivered", { what: kind, ...parcel.about });
    }
    if (!setback.retry || ++parcel.attempts >= maxAttempts || signal.aborted) return this.#drop(parcel, setback.error);

    // The pause spares a receiver that is down. Going to the back lets others pass a message that it chokes on.
    log.warning("Delivery failed; trying again", { what: kind, ...parcel.about, error: setback.error });
    await sleep(clock, doubling(FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS, ++this.#failuresInARow), signal);
    if (signal.aborted) this.#drop(parcel, setback.error);
    else this.#outbox.add(parcel.about.namespace, parcel);
  }

  async #attempt(parcel: QueuedMessage, signal: AbortSignal): Promise<SendFailure | undefined> {
    const { clock, timeoutMs } = this.#options;
    let route: Route;
    try {
      route = parcel.route();
    } catch (error) {
      return { error: messageOf(error), retry: false };
    }

    const deadline = new AbortController();
    const giveUp = () => deadline.abort();
    const cancel = clock.after(timeoutMs, giveUp);
    signal.addEventListener("abort", giveUp);
    try {
      const { status, retryAfter } = await post(route, parcel.payload, parcel.userAgent, deadline.signal);
      if (status >= 200 && status < 300) return undefined;
      this.#quietUntil = Math.max(this.#quietUntil, clock.monotonic() + retryAfterMs(retryAfter, clock.now()));
      const passing = status === 408 || status === 429 || status >= 500;
      const remark = status >= 300 && status < 400 ? "; redirects are not followed" : "";
      return { error: `HTTP ${status}${remark}`, retry: passing || parcel.retryRefusals };
    } catch (error) {
      return { error: messageOf(error), retry: true };
    } finally {
      cancel();
      signal.removeEventListener("abort", giveUp);
    }
  }

  #drop({ about }: QueuedMessage, error: string): void {
    const { kind, log, metrics } = this.#options;
    metrics.dropped(kind);
    log.error("Delivery given up", { what: kind, ...about, error });
  }
}

/** The header holds seconds or a date. */
function retryAfterMs(header: string | undefined, now: number): number {
  if (!header) return 0;
  const delayMs = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - now;
  return delayMs > 0 ? Math.min(delayMs, LONGEST_RETRY_AFTER_MS) : 0;
}
