/** Where the API server is and who we are to it, whatever those were read from. */

import type { Clock } from "../../base/clock.ts";

/** What a request is made with. Certificates and keys are PEM. */
export interface Identity {
  readonly headers: Readonly<Record<string, string>>;
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
}

export interface IdentitySource {
  /** Read again as it ages. Concurrent callers share one reading. */
  current(): Promise<Identity>;
  /** Has the next `current` read again, unless the identity that failed has been replaced already. */
  distrust(failed: Identity): void;
}

export interface Credentials extends IdentitySource {
  /** Without a trailing slash. It may have a path. */
  readonly server: string;
  /** The pod's namespace or the context's, if there is one. */
  readonly namespace?: string;
  /** Where these were found, fit for a log line. */
  readonly origin: string;
  readonly proxy?: Deno.Proxy;
}

/** The message is meant for the user, and quotes no credential. */
export class CredentialsError extends Error {
  override readonly name = "CredentialsError";
}

export interface Reading {
  readonly identity: Identity;
  readonly freshForMs: number;
}

/** A projected token is replaced at least two minutes before it expires. */
export const REREAD_FILES_MS = 60_000;

/** Reads once at the start, so that unusable credentials are an error now and not at the first request. */
export async function renewing(clock: Clock, read: () => Promise<Reading>): Promise<IdentitySource> {
  let identity: Identity | undefined;
  let staleAt = -Infinity;
  let reading: Promise<Identity> | undefined;

  async function renew(): Promise<Identity> {
    const fresh = await read();
    staleAt = clock.monotonic() + fresh.freshForMs;
    return identity = fresh.identity;
  }

  await renew();
  return {
    current() {
      if (identity && clock.monotonic() < staleAt) return Promise.resolve(identity);
      return reading ??= renew().finally(() => reading = undefined);
    },
    distrust(failed) {
      if (failed === identity) staleAt = -Infinity;
    },
  };
}

export function bearer(token: string, origin: string): Record<string, string> {
  const trimmed = token.trim();
  // Checked here because `fetch` would quote a header that it cannot send.
  if (!/^[\x20-\x7e]+$/.test(trimmed)) {
    throw new CredentialsError(`The token of ${origin} is empty, or has characters that a header cannot carry`);
  }
  return { authorization: `Bearer ${trimmed}` };
}

export function checkedPem(text: string, origin: string): string {
  const pem = text.replace(/^\uFEFF/, "");
  if (!pem.includes("-----BEGIN ")) throw new CredentialsError(`${origin} is not in PEM format`);
  return pem;
}
