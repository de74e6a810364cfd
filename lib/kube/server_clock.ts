/**
 * Estimates the API server's clock from the `Date` header of its replies. A pod's `creationTimestamp` comes from that
 * clock, so comparing it with reroll's own would go wrong on a node whose clock is off.
 */
export class ServerClock {
  /** The most that the server's clock can be ahead of the monotonic clock. */
  #offsetMs: number | undefined;

  /** `sentAt` and `receivedAt` are monotonic times. The server wrote `date`, in whole seconds, between the two. */
  observe(date: string | null, sentAt: number, receivedAt: number): void {
    const second = Date.parse(date ?? "");
    if (Number.isNaN(second)) return;
    const [least, most] = [second - receivedAt, second + 1000 - sentAt];
    // An offset below `least` is impossible now: one of the clocks has drifted or been set.
    this.#offsetMs = this.#offsetMs === undefined || this.#offsetMs < least ? most : Math.min(this.#offsetMs, most);
  }

  /** The latest that it can be by the server's clock at this monotonic time. */
  latestAt(monotonic: number): number | undefined {
    return this.#offsetMs === undefined ? undefined : monotonic + this.#offsetMs;
  }
}
