/** A source's keys with a digest of each value, packed into one string: a Map would triple a source's memory. */

import { detach } from "../base/memory.ts";
import { DIGEST_LENGTH, digestOfValue } from "./digest.ts";
import { Buffer } from "node:buffer";
import { deflateRawSync, inflateRawSync } from "node:zlib";

/**
 * One line for each key, sorted. A line is the key, followed directly by the digest of the key and its value. After
 * `compressKeys`, it may instead hold the same in compressed form, which begins with a newline.
 */
export type PackedKeys = string;

/** A shorter `PackedKeys` is not worth the time that it takes to compress it. */
const COMPRESS_FROM_LENGTH = 512;

export function packKeys(values: readonly (readonly [key: string, ...value: string[]])[]): PackedKeys {
  return values.map((parts) => parts[0].replaceAll("\n", " ") + digestOfValue(parts)).sort().join("\n");
}

const keyOf = (line: string): string => line.slice(0, -DIGEST_LENGTH);

/**
 * The keys of large sources are much of reroll's memory, and are read only when a source changes or keys are selected.
 * The compressed form is the number of keys between two newlines, their digests as bytes, and their deflated names.
 */
export function compressKeys(keys: PackedKeys): PackedKeys {
  if (keys.length < COMPRESS_FROM_LENGTH) return detach(keys);
  const lines = keys.split("\n");
  const digests = Uint8Array.fromHex(lines.map((line) => line.slice(-DIGEST_LENGTH)).join(""));
  const names = deflateRawSync(lines.map(keyOf).join("\n"), { windowBits: 11, memLevel: 4, chunkSize: 2048 });
  return ["\n", lines.length, "\n", Buffer.concat([digests, names]).toString("latin1")].join("");
}

function linesOf(keys: PackedKeys): string[] {
  const [header, count] = /^\n(\d+)\n/.exec(keys) ?? [];
  if (!header) return keys === "" ? [] : keys.split("\n");
  const bytes = Buffer.from(keys.slice(header.length), "latin1");
  const digestAt = (index: number) => index * DIGEST_LENGTH / 2;
  return inflateRawSync(bytes.subarray(digestAt(Number(count)))).toString().split("\n")
    .map((name, index) => name + bytes.toString("hex", digestAt(index), digestAt(index + 1)));
}

/** The last string that `keepKeys` split. All followers of a source pass the same one, and splitting is the cost. */
let lastSplit = { keys: "", lines: [] as string[], names: [] as string[] };

/** The result is never compressed. */
export function keepKeys(keys: PackedKeys, keep: (key: string) => boolean): PackedKeys {
  if (lastSplit.keys !== keys) {
    const lines = linesOf(keys);
    lastSplit = { keys, lines, names: lines.map(keyOf) };
  }
  const { lines, names } = lastSplit;
  return lines.filter((_line, index) => keep(names[index]!)).join("\n");
}

/** The keys that were added, removed or given another value. */
export function changedKeys(before: PackedKeys, after: PackedKeys): string[] {
  const differing = new Set(linesOf(before)).symmetricDifference(new Set(linesOf(after)));
  return [...new Set(Array.from(differing, keyOf))].sort();
}
