/** Variables and files, for a process that may be denied either. */

import { messageOf } from "../../base/text.ts";
import { CredentialsError } from "./identity.ts";

/** Asking first also keeps Deno from prompting at a terminal. */
export function mayUseVariable(name: string): boolean {
  return Deno.permissions.querySync({ name: "env", variable: name }).state === "granted";
}

/** A variable that is empty, or that may not be read, counts as unset. */
export function variable(name: string): string | undefined {
  return mayUseVariable(name) && Deno.env.get(name) || undefined;
}

export class UnreadableFile extends CredentialsError {
  readonly missing: boolean;

  constructor(path: string, reason: string, missing = false) {
    super(`${path} ${reason}`);
    this.missing = missing;
  }
}

/** Windows tools write UTF-16, or UTF-8 with a byte order mark; both are understood. */
export async function readText(path: string): Promise<string> {
  if (Deno.permissions.querySync({ name: "read", path }).state !== "granted") {
    throw new UnreadableFile(path, "is outside what this process may read");
  }
  let bytes: Uint8Array;
  try {
    bytes = await Deno.readFile(path);
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) throw new UnreadableFile(path, "does not exist", true);
    throw new UnreadableFile(path, `cannot be read: ${messageOf(error)}`);
  }
  const mark = bytes.subarray(0, 2).join();
  return new TextDecoder(mark === "255,254" ? "utf-16le" : mark === "254,255" ? "utf-16be" : "utf-8").decode(bytes);
}

/** Reads a file that is replaced from time to time. While it is unreadable or empty, its last content stands. */
export function rotatingFile(path: string): () => Promise<string> {
  let last: string | undefined;
  return async () => {
    try {
      const text = await readText(path);
      if (text.trim() === "") throw new UnreadableFile(path, "is empty");
      return last = text;
    } catch (error) {
      if (last === undefined) throw error;
      return last;
    }
  };
}
