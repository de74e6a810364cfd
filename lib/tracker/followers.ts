/** An index from a source to the workloads that may follow it, so that a change does not scan every workload. */

import { kindsWithPatterns, namedSources } from "../match/follow.ts";
import { sourceId } from "../source/id.ts";
import type { SourceKind, SourceRef } from "../source/source.ts";
import type { Workload } from "../workload/workload.ts";

/** The key for workloads with a name pattern, which may match any source of this kind in the namespace. */
const patternKey = (kind: SourceKind, namespace: string): string => sourceId({ kind, namespace, name: "*" });
const workloadRefKey = (namespace: string, name: string): string => `ref/${namespace}/${name}`;
const crossNamespaceKey = (namespace: string): string => `cross/${namespace}`;

function* keysFor(workload: Workload): Generator<string> {
  for (const source of namedSources(workload)) {
    yield sourceId(source);
    if (source.namespace !== workload.namespace) yield crossNamespaceKey(source.namespace);
  }
  for (const kind of kindsWithPatterns(workload)) yield patternKey(kind, workload.namespace);
  const workloadRef = workload.argo?.workloadRef;
  if (workloadRef) yield workloadRefKey(workload.namespace, workloadRef.name);
}

/** Gives candidates only: `match/follow.ts` decides whether a workload does follow the source. */
export class FollowerIndex<T extends object> {
  /** A single follower is stored without a Set. That saves memory, as most sources have only one. */
  readonly #byKey = new Map<string, T | Set<T>>();

  /** Re-indexes `follower`, whose workload changed from `before` to `after`. Undefined means no workload. */
  update(follower: T, before: Workload | undefined, after: Workload | undefined): void {
    const wanted = new Set(after ? keysFor(after) : []);
    for (const key of before ? keysFor(before) : []) {
      const followers = this.#byKey.get(key);
      if (wanted.has(key)) continue;
      if (followers === follower || (followers instanceof Set && followers.delete(follower) && followers.size === 0)) {
        this.#byKey.delete(key);
      }
    }
    for (const key of wanted) {
      const followers = this.#byKey.getOrInsert(key, follower);
      if (followers instanceof Set) followers.add(follower);
      else if (followers !== follower) this.#byKey.set(key, new Set([followers, follower]));
    }
  }

  /** The workloads that name this source, or have a pattern for its kind in its namespace. */
  interestedIn(source: SourceRef): Set<T> {
    return new Set([...this.#at(sourceId(source)), ...this.#at(patternKey(source.kind, source.namespace))]);
  }

  /** The Argo Rollouts whose `workloadRef` has this workload's name, in its namespace. */
  rolloutsReferencing({ namespace, name }: Workload): T[] {
    return [...this.#at(workloadRefKey(namespace, name))];
  }

  /** The workloads in other namespaces that name a source in `namespace`. */
  crossNamespaceFollowers(namespace: string): T[] {
    return [...this.#at(crossNamespaceKey(namespace))];
  }

  #at(key: string): Iterable<T> {
    const followers = this.#byKey.get(key);
    return followers instanceof Set ? followers : followers ? [followers] : [];
  }
}
