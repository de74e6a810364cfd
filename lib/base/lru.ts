/** A cache of at most `capacity` values. When it is full, it drops the value that was used least recently. */
export class LruCache<T> {
  /** Least recently used first. */
  readonly #values = new Map<string, T>();

  constructor(readonly capacity: number) {}

  getOrCompute(key: string, compute: () => T): T {
    const value = this.#values.getOrInsertComputed(key, compute);
    this.#values.delete(key);
    this.#values.set(key, value);
    const [oldest] = this.#values.keys();
    if (this.#values.size > this.capacity && oldest !== undefined) this.#values.delete(oldest);
    return value;
  }
}
