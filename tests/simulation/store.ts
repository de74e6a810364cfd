/** A model of the API server, reduced to what order depends on: resourceVersions, guarded patches and events. */

import { ApiError } from "../../lib/api/errors.ts";
import type { Address, ApiRequest } from "../../lib/api/types.ts";

// deno-lint-ignore no-explicit-any
export type Json = any;
export type Writer = "reroll" | "user" | "status";

export interface Write {
  plural: string;
  before: Json;
  after: Json;
  writer: Writer;
  version: number;
}

export const NAMESPACE = "sim";
export const clone = (value: Json): Json => JSON.parse(JSON.stringify(value));
export const same = (a: Json, b: Json) => JSON.stringify(a) === JSON.stringify(b);

export class Store {
  version = 10;
  readonly listeners = new Set<(write: Write) => void>();
  readonly #objects = new Map<string, Map<string, Json>>();

  get(plural: string, name: string): Json {
    return this.#objects.get(plural)?.get(name);
  }

  list(plural: string): Json[] {
    return [...this.#objects.get(plural)?.values() ?? []];
  }

  /** Stored objects are never changed in place, so readers may keep them. */
  write(plural: string, name: string, after: Json, writer: Writer): Json {
    const before = this.get(plural, name);
    if (same(before, after)) return before;
    const version = ++this.version;
    const objects = this.#objects.getOrInsertComputed(plural, () => new Map());
    if (after) {
      const annotationsCount = plural === "deployments" &&
        !same(before?.metadata.annotations, after.metadata.annotations);
      const generation = (before?.metadata.generation ?? 0) +
        (annotationsCount || !same(before?.spec, after.spec) ? 1 : 0);
      const uid = before?.metadata.uid ?? `uid-${version}`;
      after.metadata = {
        ...after.metadata,
        name,
        namespace: NAMESPACE,
        uid,
        generation,
        resourceVersion: `${version}`,
      };
      objects.set(name, after);
    } else objects.delete(name);
    for (const listener of this.listeners) listener({ plural, before, after, writer, version });
    return after;
  }

  edit(plural: string, name: string, writer: Writer, change: (object: Json) => void): void {
    const object = this.get(plural, name);
    if (!object) return;
    const copy = clone(object);
    change(copy);
    this.write(plural, name, copy, writer);
  }

  answer(request: ApiRequest & Address): Json {
    const { resource: { plural }, name, method } = request;
    if (name === undefined) return { metadata: { resourceVersion: `${this.version}` } };
    const object = this.get(plural, name);
    if (!object) throw new ApiError("not-found", `${plural}/${name} not found`);
    if (method === "GET") return object;
    const patched = applyPatch(clone(object), request.body as Json[]);
    return request.query?.dryRun ? patched : this.write(plural, name, patched, "reroll");
  }
}

function applyPatch(object: Json, operations: Json[]): Json {
  for (const { op, path, value } of operations) {
    const steps = path.split("/").slice(1).map((step: string) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    const last = steps.pop();
    const parent = steps.reduce((at: Json, step: string) => at?.[step], object);
    const fits = parent && (op === "test" ? same(parent[last] ?? null, value) : op === "add" || last in parent);
    if (!fits) throw new ApiError("invalid", `${op} failed at ${path}`);
    if (op === "remove") delete parent[last];
    else if (op !== "test") parent[last === "-" ? parent.length : last] = clone(value);
  }
  return object;
}
