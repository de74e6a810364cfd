/** A map by namespace and name that holds nothing for a namespace once that is empty. */
export class Namespaced<T> {
  readonly #byNamespace = new Map<string, Map<string, T>>();
  #size = 0;

  get size(): number {
    return this.#size;
  }

  get(namespace: string, name: string): T | undefined {
    return this.#byNamespace.get(namespace)?.get(name);
  }

  set(namespace: string, name: string, value: T): void {
    const named = this.#byNamespace.getOrInsertComputed(namespace, () => new Map());
    if (!named.has(name)) this.#size++;
    named.set(name, value);
  }

  delete(namespace: string, name: string): void {
    const named = this.#byNamespace.get(namespace);
    if (named?.delete(name)) this.#size--;
    if (named?.size === 0) this.#byNamespace.delete(namespace);
  }

  names(namespace: string): Iterable<string> {
    return this.#byNamespace.get(namespace)?.keys() ?? [];
  }

  /** Without a namespace, all of them. */
  *values(namespace?: string): Generator<T> {
    if (namespace !== undefined) return yield* this.#byNamespace.get(namespace)?.values() ?? [];
    for (const named of this.#byNamespace.values()) yield* named.values();
  }
}
