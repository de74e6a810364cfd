/** Runs at most `limit` tasks at a time. The others wait, and start in the order in which they came. */
export class Limiter {
  readonly #waiting = new Set<() => void>();
  #running = 0;

  constructor(readonly limit: number) {}

  async run<T>(task: () => Promise<T>): Promise<T> {
    if (this.#running < this.limit) this.#running++;
    else await new Promise<void>((start) => this.#waiting.add(start));
    try {
      return await task();
    } finally {
      const [next] = this.#waiting;
      if (next && this.#waiting.delete(next)) next();
      else this.#running--;
    }
  }
}
