/** The deleted sources that are still remembered. No quota counts them, so each namespace has a share of its own here. */

import type { Source } from "../source/source.ts";

const MAX_BYTES_PER_NAMESPACE = 4_000_000;
const BYTES_PER_SOURCE = 1000;
const BYTES_PER_NAME = 300;

function bytesOf({ keys, history, sourceAnnotations }: Source): number {
  return BYTES_PER_SOURCE + keys.length +
    BYTES_PER_NAME * ((history?.keys.size ?? 0) + sourceAnnotations.allowedNamespaces.length);
}

export class Tombstones {
  /** Oldest first. */
  readonly #byNamespace = new Map<string, { readonly sources: Set<Source>; bytes: number }>();

  add(source: Source): void {
    const share = this.#byNamespace.getOrInsertComputed(source.namespace, () => ({ sources: new Set(), bytes: 0 }));
    share.sources.add(source);
    share.bytes += bytesOf(source);
  }

  delete(source: Source): void {
    const share = this.#byNamespace.get(source.namespace);
    if (share?.sources.delete(source)) share.bytes -= bytesOf(source);
    if (share?.sources.size === 0) this.#byNamespace.delete(source.namespace);
  }

  /** The one to forget early, while the namespace has more than its share. */
  excess(namespace: string): Source | undefined {
    const share = this.#byNamespace.get(namespace);
    return share && share.bytes > MAX_BYTES_PER_NAMESPACE ? share.sources.values().next().value : undefined;
  }
}
