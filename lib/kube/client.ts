/** Requests to the API server. */

import { ApiError } from "../api/errors.ts";
import { errorOfReply } from "../api/status.ts";
import type { ApiRequest, FinishedRequest, KubeObject, StreamingApi } from "../api/types.ts";
import { type Clock, sleep } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import type { Credentials, Identity } from "./auth/identity.ts";
import { Connections } from "./connections.ts";
import { Deadline } from "./deadline.ts";
import { toWire, type WireRequest } from "./wire.ts";

/** Admission webhooks may take 30 s, and the server gives up on a write after 34 s. */
const DEFAULT_TIMEOUT_MS = 40_000;
/** Short waits are sat out here. Longer ones go to the caller, who has other work and a backoff of its own. */
const LONGEST_RETRY_AFTER_MS = 5_000;
const MOST_ATTEMPTS = 4;
const LONGEST_ERROR_BODY = 4 * 1024 * 1024;
const CHUNK_BYTES = 64 * 1024;
const NO_BYTES = new Uint8Array();

const encoder = new TextEncoder();

export interface KubeClientOptions {
  readonly clock: Clock;
  readonly userAgent: string;
  /** Refuses everything but GET, as "forbidden", without sending it. */
  readonly readOnly?: boolean;
  /** Called for every attempt. */
  readonly onRequest?: (report: FinishedRequest) => void;
}

/** One call, through all of its attempts. */
interface Exchange {
  readonly method: ApiRequest["method"];
  readonly wire: WireRequest;
  /** Names the call in errors. */
  readonly action: string;
  readonly deadline: Deadline;
}

export class KubeClient implements StreamingApi {
  readonly #credentials: Credentials;
  readonly #options: KubeClientOptions;
  readonly #host: string;
  readonly #connections: Connections;
  readonly #underWay = new Set<Exchange>();
  #closed = false;

  constructor(credentials: Credentials, options: KubeClientOptions) {
    this.#credentials = credentials;
    this.#options = options;
    this.#host = new URL(credentials.server).host;
    this.#connections = new Connections(credentials.proxy);
  }

  /** `timeoutMs` covers the whole call, retries included. */
  async request<Reply = KubeObject>(request: ApiRequest): Promise<Reply> {
    const exchange = this.#begin(request);
    try {
      const response = await this.#send(exchange);
      return parseReply(await exchange.deadline.race(response.text()), exchange.action) as Reply;
    } catch (error) {
      throw this.#failure(exchange, error);
    } finally {
      this.#end(exchange);
    }
  }

  /** `timeoutMs` is the longest silence. The first chunk is empty, and says that the server has accepted the request. */
  async *stream(request: ApiRequest): AsyncGenerator<Uint8Array> {
    const exchange = this.#begin(request);
    let body: ReadableStreamBYOBReader | undefined;
    try {
      body = (await this.#send(exchange)).body?.getReader({ mode: "byob" });
      yield NO_BYTES;
      // One buffer for the whole stream: a fresh one for each chunk piles up tens of megabytes between collections.
      for (let buffer = new ArrayBuffer(CHUNK_BYTES); body;) {
        exchange.deadline.extend();
        const { value: chunk, done } = await exchange.deadline.race(body.read(new Uint8Array(buffer)));
        if (done) return;
        buffer = chunk.buffer;
        yield chunk;
      }
    } catch (error) {
      throw this.#failure(exchange, error);
    } finally {
      this.#end(exchange);
      // This rejects only with an error that has been thrown above.
      await body?.cancel().catch(() => {});
    }
  }

  /** Aborts whatever is under way, and every later request. */
  close(): void {
    this.#closed = true;
    for (const { deadline } of this.#underWay) deadline.abort();
    this.#connections.discard();
  }

  #begin(request: ApiRequest): Exchange {
    const { method, timeoutMs = DEFAULT_TIMEOUT_MS, signal } = request;
    let wire: WireRequest;
    try {
      wire = toWire(request);
    } catch (cause) {
      throw cause instanceof ApiError ? cause : new ApiError("invalid", "The body cannot be sent as JSON", { cause });
    }
    const action = `${method} ${wire.path}`;
    if (this.#closed) throw new ApiError("aborted", `${action}: the client is closed`);
    if (this.#options.readOnly && method !== "GET") throw new ApiError("forbidden", `${action}: this run is read-only`);
    const exchange = { method, wire, action, deadline: new Deadline(this.#options.clock, timeoutMs, signal) };
    this.#underWay.add(exchange);
    return exchange;
  }

  #end(exchange: Exchange): void {
    exchange.deadline.release();
    this.#underWay.delete(exchange);
  }

  /** Resolves to a successful reply. Only what certainly had no effect is sent again. */
  async #send(exchange: Exchange): Promise<Response> {
    const { deadline } = exchange;
    for (let attempt = 1;; attempt++) {
      const mayRetry = attempt < MOST_ATTEMPTS;
      const identity = await deadline.race(this.#credentials.current());
      let response: Response;
      try {
        response = await this.#fetch(exchange, identity);
      } catch (error) {
        if (isCertificateFailure(error) && await this.#rotated(identity, deadline) && mayRetry) continue;
        throw error;
      }
      if (response.ok) return response;

      const error = errorOfReply(exchange.action, response, await readRefusal(response));
      if (error.failure === "unauthorized" && attempt === 1 && await this.#rotated(identity, deadline)) continue;
      const harmless = error.failure === "throttled" || error.failure === "server" && exchange.method === "GET";
      const waitMs = error.retryAfterMs ?? Infinity;
      if (!mayRetry || !harmless || waitMs > LONGEST_RETRY_AFTER_MS || waitMs >= deadline.leftMs) throw error;
      await sleep(this.#options.clock, waitMs, deadline.signal);
    }
  }

  async #fetch({ method, wire, deadline }: Exchange, identity: Identity): Promise<Response> {
    const { clock, userAgent, onRequest } = this.#options;
    deadline.signal.throwIfAborted();
    const startedAt = clock.monotonic();
    let code = "<error>";
    try {
      const response = await fetch(this.#credentials.server + wire.path + wire.search, {
        method,
        headers: { ...wire.headers, ...identity.headers, "user-agent": userAgent },
        body: wire.body === undefined ? undefined : sendOnce(wire.body),
        redirect: "manual",
        signal: deadline.signal,
        client: this.#connections.for(identity),
      });
      code = String(response.status);
      return response;
    } finally {
      onRequest?.({ method, host: this.#host, code, durationMs: clock.monotonic() - startedAt });
    }
  }

  /** Reads the credentials again, and says whether they differ from those that failed. */
  async #rotated(failed: Identity, deadline: Deadline): Promise<boolean> {
    this.#credentials.distrust(failed);
    const { headers, ca, cert } = await deadline.race(this.#credentials.current());
    return headers.authorization !== failed.headers.authorization || ca !== failed.ca || cert !== failed.cert;
  }

  #failure({ action, deadline }: Exchange, cause: unknown): ApiError {
    if (cause instanceof ApiError) return cause;
    if (deadline.signal.aborted && !deadline.expired) return new ApiError("aborted", `${action}: aborted`);
    // Whatever killed this connection has probably killed the idle ones too.
    this.#connections.discard();
    const reason = deadline.expired
      ? `no reply from ${this.#host} for ${deadline.timeoutMs / 1000} s`
      : reasonOf(cause);
    return new ApiError("network", `${action}: ${reason}`, { cause });
  }
}

/**
 * When a reused connection closes without a reply, `fetch` sends the request again unless its body is a stream.
 * A write would then apply twice, or be refused by its own precondition and look as if it had never applied.
 */
function sendOnce(body: string): ReadableStream<Uint8Array> {
  return new ReadableStream({
    start(stream) {
      stream.enqueue(encoder.encode(body));
      stream.close();
    },
  });
}

function parseReply(text: string, action: string): unknown {
  try {
    const reply: unknown = JSON.parse(text);
    if (typeof reply === "object" && reply !== null) return reply;
  } catch {
    // The parser's own error quotes the text, so it is not kept even as a cause.
  }
  throw new ApiError("server", `${action}: the reply is not a JSON object`);
}

/** The status says what happened, so a body that breaks off or never ends is no further failure. */
async function readRefusal(response: Response): Promise<string> {
  const decoder = new TextDecoder();
  let text = "";
  try {
    for await (const chunk of response.body ?? []) {
      text += decoder.decode(chunk, { stream: true });
      if (text.length > LONGEST_ERROR_BODY) break;
    }
  } catch {
    // What has arrived is enough.
  }
  return text + decoder.decode();
}

/** `fetch` says only "fetch failed". Its cause has the reason, after a copy of the URL. */
function reasonOf(error: unknown): string {
  const detailed = error instanceof TypeError && error.cause ? error.cause : error;
  return messageOf(detailed).replace(/^error sending request.*? \(?https?:\/\/([^/\s]+)\S*?(?: \(\S+\))?\)?: /, "$1: ");
}

/** Either side refused the other's certificate, so the request was never read. */
function isCertificateFailure(error: unknown): boolean {
  return /invalid peer certificate|fatal alert: (\w*Certificate|UnknownCA)/.test(reasonOf(error));
}
