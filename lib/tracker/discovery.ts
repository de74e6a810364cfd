/** When to list a namespace's workloads to find new ones, if reroll may not watch them. */

import type { Cancel, Clock } from "../base/clock.ts";

/** A release creates its sources first, and its workloads a moment later, or after hooks have run. */
const SOON_AFTER_CREATION_MS = 3000;
const LONG_AFTER_CREATION_MS = 25_000;
/** The followers that reroll knows are read one by one and rolled. A list at that moment would only slow them down. */
const AFTER_KNOWN_FOLLOWERS_MS = 100;

export class Discovery {
  readonly #clock: Clock;
  readonly #list: (namespace: string) => void;
  /** By the namespace and the delay. */
  readonly #timers = new Map<string, Cancel>();
  /** The keys of the timers that were asked for again while they were set. */
  readonly #repeats = new Set<string>();

  constructor(clock: Clock, list: (namespace: string) => void) {
    this.#clock = clock;
    this.#list = list;
  }

  /** A source has changed in a way that would roll a follower which reroll has not seen yet. */
  sourceChanged(namespace: string, hasKnownFollowers: boolean): void {
    if (hasKnownFollowers) this.#listAfter(namespace, AFTER_KNOWN_FOLLOWERS_MS, false);
    else this.#list(namespace);
  }

  /** A new workload must get its record soon. Until it has one, a change while reroll is down is missed. */
  sourceCreated(namespace: string): void {
    this.#listAfter(namespace, SOON_AFTER_CREATION_MS, false);
    this.#listAfter(namespace, LONG_AFTER_CREATION_MS, true);
  }

  stop(): void {
    for (const cancel of this.#timers.values()) cancel();
  }

  /** With `repeats`, a call while the timer is set causes one more list, so that one comes at least `delayMs` later. */
  #listAfter(namespace: string, delayMs: number, repeats: boolean): void {
    const key = `${namespace} ${delayMs}`;
    if (this.#timers.has(key)) return void (repeats && this.#repeats.add(key));
    const cancel = this.#clock.after(delayMs, () => {
      this.#timers.delete(key);
      if (this.#repeats.delete(key)) this.#listAfter(namespace, delayMs, repeats);
      this.#list(namespace);
    });
    this.#timers.set(key, cancel);
  }
}
