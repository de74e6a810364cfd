/** Ends one request: when it takes too long, or when its caller gives up. */

import type { Cancel, Clock } from "../base/clock.ts";

export class Deadline {
  readonly timeoutMs: number;
  readonly #controller = new AbortController();
  readonly #clock: Clock;
  readonly #caller: AbortSignal | undefined;
  #dueAt: number;
  #cancelTimer: Cancel;
  #expired = false;

  constructor(clock: Clock, timeoutMs: number, caller: AbortSignal | undefined) {
    this.timeoutMs = timeoutMs;
    this.#clock = clock;
    this.#caller = caller;
    this.#dueAt = clock.monotonic() + timeoutMs;
    this.#cancelTimer = clock.after(timeoutMs, this.#check);
    if (caller?.aborted) this.abort();
    else caller?.addEventListener("abort", this.abort);
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get expired(): boolean {
    return this.#expired;
  }

  get leftMs(): number {
    return this.#dueAt - this.#clock.monotonic();
  }

  readonly abort = (): void => this.#controller.abort();

  /** Starts the time afresh. It sets no timer, so it is cheap enough for every chunk of a stream. */
  extend(): void {
    this.#dueAt = this.#clock.monotonic() + this.timeoutMs;
  }

  /**
   * For work that takes no signal, and that others may be waiting for too. Also for reading a reply's body:
   * `fetch` holds its link to the signal weakly, so after a garbage collection an abort no longer reaches the body.
   */
  race<T>(work: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      const { signal } = this;
      const giveUp = () => reject(signal.reason);
      if (signal.aborted) giveUp();
      signal.addEventListener("abort", giveUp);
      work.then(resolve, reject).finally(() => signal.removeEventListener("abort", giveUp));
    });
  }

  release(): void {
    this.#cancelTimer();
    this.#caller?.removeEventListener("abort", this.abort);
  }

  readonly #check = (): void => {
    if (this.leftMs > 0) {
      this.#cancelTimer = this.#clock.after(this.leftMs, this.#check);
    } else if (!this.signal.aborted) {
      this.#expired = true;
      this.abort();
    }
  };
}
