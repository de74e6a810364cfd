/** An index from a source to the workloads that may follow it, so that a change does not scan every workload. */

import { Namespaced } from "../cache/namespaced.ts";
import { kindsWithPatterns, namedSources } from "../match/follow.ts";
import type { SourceKind, SourceRef } from "../source/source.ts";
import type { Workload } from "../workload/workload.ts";

/** A source, or what else makes a workload depend on a namespace: a `workloadRef`, or any source from outside. */
interface Key {
  readonly kind: SourceKind | "workloadRef" | "crossNamespace";
  readonly namespace: string;
  readonly name: string;
}

/** The name in a key that stands for every source of the namespace. */
const ANY = "*";

function* keysFor(workload: Workload): Generator<Key> {
  const { namespace } = workload;
  for (const source of namedSources(workload)) {
    yield source;
    if (source.namespace !== namespace) yield { kind: "crossNamespace", namespace: source.namespace, name: ANY };
  }
  for (const kind of kindsWithPatterns(workload)) yield { kind, namespace, name: ANY };
  const workloadRef = workload.argo?.workloadRef;
  if (workloadRef) yield { kind: "workloadRef", namespace, name: workloadRef.name };
}

/** True for most updates of a workload, which change only its status or its record. */
function hasSameKeys(a: Workload, b: Workload): boolean {
  return a.template === b.template && a.podReferences === b.podReferences && a.followRules === b.followRules &&
    a.argo?.workloadRef?.name === b.argo?.workloadRef?.name;
}

const textOf = ({ kind, namespace, name }: Key): string => `${kind}/${namespace}/${name}`;

/** Gives candidates only: `match/follow.ts` decides whether a workload does follow the source. */
export class FollowerIndex<T extends object> {
  /** A single follower is stored without a Set. That saves memory, as most sources have only one. */
  readonly #byKind = new Map<Key["kind"], Namespaced<T | Set<T>>>();

  /** Re-indexes `follower`, whose workload changed from `before` to `after`. Undefined means no workload. */
  update(follower: T, before: Workload | undefined, after: Workload | undefined): void {
    if (before && after && hasSameKeys(before, after)) return;
    const wanted = after ? [...keysFor(after)] : [];
    if (before) {
      const kept = new Set(wanted.map(textOf));
      for (const key of keysFor(before)) if (!kept.has(textOf(key))) this.#remove(follower, key);
    }
    for (const key of wanted) this.#add(follower, key);
  }

  /** The workloads that name this source, or have a pattern for its kind in its namespace. */
  interestedIn({ kind, namespace, name }: SourceRef): Set<T> {
    return new Set([...this.#at({ kind, namespace, name }), ...this.#at({ kind, namespace, name: ANY })]);
  }

  /** The Argo Rollouts whose `workloadRef` has this workload's name, in its namespace. */
  rolloutsReferencing({ namespace, name }: Workload): T[] {
    return [...this.#at({ kind: "workloadRef", namespace, name })];
  }

  /** The workloads in other namespaces that name a source in `namespace`. */
  crossNamespaceFollowers(namespace: string): T[] {
    return [...this.#at({ kind: "crossNamespace", namespace, name: ANY })];
  }

  #add(follower: T, { kind, namespace, name }: Key): void {
    const ofKind = this.#byKind.getOrInsertComputed(kind, () => new Namespaced());
    const followers = ofKind.get(namespace, name);
    if (followers instanceof Set) followers.add(follower);
    else if (followers !== follower) ofKind.set(namespace, name, followers ? new Set([followers, follower]) : follower);
  }

  #remove(follower: T, { kind, namespace, name }: Key): void {
    const ofKind = this.#byKind.get(kind);
    const followers = ofKind?.get(namespace, name);
    if (followers === follower || (followers instanceof Set && followers.delete(follower) && followers.size === 0)) {
      ofKind?.delete(namespace, name);
    }
  }

  #at({ kind, namespace, name }: Key): Iterable<T> {
    const followers = this.#byKind.get(kind)?.get(namespace, name);
    return followers instanceof Set ? followers : followers ? [followers] : [];
  }
}
