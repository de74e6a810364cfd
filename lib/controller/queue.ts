/**
 * The work queue. As in client-go's, a workload is queued at most once and is never processed twice at the same time.
 * Namespaces take turns, so a busy one cannot starve the others.
 */

import type { Cancel, Clock } from "../base/clock.ts";
import { oncePerItem, type OnError } from "../tracker/faults.ts";

/**
 * Each lane of the queue has its own limits. `saves` is for writing a record alone, and has the lowest priority. `pods`
 * is for requests to pods, whose apps may take long to answer. `rolls` is for every other action.
 */
export type Lane = "rolls" | "pods" | "saves";

/**
 * More than eight concurrent writes are no faster than eight. The overall limit is higher so that other namespaces can
 * go on while the admission webhook of one hangs.
 */
const MAX_ROLLS_PER_NAMESPACE = 8;
const MAX_ROLLS = 32;
const MAX_POD_STEPS_PER_NAMESPACE = 32;
const MAX_POD_STEPS = 256;
const MAX_SAVES = 2;
/** An item whose work threw an exception would probably throw again. This delay prevents a tight loop. */
const RETRY_AFTER_EXCEPTION_MS = 30_000;

/** The waiting items of one lane, and how many of its items are running. */
class LaneQueue<T> {
  /**
   * For each namespace, its items and the time at which each was queued. The order of the namespaces is the order of
   * their turns: `take` moves a namespace to the end.
   */
  readonly waiting = new Map<string, Map<T, number>>();
  readonly #runningByNamespace = new Map<string, number>();
  running = 0;

  remove(item: T, namespace: string): void {
    const items = this.waiting.get(namespace);
    if (items?.delete(item) && items.size === 0) this.waiting.delete(namespace);
  }

  /** Removes and returns the oldest item of the first namespace for which `hasRoom` is true. */
  take(
    hasRoom: (namespace: string, running: number) => boolean,
  ): [item: T, namespace: string, queuedAt: number] | undefined {
    for (const [namespace, items] of this.waiting) {
      const [first] = items;
      if (!first || !hasRoom(namespace, this.#runningByNamespace.get(namespace) ?? 0)) continue;
      const [item, queuedAt] = first;
      items.delete(item);
      this.waiting.delete(namespace);
      if (items.size > 0) this.waiting.set(namespace, items);
      return [item, namespace, queuedAt];
    }
  }

  countRunning(namespace: string, delta: 1 | -1): void {
    const running = (this.#runningByNamespace.get(namespace) ?? 0) + delta;
    if (running > 0) this.#runningByNamespace.set(namespace, running);
    else this.#runningByNamespace.delete(namespace);
    this.running += delta;
  }
}

export class Queue<T> {
  readonly #lanes = { rolls: new LaneQueue<T>(), pods: new LaneQueue<T>(), saves: new LaneQueue<T>() };
  readonly #allLanes = Object.values(this.#lanes);
  readonly #running = new Map<T, Promise<void>>();
  readonly #clock: Clock;
  readonly #work: (item: T, lane: Lane, queuedMs: number) => Promise<void>;
  readonly #done: (item: T) => void;
  readonly #onError: OnError<T>;
  /** Cancels the timers of the items whose work threw. */
  readonly #retryTimers = new Set<Cancel>();

  /**
   * `place` ignores an item while `work` is running for it. `done` is called afterwards, so that the caller can place
   * the item again.
   */
  constructor(
    clock: Clock,
    work: (item: T, lane: Lane, queuedMs: number) => Promise<void>,
    done: (item: T) => void,
    onError?: OnError<T>,
  ) {
    this.#clock = clock;
    this.#work = work;
    this.#onError = oncePerItem(onError);
    this.#done = (item) => {
      try {
        done(item);
      } catch (error) {
        this.#onError(item, error);
      }
    };
  }

  get depth(): number {
    return this.#allLanes.flatMap((queue) => [...queue.waiting.values()]).reduce(
      (sum, items) => sum + items.size,
      0,
    );
  }

  isRunning(item: T): boolean {
    return this.#running.has(item);
  }

  /**
   * Puts the item in `lane` and removes it from any other. Without a lane, removes it from all. Returns true if
   * the item was newly added to `lane`.
   */
  place(item: T, namespace: string, lane: Lane | undefined): boolean {
    if (this.isRunning(item) || (lane && this.#lanes[lane].waiting.get(namespace)?.has(item))) return false;
    for (const queue of this.#allLanes) queue.remove(item, namespace);
    if (lane) {
      this.#lanes[lane].waiting.getOrInsertComputed(namespace, () => new Map()).set(item, this.#clock.monotonic());
    }
    this.#startWaiting();
    return lane !== undefined;
  }

  /** Removes every waiting item, and resolves once the running ones have finished. */
  async clear(): Promise<void> {
    for (const queue of this.#allLanes) queue.waiting.clear();
    await Promise.all(this.#running.values());
    for (const cancel of this.#retryTimers) cancel();
    this.#retryTimers.clear();
  }

  /** Resolves once nothing waits or runs any more. */
  async drain(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running.values());
    await this.clear();
  }

  #startWaiting(): void {
    const { rolls, pods, saves } = this.#lanes;
    while (
      pods.running < MAX_POD_STEPS && this.#startNext("pods", (_, running) => running < MAX_POD_STEPS_PER_NAMESPACE)
    );
    while (
      rolls.running < MAX_ROLLS && this.#startNext("rolls", (_namespace, running) => running < MAX_ROLLS_PER_NAMESPACE)
    );
    // Rolls have priority: a save does not start while its namespace has rolls waiting. But one save may run beside any
    // number of rolls, so that endless rolls in one namespace cannot keep the others from saving their records.
    const maxSaves = rolls.running > 0 ? 1 : MAX_SAVES;
    // A namespace runs a second save only if no other namespace has one waiting.
    const maySave = (namespace: string, running: number) =>
      !rolls.waiting.has(namespace) && (running === 0 || saves.waiting.size === 1);
    while (saves.running < maxSaves && this.#startNext("saves", maySave));
  }

  #startNext(lane: Lane, hasRoom: (namespace: string, running: number) => boolean): boolean {
    const queue = this.#lanes[lane];
    const next = queue.take(hasRoom);
    if (!next) return false;
    const [item, namespace, queuedAt] = next;
    queue.countRunning(namespace, 1);
    const finish = (afterwards: (item: T) => void) => {
      queue.countRunning(namespace, -1);
      this.#running.delete(item);
      afterwards(item);
      this.#startWaiting();
    };
    const finished = Promise.try(this.#work, item, lane, this.#clock.monotonic() - queuedAt).then(
      () => finish(this.#done),
      (error) => finish(() => this.#retryLater(item, error)),
    );
    this.#running.set(item, finished);
    return true;
  }

  #retryLater(item: T, error: unknown): void {
    this.#onError(item, error);
    const cancel = this.#clock.after(RETRY_AFTER_EXCEPTION_MS, () => {
      this.#retryTimers.delete(cancel);
      this.#done(item);
    });
    this.#retryTimers.add(cancel);
  }
}
