/** From a source to the workloads that might follow it, without a scan. */

import { kindsWithPatterns, namedSources } from "../match/follow.ts";
import { sourceId } from "../source/id.ts";
import type { SourceKind, SourceRef } from "../source/source.ts";
import type { Workload } from "../workload/workload.ts";

const anyOf = (kind: SourceKind, namespace: string): string => sourceId({ kind, namespace, name: "*" });
const hostKey = (namespace: string, name: string): string => `host/${namespace}/${name}`;
const outsiderKey = (namespace: string): string => `outsider/${namespace}`;

function* keysFor(workload: Workload): Generator<string> {
  for (const source of namedSources(workload)) {
    yield sourceId(source);
    if (source.namespace !== workload.namespace) yield outsiderKey(source.namespace);
  }
  for (const kind of kindsWithPatterns(workload)) yield anyOf(kind, workload.namespace);
  const templateOwner = workload.argo?.workloadRef;
  if (templateOwner) yield hostKey(workload.namespace, templateOwner.name);
}

export class FollowerIndex<T extends object> {
  /** Most sources have one follower, which is not worth a Set. */
  readonly #byKey = new Map<string, T | Set<T>>();

  /** Moves `follower` from what `before` was interested in to what `after` is. */
  update(follower: T, before: Workload | undefined, after: Workload | undefined): void {
    const wanted = new Set(after ? keysFor(after) : []);
    for (const key of before ? keysFor(before) : []) {
      const held = this.#byKey.get(key);
      if (wanted.has(key)) continue;
      if (held === follower || (held instanceof Set && held.delete(follower) && held.size === 0)) {
        this.#byKey.delete(key);
      }
    }
    for (const key of wanted) {
      const held = this.#byKey.getOrInsert(key, follower);
      if (held instanceof Set) held.add(follower);
      else if (held !== follower) this.#byKey.set(key, new Set([held, follower]));
    }
  }

  interestedIn(source: SourceRef): Set<T> {
    return new Set([...this.#at(sourceId(source)), ...this.#at(anyOf(source.kind, source.namespace))]);
  }

  /** The Argo Rollouts whose `workloadRef` has this name. */
  rolloutsReferencing({ namespace, name }: Workload): T[] {
    return [...this.#at(hostKey(namespace, name))];
  }

  /** The workloads of other namespaces that name a source in this one. */
  crossNamespaceFollowers(namespace: string): T[] {
    return [...this.#at(outsiderKey(namespace))];
  }

  #at(key: string): Iterable<T> {
    const held = this.#byKey.get(key);
    return held instanceof Set ? held : held ? [held] : [];
  }
}
