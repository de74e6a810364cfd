/** A map keyed by namespace and name. It frees a namespace's inner map when the last value in it is deleted. */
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

  /** The values in one namespace, or in all namespaces if none is given. */
  *values(namespace?: string): Generator<T> {
    if (namespace !== undefined) return yield* this.#byNamespace.get(namespace)?.values() ?? [];
    for (const named of this.#byNamespace.values()) yield* named.values();
  }
}
