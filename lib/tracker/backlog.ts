import type { Cancel, Clock } from "../base/clock.ts";
import { limitGarbage } from "../garbage.ts";
import { oncePerItem, type OnError } from "./faults.ts";

const BATCH_SIZE = 200;
/** The backlog ends a batch after this long, because reroll may run several batches before it answers a health probe. */
const BATCH_MS = 4;

/**
 * A set of items that wait for a synchronous handler. An item that is added again while it waits is handled once. Items
 * are handled in short batches, so that health probes and watch events are served in between.
 */
export class Backlog<T> {
  readonly #items = new Set<T>();
  /** The subset of `#items` to handle first. */
  readonly #prioritized = new Set<T>();
  readonly #clock: Clock;
  readonly #handle: (item: T) => void;
  readonly #drained: () => void;
  readonly #onError: OnError<T>;
  #scheduled = false;
  #stopped = false;
  #cancel: Cancel | undefined;

  /** `drained` is called each time that the backlog becomes empty, unless it has been stopped. */
  constructor(clock: Clock, handle: (item: T) => void, drained: () => void = () => {}, onError?: OnError<T>) {
    this.#clock = clock;
    this.#handle = handle;
    this.#drained = drained;
    this.#onError = oncePerItem(onError);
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
    // Wait for a microtask, so that all watch events from the same network chunk lead to one decision.
    queueMicrotask(() => this.#drain());
  }

  /** Moves the item ahead of the others. Does nothing if it is not in the backlog. */
  prioritize(item: T): void {
    if (this.#items.has(item)) this.#prioritized.add(item);
  }

  stop(): void {
    this.#stopped = true;
    this.#items.clear();
    this.#prioritized.clear();
    this.#cancel?.();
  }

  #drain(): void {
    const endsAt = this.#clock.monotonic() + BATCH_MS;
    const [prioritized, others] = [this.#prioritized.values(), this.#items.values()];
    for (let count = 0; count < BATCH_SIZE; count++) {
      const { value: item, done } = (this.#prioritized.size > 0 ? prioritized : others).next();
      if (done) break;
      this.#prioritized.delete(item);
      this.#items.delete(item);
      try {
        this.#handle(item);
      } catch (error) {
        this.#onError(item, error);
      }
      if (this.#clock.monotonic() >= endsAt) break;
    }
    limitGarbage();
    this.#scheduled = this.#items.size > 0;
    if (this.#scheduled) this.#yieldToIo();
    else if (!this.#stopped) this.#drained();
  }

  /**
   * Lets I/O run before the next batch. That takes two nested timers: Deno polls no socket while a timer is due, and
   * the first timer is already due when the work that this batch started has ended.
   */
  #yieldToIo(): void {
    this.#cancel = this.#clock.after(0, () => this.#cancel = this.#clock.after(0, () => this.#drain()));
  }
}
