/** Workloads that wait for a request of their own: each at most once, never two at a time, fairly across namespaces. */

import type { Cancel, Clock } from "../base/clock.ts";
import { type Failed, oncePerItem } from "../tracker/faults.ts";

export type Lane = "rolls" | "saves";

/** Eight writes at a time are as fast as any more. The rest is room for others while one namespace's admission hangs. */
const ROLLS_PER_NAMESPACE = 8;
const ROLLS_IN_ALL = 32;
const SAVES_IN_ALL = 2;
/** Work that threw would throw again, and must not do so in a tight loop. */
const REST_AFTER_FAULT_MS = 30_000;

class Line<T> {
  /** A namespace goes to the back each time that it is served. Each item has the time at which it joined. */
  readonly waiting = new Map<string, Map<T, number>>();
  readonly #running = new Map<string, number>();
  running = 0;

  remove(item: T, namespace: string): void {
    const items = this.waiting.get(namespace);
    if (items?.delete(item) && items.size === 0) this.waiting.delete(namespace);
  }

  take(
    hasRoom: (namespace: string, running: number) => boolean,
  ): [item: T, namespace: string, since: number] | undefined {
    for (const [namespace, items] of this.waiting) {
      const [first] = items;
      if (!first || !hasRoom(namespace, this.#running.get(namespace) ?? 0)) continue;
      items.delete(first[0]);
      this.waiting.delete(namespace);
      if (items.size > 0) this.waiting.set(namespace, items);
      return [first[0], namespace, first[1]];
    }
  }

  count(namespace: string, step: 1 | -1): void {
    const running = (this.#running.get(namespace) ?? 0) + step;
    if (running > 0) this.#running.set(namespace, running);
    else this.#running.delete(namespace);
    this.running += step;
  }
}

export class Queue<T> {
  readonly #lines = { rolls: new Line<T>(), saves: new Line<T>() };
  readonly #running = new Map<T, Promise<void>>();
  readonly #clock: Clock;
  readonly #work: (item: T, lane: Lane, queuedMs: number) => Promise<void>;
  readonly #done: (item: T) => void;
  readonly #failed: Failed<T>;
  readonly #resting = new Set<Cancel>();

  /** An item cannot join while it is being worked on: `done` is the time to look at it again. */
  constructor(
    clock: Clock,
    work: (item: T, lane: Lane, queuedMs: number) => Promise<void>,
    done: (item: T) => void,
    failed?: Failed<T>,
  ) {
    this.#clock = clock;
    this.#work = work;
    this.#failed = oncePerItem(failed);
    this.#done = (item) => {
      try {
        done(item);
      } catch (error) {
        this.#failed(item, error);
      }
    };
  }

  get depth(): number {
    return Object.values(this.#lines).flatMap((line) => [...line.waiting.values()]).reduce(
      (sum, items) => sum + items.size,
      0,
    );
  }

  isRunning(item: T): boolean {
    return this.#running.has(item);
  }

  /** Puts the item in this lane and in no other, or without a lane in none. Says whether it is new there. */
  place(item: T, namespace: string, lane: Lane | undefined): boolean {
    if (this.isRunning(item) || (lane && this.#lines[lane].waiting.get(namespace)?.has(item))) return false;
    for (const line of Object.values(this.#lines)) line.remove(item, namespace);
    if (lane) {
      this.#lines[lane].waiting.getOrInsertComputed(namespace, () => new Map()).set(item, this.#clock.monotonic());
    }
    this.#serve();
    return lane !== undefined;
  }

  /** Drops all that waits, and resolves once all that runs has ended. */
  async clear(): Promise<void> {
    for (const line of Object.values(this.#lines)) line.waiting.clear();
    await Promise.all(this.#running.values());
    for (const cancel of this.#resting) cancel();
    this.#resting.clear();
  }

  #serve(): void {
    const { rolls, saves } = this.#lines;
    while (
      rolls.running < ROLLS_IN_ALL && this.#start("rolls", (_namespace, running) => running < ROLLS_PER_NAMESPACE)
    );
    // Saves yield to rolls, but never wholly: one namespace's endless rolls must not keep the others unrecorded.
    const room = rolls.running > 0 ? 1 : SAVES_IN_ALL;
    const mayGo = (namespace: string, running: number) =>
      !rolls.waiting.has(namespace) && (running === 0 || saves.waiting.size === 1);
    while (saves.running < room && this.#start("saves", mayGo));
  }

  #start(lane: Lane, hasRoom: (namespace: string, running: number) => boolean): boolean {
    const line = this.#lines[lane];
    const next = line.take(hasRoom);
    if (!next) return false;
    const [item, namespace, since] = next;
    line.count(namespace, 1);
    const end = (next: (item: T) => void) => {
      line.count(namespace, -1);
      this.#running.delete(item);
      next(item);
      this.#serve();
    };
    const finished = Promise.try(this.#work, item, lane, this.#clock.monotonic() - since).then(
      () => end(this.#done),
      (error) => end(() => this.#rest(item, error)),
    );
    this.#running.set(item, finished);
    return true;
  }

  #rest(item: T, error: unknown): void {
    this.#failed(item, error);
    const cancel = this.#clock.after(REST_AFTER_FAULT_MS, () => {
      this.#resting.delete(cancel);
      this.#done(item);
    });
    this.#resting.add(cancel);
  }
}
