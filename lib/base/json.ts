/**
 * Reads fields from JSON of unknown shape, such as the pod template of a custom resource. These functions never throw:
 * a field that is missing or of the wrong type gives `undefined` or an empty list.
 */

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Follows `path` into `value`. The loop uses an index, because `for…of` would allocate an iterator on each call. */
function valueAt(value: unknown, path: readonly string[]): unknown {
  for (let depth = 0; depth < path.length; depth++) {
    if (!isObject(value) || !Object.hasOwn(value, path[depth]!)) return undefined;
    value = value[path[depth]!];
  }
  return value;
}

/** The value at `path` in nested objects. Inherited properties such as `constructor` do not count. */
export function dig(value: unknown, ...path: readonly string[]): unknown {
  return valueAt(value, path);
}

export function textAt(value: unknown, ...path: readonly string[]): string | undefined {
  const found = valueAt(value, path);
  return typeof found === "string" ? found : undefined;
}

export function numberAt(value: unknown, ...path: readonly string[]): number | undefined {
  const found = valueAt(value, path);
  return typeof found === "number" ? found : undefined;
}

export function listAt(value: unknown, ...path: readonly string[]): readonly unknown[] {
  const found = valueAt(value, path);
  return Array.isArray(found) ? found : [];
}

export function objectAt(value: unknown, ...path: readonly string[]): JsonObject | undefined {
  const found = valueAt(value, path);
  return isObject(found) ? found : undefined;
}

/** The entries of the object at `path`, leaving out those whose value is not a string. */
export function textsAt(value: unknown, ...path: readonly string[]): [key: string, text: string][] {
  return Object.entries(objectAt(value, ...path) ?? {})
    .filter((member): member is [string, string] => typeof member[1] === "string");
}

export function parseOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
