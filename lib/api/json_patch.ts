/**
 * Builds JSON Patches (RFC 6902). A path stays an array until the patch is sent, so that a key that contains a slash,
 * as annotation keys do, is never taken for two steps.
 */

import { isObject } from "../base/json.ts";

export type Path = readonly (string | number)[];

export type Operation =
  | { readonly op: "add" | "replace" | "test"; readonly path: Path; readonly value: unknown }
  | { readonly op: "remove"; readonly path: Path };

/** The request body for these operations, with each path written as a JSON Pointer. */
export function toJsonPatch(operations: readonly Operation[]): unknown[] {
  const escaped = (step: string | number) => `/${String(step).replaceAll("~", "~0").replaceAll("/", "~1")}`;
  return operations.map((operation) => ({ ...operation, path: operation.path.map(escaped).join("") }));
}

/** The same operations, with `prefix` put before each path. */
export function withPathPrefix(prefix: Path, operations: readonly Operation[]): Operation[] {
  return operations.map((operation) => ({ ...operation, path: [...prefix, ...operation.path] }));
}

/**
 * The operations that set annotations, or remove those whose new value is `undefined`. If the object has no annotations
 * yet, they add the whole map, after a test that no other writer has added one since.
 */
export function annotate(
  metadata: Path,
  hasAnnotations: boolean,
  changes: ReadonlyMap<string, string | undefined>,
): Operation[] {
  const path = [...metadata, "annotations"];
  if (changes.size === 0) return [];
  if (!hasAnnotations) {
    return [{ op: "test", path, value: null }, { op: "add", path, value: Object.fromEntries(changes) }];
  }
  return Array.from(
    changes,
    ([key, value]) =>
      value === undefined ? { op: "remove", path: [...path, key] } : { op: "add", path: [...path, key], value },
  );
}

/**
 * Applies the `add` and `replace` operations to `document` in place, and skips the others. This is for the pod template
 * of an object that reroll creates instead of patching.
 */
export function applyTo(document: unknown, operations: readonly Operation[]): void {
  const member = (parent: unknown, step: string | number): unknown =>
    Array.isArray(parent) ? parent[Number(step)] : isObject(parent) ? parent[step] : undefined;
  for (const operation of operations) {
    if (operation.op !== "add" && operation.op !== "replace") continue;
    const parent = operation.path.slice(0, -1).reduce(member, document);
    const step = operation.path.at(-1) ?? "";
    if (Array.isArray(parent)) parent[step === "-" ? parent.length : Number(step)] = operation.value;
    else if (isObject(parent)) parent[step] = operation.value;
  }
}
