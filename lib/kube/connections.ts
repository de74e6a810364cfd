import type { Identity } from "./auth/identity.ts";

/** Common load balancers silently drop a connection that has been idle for 60 s, so the pool closes it sooner. */
const IDLE_TIMEOUT_MS = 50_000;

/** The pool of connections to the API server. */
export class Connections {
  readonly #proxy: Deno.Proxy | undefined;
  #open: { readonly client: Deno.HttpClient; readonly identity: Identity } | undefined;

  constructor(proxy: Deno.Proxy | undefined) {
    this.#proxy = proxy;
  }

  /** The HTTP client for this identity. It is reused until the CA, the client certificate or its key changes. */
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
      // With HTTP/2, all requests would share one connection, which Deno never pings. If it died silently, every
      // request would stall at once. Many watches could also use up its streams and block the writes.
      http2: false,
    });
    this.#open = { client, identity };
    return client;
  }

  /** Closes the idle connections. Requests in flight keep theirs. */
  discard(): void {
    this.#open?.client.close();
    this.#open = undefined;
  }
}
