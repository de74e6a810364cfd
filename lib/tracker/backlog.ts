import type { Cancel, Clock } from "../base/clock.ts";
import { type Failed, oncePerItem } from "./faults.ts";

const BATCH_SIZE = 200;
const BATCH_MS = 10;

/** Work on each item once, soon, and in batches small enough for probes and events to get in between. */
export class Backlog<T> {
  readonly #items = new Set<T>();
  /** Those of the items that go first. */
  readonly #hurried = new Set<T>();
  readonly #clock: Clock;
  readonly #handle: (item: T) => void;
  readonly #drained: () => void;
  readonly #failed: Failed<T>;
  #scheduled = false;
  #stopped = false;
  #cancel: Cancel | undefined;

  constructor(clock: Clock, handle: (item: T) => void, drained: () => void = () => {}, failed?: Failed<T>) {
    this.#clock = clock;
    this.#handle = handle;
    this.#drained = drained;
    this.#failed = oncePerItem(failed);
  }

  get size(): number {
    return this.#items.size;
  }

  has(item: T): boolean {
    return this.#items.has(item);
  }

  add(item: T): void {
    if (this.#stopped) return;
    this.#items.add(item);
    if (this.#scheduled) return;
    this.#scheduled = true;
    // Not at once: whatever else arrived in the same chunk belongs to the same decision.
    queueMicrotask(() => this.#drain());
  }

  /** Moves an item that is waiting ahead of the others. */
  hurry(item: T): void {
    if (this.#items.has(item)) this.#hurried.add(item);
  }

  stop(): void {
    this.#stopped = true;
    this.#items.clear();
    this.#hurried.clear();
    this.#cancel?.();
  }

  #drain(): void {
    const endsAt = this.#clock.monotonic() + BATCH_MS;
    for (const item of Iterator.from([this.#hurried, this.#items]).flatMap((items) => items).take(BATCH_SIZE)) {
      this.#hurried.delete(item);
      this.#items.delete(item);
      try {
        this.#handle(item);
      } catch (error) {
        this.#failed(item, error);
      }
      if (this.#clock.monotonic() >= endsAt) break;
    }
    this.#scheduled = this.#items.size > 0;
    if (this.#scheduled) this.#pause();
    else if (!this.#stopped) this.#drained();
  }

  /** The first timer is due by the end of the work that the batch set off, and Deno reads no socket while one is due. */
  #pause(): void {
    this.#cancel = this.#clock.after(0, () => this.#cancel = this.#clock.after(0, () => this.#drain()));
  }
}
