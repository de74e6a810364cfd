import type { Cancel, Clock } from "../base/clock.ts";

/** The time limit of one request. Its `signal` aborts when the time is up, or when the caller's signal aborts. */
export class Deadline {
  readonly timeoutMs: number;
  readonly #controller = new AbortController();
  readonly #clock: Clock;
  readonly #callerSignal: AbortSignal | undefined;
  #dueAt: number;
  #cancelTimer: Cancel;
  #expired = false;

  constructor(clock: Clock, timeoutMs: number, caller: AbortSignal | undefined) {
    this.timeoutMs = timeoutMs;
    this.#clock = clock;
    this.#callerSignal = caller;
    this.#dueAt = clock.monotonic() + timeoutMs;
    this.#cancelTimer = clock.after(timeoutMs, this.#onTimer);
    if (caller?.aborted) this.abort();
    else caller?.addEventListener("abort", this.abort);
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  /** True if the time ran out, and false if the request was aborted for another reason or not at all. */
  get expired(): boolean {
    return this.#expired;
  }

  get leftMs(): number {
    return this.#dueAt - this.#clock.monotonic();
  }

  readonly abort = (): void => this.#controller.abort();

  /** Ends the request as if its time had run out. */
  expire(): void {
    if (this.signal.aborted) return;
    this.#expired = true;
    this.abort();
  }

  /** Restarts the timeout from now. This sets no timer, so it is cheap enough to call for every chunk of a stream. */
  extend(): void {
    this.#dueAt = this.#clock.monotonic() + this.timeoutMs;
  }

  /**
   * Awaits `work`, but rejects as soon as `signal` aborts. The work itself goes on, since other requests may share it.
   *
   * Reads of a reply's body need this too. `fetch` references the signal only weakly, so after a garbage collection an
   * abort no longer interrupts the body.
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

  /** Removes the timer and the listener. The owner must call this when the request has ended. */
  release(): void {
    this.#cancelTimer();
    this.#callerSignal?.removeEventListener("abort", this.abort);
  }

  readonly #onTimer = (): void => {
    if (this.leftMs > 0) {
      this.#cancelTimer = this.#clock.after(this.leftMs, this.#onTimer);
    } else this.expire();
  };
}
