/** A source's keys with a digest of each value, packed into one string: a Map would triple a source's memory. */

import { DIGEST_LENGTH, digestOf } from "./digest.ts";

/** One line for each key, sorted. A line is the key, followed directly by the digest of the key and its value. */
export type PackedKeys = string;

export function packKeys(values: Iterable<readonly [key: string, ...value: string[]]>): PackedKeys {
  return Array.from(values, ([key, ...value]) => key.replaceAll("\n", " ") + digestOf(key, ...value)).sort().join("\n");
}

const linesOf = (keys: PackedKeys): string[] => keys === "" ? [] : keys.split("\n");
const keyOf = (line: string): string => line.slice(0, -DIGEST_LENGTH);

/** The last string that `keepKeys` split. All followers of a source pass the same one, and splitting is the cost. */
let lastSplit = { keys: "", lines: [] as string[], names: [] as string[] };

export function keepKeys(keys: PackedKeys, keep: (key: string) => boolean): PackedKeys {
  if (lastSplit.keys !== keys) {
    const lines = linesOf(keys);
    lastSplit = { keys, lines, names: lines.map(keyOf) };
  }
  const { lines, names } = lastSplit;
  const kept = lines.filter((_line, index) => keep(names[index]!));
  return kept.length === lines.length ? keys : kept.join("\n");
}

/** The keys that were added, removed or given another value. */
export function changedKeys(before: PackedKeys, after: PackedKeys): string[] {
  const differing = new Set(linesOf(before)).symmetricDifference(new Set(linesOf(after)));
  return [...new Set(Array.from(differing, keyOf))].sort();
}
