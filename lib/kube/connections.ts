/** The pool of connections to the API server. */

import type { Identity } from "./auth/identity.ts";

/** Below the 60 s after which common load balancers forget a connection without a word. */
const IDLE_TIMEOUT_MS = 50_000;

export class Connections {
  readonly #proxy: Deno.Proxy | undefined;
  #open: { readonly client: Deno.HttpClient; readonly identity: Identity } | undefined;

  constructor(proxy: Deno.Proxy | undefined) {
    this.#proxy = proxy;
  }

  /** The same pool for as long as the certificates stay the same. */
  for(identity: Identity): Deno.HttpClient {
    const { ca, cert, key } = identity;
    const open = this.#open;
    if (open && open.identity.ca === ca && open.identity.cert === cert && open.identity.key === key) return open.client;
    this.discard();
    const client = Deno.createHttpClient({
      caCerts: ca ? [ca] : [],
      ...cert && key ? { cert, key } : {},
      proxy: this.#proxy,
      poolIdleTimeout: IDLE_TIMEOUT_MS,
      // Over HTTP/2 everything shares one connection, which Deno never pings: its silent death would stall every
      // request at once, and enough watches would use up its streams and block the writes.
      http2: false,
    });
    this.#open = { client, identity };
    return client;
  }

  /** Drops the idle connections. Requests under way keep theirs. */
  discard(): void {
    this.#open?.client.close();
    this.#open = undefined;
  }
}
