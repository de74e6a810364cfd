import { createSHA256 } from "hash-wasm";
import { detach } from "../base/memory.ts";

/** In hex digits, so 64 bits. */
export const DIGEST_LENGTH = 16;

/**
 * Not `node:crypto`, which makes a native object for each hash. Only a full garbage collection frees those, and a start
 * hashes every key in the cluster.
 */
const sha256 = await createSHA256();
const encoder = new TextEncoder();
const buffer = new Uint8Array(16 * 1024);

/** SHA-256 of the parts, in hex. Length prefixes keep ("ab", "c") and ("a", "bc") apart. */
export function sha256Of(parts: readonly string[]): string {
  let text = "";
  for (let index = 0; index < parts.length; index++) text += `${parts[index]!.length}:${parts[index]}`;
  sha256.init();
  while (text !== "") {
    const { read, written } = encoder.encodeInto(text, buffer);
    sha256.update(buffer.subarray(0, written));
    text = text.slice(read);
  }
  return sha256.digest("binary").toHex();
}

/** `sha256Of`, cut to `length` hex digits. */
export function longDigestOf(length: number, ...parts: readonly string[]): string {
  return detach(sha256Of(parts).slice(0, length));
}

export function digestOf(...parts: readonly string[]): string {
  return longDigestOf(DIGEST_LENGTH, ...parts);
}
