import { hash } from "node:crypto";
import { detach } from "../base/memory.ts";

/** In hex digits, so 64 bits. */
export const DIGEST_LENGTH = 16;

/** SHA-256 of the parts, cut to `length` hex digits. Length prefixes keep ("ab", "c") and ("a", "bc") apart. */
export function longDigestOf(length: number, ...parts: readonly string[]): string {
  return detach(hash("sha256", parts.map((part) => `${part.length}:${part}`).join(""), "hex").slice(0, length));
}

export function digestOf(...parts: readonly string[]): string {
  return longDigestOf(DIGEST_LENGTH, ...parts);
}
