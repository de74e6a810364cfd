/** JSON Patch, with paths kept as lists until they are sent, so that no key can be read as a path. */

import { isObject } from "../base/json.ts";

export type Path = readonly (string | number)[];

export type Operation =
  | { readonly op: "add" | "replace" | "test"; readonly path: Path; readonly value: unknown }
  | { readonly op: "remove"; readonly path: Path };

export function toJsonPatch(operations: readonly Operation[]): unknown[] {
  const escaped = (step: string | number) => `/${String(step).replaceAll("~", "~0").replaceAll("/", "~1")}`;
  return operations.map((operation) => ({ ...operation, path: operation.path.map(escaped).join("") }));
}

export function under(prefix: Path, operations: readonly Operation[]): Operation[] {
  return operations.map((operation) => ({ ...operation, path: [...prefix, ...operation.path] }));
}

/** Sets and removes members of a map of annotations that may not exist yet. */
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

/** Applies additions and replacements in place, for a template that is created rather than patched. */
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
