import type { Source } from "../source/source.ts";

const MAX_BYTES_PER_NAMESPACE = 4_000_000;
const BYTES_PER_SOURCE = 1000;
const BYTES_PER_NAME = 300;

/** Estimates the memory that a tombstone uses. */
function bytesOf({ keys, history, sourceAnnotations }: Source): number {
  return BYTES_PER_SOURCE + keys.length +
    BYTES_PER_NAME * ((history?.keys.size ?? 0) + sourceAnnotations.allowedNamespaces.length);
}

/**
 * Limits the memory used by tombstones: deleted sources that the cache still remembers. No ResourceQuota counts deleted
 * objects, so each namespace gets its own limit here.
 */
export class Tombstones {
  /** Each namespace's tombstones, oldest first, and their estimated size. */
  readonly #byNamespace = new Map<string, { readonly sources: Set<Source>; bytes: number }>();

  add(source: Source): void {
    const usage = this.#byNamespace.getOrInsertComputed(source.namespace, () => ({ sources: new Set(), bytes: 0 }));
    usage.sources.add(source);
    usage.bytes += bytesOf(source);
  }

  delete(source: Source): void {
    const usage = this.#byNamespace.get(source.namespace);
    if (usage?.sources.delete(source)) usage.bytes -= bytesOf(source);
    if (usage?.sources.size === 0) this.#byNamespace.delete(source.namespace);
  }

  /** If the namespace is over its limit, returns its oldest tombstone, which the caller should drop. */
  excess(namespace: string): Source | undefined {
    const usage = this.#byNamespace.get(namespace);
    return usage && usage.bytes > MAX_BYTES_PER_NAMESPACE ? usage.sources.values().next().value : undefined;
  }
}
