import { hash } from "node:crypto";
import { detach } from "../base/memory.ts";

export const DIGEST_LENGTH = 16;

/** SHA-256 over length-prefixed parts, so that no two lists of parts read the same, cut to `length` hex digits. */
export function longDigestOf(length: number, ...parts: readonly string[]): string {
  return detach(hash("sha256", parts.map((part) => `${part.length}:${part}`).join(""), "hex").slice(0, length));
}

export function digestOf(...parts: readonly string[]): string {
  return longDigestOf(DIGEST_LENGTH, ...parts);
}
