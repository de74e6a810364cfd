/** A model of etcd: objects, their resourceVersions and generations, and every version that each has had. */

import { type Clock, timestamp } from "../../../lib/base/clock.ts";
import { rememberingLast } from "../../../lib/base/memory.ts";
import { clone, type Json, type Ref, same } from "./objects.ts";

export type Writer = "reroll" | "user" | "kubernetes";

export interface Write {
  readonly ref: Ref;
  readonly before: Json;
  readonly after: Json;
  readonly writer: Writer;
  readonly version: number;
  /** The time by reroll's clock. */
  readonly at: number;
}

const keyOf = ({ namespace, name }: Ref) => `${namespace}/${name}`;

const timestampOf = rememberingLast((second: number) => timestamp(second * 1000));

export class Store {
  version = 10;
  readonly listeners = new Set<(write: Write) => void>();
  /** By resource and then by name, every write in order. */
  readonly #writes = new Map<string, Map<string, Write[]>>();

  /** `skewMs` is how far the server's clock is ahead of `clock`, which is reroll's. */
  constructor(readonly clock: Clock, readonly skewMs: number) {}

  now(): number {
    return this.clock.now() + this.skewMs;
  }

  writesTo(ref: Ref): readonly Write[] {
    return this.#writes.get(ref.plural)?.get(keyOf(ref)) ?? [];
  }

  get(ref: Ref): Json {
    return this.writesTo(ref).at(-1)?.after;
  }

  /** The object as it was at `version`, and as each later write left it. Undefined stands for its absence. */
  since(ref: Ref, version: number): Json[] {
    const writes = this.writesTo(ref);
    const last = writes.findLastIndex((write) => write.version <= version);
    return [writes[last]?.after, ...writes.slice(last + 1).map(({ after }) => after)];
  }

  list(plural: string, namespace?: string): Json[] {
    return [...this.#writes.get(plural)?.values() ?? []].map((writes) => writes.at(-1)!.after)
      .filter((object) => object && (!namespace || object.metadata.namespace === namespace));
  }

  /** The objects of these resources that are gone, as they last were. */
  deleted(...plurals: string[]): Json[] {
    return plurals.flatMap((plural) => [...this.#writes.get(plural)?.values() ?? []])
      .flatMap((writes) => writes.at(-1)!.after ? [] : writes.at(-1)!.before);
  }

  /** The server's time as Kubernetes writes it, in whole seconds. */
  timestamp(): string {
    return timestampOf(Math.floor(this.now() / 1000));
  }

  /** Stored objects are never changed in place, so readers may keep them. */
  write(ref: Ref, after: Json, writer: Writer): Json {
    const before = this.get(ref);
    if (same(before, after)) return before;
    const version = ++this.version;
    if (after) {
      const annotationsCount = ref.plural === "deployments" &&
        !same(before?.metadata.annotations, after.metadata.annotations);
      after.metadata = {
        ...after.metadata,
        name: ref.name,
        ...ref.namespace && { namespace: ref.namespace },
        uid: before?.metadata.uid ?? `${version}-uid`,
        creationTimestamp: before?.metadata.creationTimestamp ?? this.timestamp(),
        generation: (before?.metadata.generation ?? 0) + (annotationsCount || !same(before?.spec, after.spec) ? 1 : 0),
        resourceVersion: `${version}`,
      };
    }
    const write = { ref, before, after, writer, version, at: this.clock.now() };
    this.#writes.getOrInsertComputed(ref.plural, () => new Map()).getOrInsert(keyOf(ref), []).push(write);
    for (const listener of this.listeners) listener(write);
    return after;
  }

  edit(ref: Ref, writer: Writer, change: (object: Json) => void): void {
    const object = this.get(ref);
    if (!object) return;
    const copy = clone(object);
    change(copy);
    this.write(ref, copy, writer);
  }
}

/** The copies of ConfigMaps that a workload owns. */
export function copiesOf(store: Store, { namespace, name }: Ref): Ref[] {
  return store.list("configmaps", namespace).filter(({ metadata }) =>
    metadata.ownerReferences?.some((owner: Json) => owner.name === name)
  )
    .map(({ metadata }) => ({ plural: "configmaps", namespace, name: metadata.name }));
}
