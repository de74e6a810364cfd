/**
 * A bounded queue of items to send. Namespaces are served round-robin, so a namespace with many items does not hold up
 * the others or push their items out.
 */

import type { Cancel, Clock } from "../base/clock.ts";

export interface OutboxOptions<Item> {
  readonly capacity: number;
  readonly concurrency: number;
  /** If set, the outbox uses one worker, and starts the others this long after it queues an item behind that one. */
  readonly concurrentAfterMs?: number;
  readonly clock: Clock;
  /** Must never reject, and must return soon after the signal aborts. */
  readonly send: (item: Item, signal: AbortSignal) => Promise<void>;
  /** Called instead of `send` for an item that is dropped, because the outbox is full or a flush timed out. */
  readonly onDrop: (item: Item) => void;
}

export class Outbox<Item> {
  readonly #options: OutboxOptions<Item>;
  /** One queue for each namespace that has items. The first in the map is served next. */
  readonly #queues = new Map<string, Item[]>();
  readonly #workers = new Set<Promise<void>>();
  #abortSends = new AbortController();
  #size = 0;
  /** Cancels the timer of `concurrentAfterMs`. Undefined while that timer is not running. */
  #cancelTimer: Cancel | undefined;

  constructor(options: OutboxOptions<Item>) {
    this.#options = options;
  }

  /** If the outbox is full, this drops the oldest item of the namespace that has the most items. */
  add(namespace: string, item: Item): void {
    const queue = this.#queues.get(namespace);
    if (queue) queue.push(item);
    else this.#queues.set(namespace, [item]);
    if (++this.#size > this.#options.capacity) this.#options.onDrop(this.#shift(this.#busiestNamespace()));
    const { clock, concurrentAfterMs } = this.#options;
    if (!concurrentAfterMs || this.#workers.size === 0) this.#startWorker();
    else this.#cancelTimer ??= clock.after(concurrentAfterMs, () => this.#startAllWorkers());
  }

  /** Resolves once every item is sent. After `timeoutMs`, it drops the queued items and aborts those being sent. */
  async flush(timeoutMs: number): Promise<void> {
    const cancel = this.#options.clock.after(timeoutMs, () => {
      while (this.#size > 0) this.#options.onDrop(this.#takeNext());
      this.#abortSends.abort();
      this.#abortSends = new AbortController();
    });
    this.#startAllWorkers();
    while (this.#workers.size > 0) await Promise.all(this.#workers);
    cancel();
  }

  #stopTimer(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
  }

  #startAllWorkers(): void {
    this.#stopTimer();
    for (let count = 0; count < this.#options.concurrency; count++) this.#startWorker();
  }

  #startWorker(): void {
    if (this.#size === 0 || this.#workers.size >= this.#options.concurrency) return;
    const worker = this.#work().finally(() => {
      this.#workers.delete(worker);
      this.#stopTimer();
      this.#startWorker();
    });
    this.#workers.add(worker);
  }

  async #work(): Promise<void> {
    // Yield first, so that `send` never runs on the stack of the code that called `add`.
    await undefined;
    while (this.#size > 0) await this.#options.send(this.#takeNext(), this.#abortSends.signal);
  }

  #takeNext(): Item {
    const [namespace, queue] = this.#queues.entries().next().value!;
    this.#queues.delete(namespace);
    this.#queues.set(namespace, queue);
    return this.#shift(namespace);
  }

  #shift(namespace: string): Item {
    const queue = this.#queues.get(namespace)!;
    if (queue.length === 1) this.#queues.delete(namespace);
    this.#size--;
    return queue.shift()!;
  }

  #busiestNamespace(): string {
    return this.#queues.entries().reduce((longest, next) => next[1].length > longest[1].length ? next : longest)[0];
  }
}
