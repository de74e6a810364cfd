/** A bounded queue of things to send, in which namespaces take turns, so that a noisy one delays and loses only its own. */

import type { Clock } from "../base/clock.ts";

export interface OutboxOptions<Item> {
  readonly capacity: number;
  readonly concurrency: number;
  readonly clock: Clock;
  /** Never rejects, and returns soon after the signal aborts. */
  readonly send: (item: Item, signal: AbortSignal) => Promise<void>;
  /** For an item that `send` will never get. */
  readonly onDrop: (item: Item) => void;
}

export class Outbox<Item> {
  readonly #options: OutboxOptions<Item>;
  /** In the order of their turns. None is empty. */
  readonly #lanes = new Map<string, Item[]>();
  readonly #workers = new Set<Promise<void>>();
  #abandon = new AbortController();
  #size = 0;

  constructor(options: OutboxOptions<Item>) {
    this.#options = options;
  }

  /** When it is full, the namespace with the most waiting loses its oldest. */
  add(namespace: string, item: Item): void {
    const lane = this.#lanes.get(namespace);
    if (lane) lane.push(item);
    else this.#lanes.set(namespace, [item]);
    if (++this.#size > this.#options.capacity) this.#options.onDrop(this.#shift(this.#longestLane()));
    this.#startWorker();
  }

  /** Resolves once everything is sent. What is left when the patience runs out is dropped. */
  async flush(patienceMs: number): Promise<void> {
    const cancel = this.#options.clock.after(patienceMs, () => {
      while (this.#size > 0) this.#options.onDrop(this.#takeTurn());
      this.#abandon.abort();
      this.#abandon = new AbortController();
    });
    while (this.#workers.size > 0) await Promise.all(this.#workers);
    cancel();
  }

  #startWorker(): void {
    if (this.#size === 0 || this.#workers.size >= this.#options.concurrency) return;
    const worker = this.#work().finally(() => {
      this.#workers.delete(worker);
      this.#startWorker();
    });
    this.#workers.add(worker);
  }

  async #work(): Promise<void> {
    // Whoever added the item finishes first.
    await undefined;
    while (this.#size > 0) await this.#options.send(this.#takeTurn(), this.#abandon.signal);
  }

  #takeTurn(): Item {
    const [namespace, lane] = this.#lanes.entries().next().value!;
    this.#lanes.delete(namespace);
    this.#lanes.set(namespace, lane);
    return this.#shift(namespace);
  }

  #shift(namespace: string): Item {
    const lane = this.#lanes.get(namespace)!;
    if (lane.length === 1) this.#lanes.delete(namespace);
    this.#size--;
    return lane.shift()!;
  }

  #longestLane(): string {
    return this.#lanes.entries().reduce((longest, next) => next[1].length > longest[1].length ? next : longest)[0];
  }
}
