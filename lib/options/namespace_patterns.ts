/** The items of `--namespaces-to-ignore`. One that is no valid name is an RE2 pattern for the whole name. */
import { RE2JS } from "re2js";

/** Undefined if the item is not a valid pattern, or has nothing that makes it one. */
export function compileNamespacePattern(item: string): RE2JS | undefined {
  if (!/[.*+?[({|\\]/.test(item)) return undefined;
  try {
    return RE2JS.compile(item);
  } catch {
    return undefined;
  }
}

const patternsOf = new WeakMap<readonly string[], RE2JS[]>();

export function isIgnoredNamespace(items: readonly string[], name: string): boolean {
  const patterns = patternsOf.getOrInsertComputed(
    items,
    () => items.flatMap((item) => compileNamespacePattern(item) ?? []),
  );
  return items.includes(name) || patterns.some((pattern) => pattern.matcher(name).matches());
}
