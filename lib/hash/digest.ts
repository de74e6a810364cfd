import { SHA256 } from "@stablelib/sha256";
import { rememberingRecent } from "../base/memory.ts";

/** In hex digits, so 64 bits. */
export const DIGEST_LENGTH = 16;

/**
 * A start hashes every key in the cluster, so one hasher is reset and used again. `node:crypto` would make a native
 * object for each hash, which only a full garbage collection frees. WebAssembly would keep 6 MB of compiler resident.
 */
const hasher = new SHA256();
const output = new Uint8Array(hasher.digestLength);
const encoder = new TextEncoder();
const buffer = new Uint8Array(16 * 1024);

/** The prefixes keep ("ab", "c") and ("a", "bc") apart. */
function withLengthPrefixes(parts: readonly string[]): string {
  let text = "";
  for (let index = 0; index < parts.length; index++) text += `${parts[index]!.length}:${parts[index]}`;
  return text;
}

function sha256Of(text: string, digits: number): string {
  hasher.reset();
  while (text !== "") {
    const { read, written } = encoder.encodeInto(text, buffer);
    hasher.update(buffer, written);
    text = text.slice(read);
  }
  hasher.finish(output);
  return output.subarray(0, digits / 2).toHex();
}

/**
 * Creates a function that gives the first hex digits of the SHA-256 of its arguments. `digits` must be even. Each update
 * of a workload asks for the same digests again, so the function remembers recent arguments. Never pass it a source's value.
 */
export function digester(digits: number): (...parts: readonly string[]) => string {
  const digestOfText = rememberingRecent((text) => sha256Of(text, digits));
  return (...parts) => digestOfText(withLengthPrefixes(parts));
}

export const digestOf = digester(DIGEST_LENGTH);

/** The same as `digestOf`, for a key and its value. It keeps no reference to either. */
export function digestOfValue(parts: readonly string[]): string {
  return sha256Of(withLengthPrefixes(parts), DIGEST_LENGTH);
}
