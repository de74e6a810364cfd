/** A TLS server on loopback for faults that a real API server cannot be made to show, and kubeconfigs to reach it. */

import { type Authority, createAuthority } from "../support/tls.ts";

export function serve(handle: Deno.ServeHandler, authority: Authority = createAuthority(), hostname = "127.0.0.1") {
  const stop = new AbortController();
  const server = Deno.serve({ hostname, port: 0, onListen() {}, signal: stop.signal, ...authority.issue() }, handle);
  return {
    ca: authority.cert,
    port: server.addr.port,
    url: `https://${hostname}:${server.addr.port}`,
    [Symbol.asyncDispose]() {
      stop.abort();
      return server.finished;
    },
  };
}

export function folder() {
  const path = Deno.makeTempDirSync();
  return {
    path,
    /** Anything but text or bytes is written as JSON. Returns the file's path. */
    write(name: string, content: unknown, mode = 0o600) {
      const file = `${path}/${name}`;
      const text = typeof content === "string" ? content : JSON.stringify(content);
      Deno.mkdirSync(file.slice(0, file.lastIndexOf("/")), { recursive: true });
      Deno.writeFileSync(file, content instanceof Uint8Array ? content : new TextEncoder().encode(text), { mode });
      return file;
    },
    [Symbol.dispose]: () => Deno.removeSync(path, { recursive: true }),
  };
}

export function kubeconfig(cluster: object, user: object = {}) {
  return {
    "current-context": "main",
    contexts: [{ name: "main", context: { cluster: "main", user: "main" } }],
    clusters: [{ name: "main", cluster }],
    users: [{ name: "main", user }],
  };
}
