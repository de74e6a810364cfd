/** The HTTP server for metrics and health probes. */

import { messageOf, quote } from "./base/text.ts";
import type { Log } from "./report/log.ts";

export interface Endpoints {
  readonly metrics: () => string;
  /** The reasons why this replica is not ready. Empty if it is ready. */
  readonly readiness: () => string[];
}

export interface Listener {
  /** The bound `host:port`. If port 0 was requested, this has the port that the kernel chose. */
  readonly address: string;
  close(): Promise<void>;
}

const METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8";

/** Starts listening on `address`, which is `host:port` in Go's syntax. An empty host means every interface. */
export function serve(address: string, endpoints: Endpoints, log: Log): Listener {
  const { host, port } = parseAddress(address);
  const stop = new AbortController();
  const listen = (hostname: string) =>
    Deno.serve({
      hostname,
      port,
      signal: stop.signal,
      onListen() {},
      onError(error) {
        log.error("Could not answer a request", { error: messageOf(error) });
        return new Response("internal error", { status: 500 });
      },
    }, (request) => answer(request, endpoints));

  let server: Deno.HttpServer<Deno.NetAddr>;
  try {
    server = host ? listen(host) : onEveryInterface(listen);
  } catch (cause) {
    const why = cause instanceof Deno.errors.AddrInUse ? "the port is already in use" : messageOf(cause);
    throw new Error(`Cannot listen on ${quote(address)}: ${why}`, { cause });
  }

  const { hostname, port: realPort } = server.addr;
  const bound = `${hostname.includes(":") ? `[${hostname}]` : hostname}:${realPort}`;
  log.info("Listening", { address: bound });
  return {
    address: bound,
    close() {
      // A graceful shutdown would wait for any client that never finishes its request.
      stop.abort();
      return server.finished;
    },
  };
}

function parseAddress(address: string): { host: string; port: number } {
  const parts = /^(?:\[(?<ipv6>[^\]]+)\]|(?<name>[^:[\]]*)):(?<port>\d{1,5})$/.exec(address)?.groups;
  if (!parts || Number(parts.port) > 65535) {
    throw new Error(`Cannot listen on ${quote(address)}: expected host:port, such as :9090 or [::1]:9090`);
  }
  return { host: parts.ipv6 ?? parts.name ?? "", port: Number(parts.port) };
}

/** Tries `::`, which accepts IPv4 connections too, and falls back to `0.0.0.0` if the kernel has no IPv6. */
function onEveryInterface<Server>(listen: (hostname: string) => Server): Server {
  try {
    return listen("::");
  } catch (error) {
    if (error instanceof Deno.errors.AddrInUse) throw error;
    return listen("0.0.0.0");
  }
}

function answer(request: Request, endpoints: Endpoints): Response {
  switch (URL.parse(request.url)?.pathname) {
    case "/metrics":
      return new Response(endpoints.metrics(), { headers: { "content-type": METRICS_TYPE } });
    case "/live":
      return new Response("alive");
    case "/healthz":
      return new Response("ok");
    case "/readyz": {
      const problems = endpoints.readiness();
      return problems.length === 0 ? new Response("ok") : new Response(problems.join("\n"), { status: 503 });
    }
    default:
      return new Response("not found", { status: 404 });
  }
}
