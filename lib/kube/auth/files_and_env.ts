/** Reads environment variables and files, either of which Deno's permissions may deny to this process. */

import { messageOf } from "../../base/text.ts";
import { CredentialsError } from "./identity.ts";

/** Whether Deno permits access to this variable. Checking first also keeps Deno from prompting at a terminal. */
export function mayUseVariable(name: string): boolean {
  return Deno.permissions.querySync({ name: "env", variable: name }).state === "granted";
}

/** The value of an environment variable. One that is empty, or that Deno does not permit, counts as unset. */
export function variable(name: string): string | undefined {
  return mayUseVariable(name) && Deno.env.get(name) || undefined;
}

export class UnreadableFile extends CredentialsError {
  /** The file does not exist, as opposed to being denied, unreadable or empty. */
  readonly missing: boolean;

  constructor(path: string, reason: string, missing = false) {
    super(`${path} ${reason}`);
    this.missing = missing;
  }
}

/** @throws {UnreadableFile} with the path and the reason. */
export async function readBytes(path: string): Promise<Uint8Array> {
  // Deno opens a file under /dev or /proc only with every permission.
  if (path === "/dev/stdin") return await new Response(Deno.stdin.readable).bytes();
  if (Deno.permissions.querySync({ name: "read", path }).state !== "granted") {
    throw new UnreadableFile(path, "is outside what this process may read");
  }
  try {
    return await Deno.readFile(path);
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) throw new UnreadableFile(path, "does not exist", true);
    if (error instanceof Deno.errors.NotCapable) {
      throw new UnreadableFile(path, "is a special file that Deno does not open: pipe it in, and name /dev/stdin");
    }
    throw new UnreadableFile(path, `cannot be read: ${messageOf(error)}`);
  }
}

export function decodeUtf8(bytes: Uint8Array): string {
  return new TextDecoder().decode(bytes);
}

/**
 * Returns a reader for a file that is replaced from time to time, such as a token. If the file becomes unreadable or
 * empty, the reader returns the last content that it read.
 */
export function rotatingFile(path: string, decode: (bytes: Uint8Array) => string): () => Promise<string> {
  let last: string | undefined;
  return async () => {
    try {
      const text = decode(await readBytes(path));
      if (text.trim() === "") throw new UnreadableFile(path, "is empty");
      return last = text;
    } catch (error) {
      if (last === undefined) throw error;
      return last;
    }
  };
}
