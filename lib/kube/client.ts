/** The HTTP client for the API server: it adds credentials, applies timeouts, and retries where that is safe. */

import { ApiError } from "../api/errors.ts";
import { errorOfReply } from "../api/status.ts";
import type {
  ApiRequest,
  ExecReply,
  FinishedRequest,
  KubeObject,
  Mismatch,
  ProxyReply,
  StreamingApi,
} from "../api/types.ts";
import { type Clock, sleep } from "../base/clock.ts";
import { parseOrUndefined, textAt } from "../base/json.ts";
import { messageOf } from "../base/text.ts";
import type { Credentials, HttpReply, Identity } from "./auth/identity.ts";
import { Connections } from "./connections.ts";
import { Deadline } from "./deadline.ts";
import { awaitExit, EXEC_PROTOCOL } from "./exec.ts";
import { ServerClock } from "./server_clock.ts";
import { toWire, type WireRequest } from "./wire.ts";

/** Admission webhooks may take 30 s, and the server gives up on a write after 34 s. */
const DEFAULT_TIMEOUT_MS = 40_000;
/**
 * The client itself waits out a Retry-After up to this long. For a longer one it throws, because the caller has other
 * work to do and its own backoff.
 */
const LONGEST_RETRY_AFTER_MS = 5_000;
const MAX_ATTEMPTS = 4;
const LONGEST_ERROR_BODY = 4 * 1024 * 1024;
const LONGEST_STATUS = 4096;
/** A stream's buffer starts small, because most watches are idle, and grows each time that a chunk fills it. */
const SMALLEST_CHUNK_BYTES = 1024;
const LARGEST_CHUNK_BYTES = 64 * 1024;
const NO_BYTES = new Uint8Array();

/** The API server reports these only in the words of Go's HTTP client. 0x15 0x03 begins a TLS alert. */
const MISMATCHES: readonly (readonly [Mismatch, RegExp])[] = [
  ["speaks-tls", /malformed HTTP response "\\x15\\x03/],
  ["speaks-http", /HTTP response to HTTPS client|does not look like a TLS handshake/],
  ["refuses-handshake", /remote error: tls/],
];

/**
 * Matches `"managedFields":[…]` as the API server writes it, without spaces. A user can put that field into a pod
 * template, with another list inside. The pattern does not match such a field, so the client leaves it as it is.
 */
const MANAGED_FIELDS = /([{,]"managedFields":\[)[^"[\]]*(?:"[^"\\]*(?:\\.[^"\\]*)*"[^"[\]]*)*\]/g;

const encoder = new TextEncoder();

export interface KubeClientOptions {
  readonly clock: Clock;
  readonly userAgent: string;
  /** If true, every request but a GET fails as "forbidden" without being sent. */
  readonly readOnly?: boolean;
  /** Replaces the timeout of every request but a watch. */
  readonly requestTimeoutMs?: number | undefined;
  /** Called after each HTTP request, retries included, but not after a call to a pod. */
  readonly onRequest?: (report: FinishedRequest) => void;
}

/** One call of `request` or `stream`. With retries, it may take several HTTP requests. */
interface Call {
  readonly method: ApiRequest["method"];
  readonly wire: WireRequest;
  /** The method and path, with which error messages begin. */
  readonly action: string;
  readonly deadline: Deadline;
  readonly sharesConnection: boolean;
  /** The request goes through `pods/proxy` or `pods/exec`, so a tenant's pod may have written any part of the reply. */
  readonly isToPod: boolean;
}

export class KubeClient implements StreamingApi {
  readonly #credentials: Credentials;
  readonly #options: KubeClientOptions;
  readonly #host: string;
  readonly #connections = new Connections();
  readonly #inFlight = new Set<Call>();
  readonly #serverClock = new ServerClock();
  #closed = false;

  constructor(credentials: Credentials, options: KubeClientOptions) {
    this.#credentials = credentials;
    this.#options = options;
    this.#host = new URL(credentials.server).host;
  }

  /** `timeoutMs` covers the whole call, retries included. */
  async request<Reply = KubeObject>(request: ApiRequest): Promise<Reply> {
    const call = this.#begin(request);
    try {
      if (request.exec) return await this.#exec(call) as Reply;
      if (call.isToPod) return await this.#sendToPod(call) as Reply;
      const response = await this.#send(call);
      const text = await call.deadline.race(response.text());
      return parseReply(request.skipsManagedFields ? text.replace(MANAGED_FIELDS, "$1]") : text, call.action) as Reply;
    } catch (error) {
      throw this.#toApiError(call, error);
    } finally {
      this.#end(call);
    }
  }

  /**
   * Here `timeoutMs` is the longest wait for the next chunk. The first chunk is always empty: it shows the caller that
   * the server has accepted the request.
   */
  async *stream(request: ApiRequest): AsyncGenerator<Uint8Array> {
    const call = this.#begin(request);
    let body: ReadableStreamBYOBReader | undefined;
    try {
      body = (await this.#send(call)).body?.getReader({ mode: "byob" });
      yield NO_BYTES;
      // All chunks share one buffer. A new one for each would double the CPU time of reading a list.
      for (let buffer = new ArrayBuffer(SMALLEST_CHUNK_BYTES); body;) {
        call.deadline.extend();
        // The API server sends a list in pieces of a few kilobytes. Only a watch needs each piece at once.
        const min = request.isWatch ? 1 : buffer.byteLength;
        const { value: chunk, done } = await call.deadline.race(body.read(new Uint8Array(buffer), { min }));
        if (chunk?.length) yield chunk;
        if (done) return;
        const grows = chunk.length === chunk.buffer.byteLength && chunk.length < LARGEST_CHUNK_BYTES;
        buffer = grows ? new ArrayBuffer(8 * chunk.length) : chunk.buffer;
      }
    } catch (error) {
      throw this.#toApiError(call, error);
    } finally {
      this.#end(call);
      // `cancel` rejects only if the stream has failed, and the `catch` above has already thrown that error.
      await body?.cancel().catch(() => {});
    }
  }

  /** Aborts the requests in flight. Every later request fails as "aborted". */
  close(): void {
    this.#closed = true;
    for (const { deadline } of this.#inFlight) deadline.abort();
    this.#connections.discard();
  }

  serverTime(): number | undefined {
    return this.#serverClock.latestAt(this.#options.clock.monotonic());
  }

  #begin(request: ApiRequest): Call {
    const { method, signal, isWatch } = request;
    const timeoutMs = (isWatch ? undefined : this.#options.requestTimeoutMs) ?? request.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    let wire: WireRequest;
    try {
      wire = toWire(request);
    } catch (cause) {
      throw cause instanceof ApiError ? cause : new ApiError("invalid", "The body cannot be sent as JSON", { cause });
    }
    const action = `${method} ${wire.path}`;
    if (this.#closed) throw new ApiError("aborted", `${action}: the client is closed`);
    if (this.#options.readOnly && method !== "GET") throw new ApiError("forbidden", `${action}: this run is read-only`);
    const deadline = new Deadline(this.#options.clock, timeoutMs, signal);
    const sharesConnection = Boolean(isWatch && request.namespace);
    const isToPod = request.proxyPath !== undefined || request.exec !== undefined;
    const call = { method, wire, action, deadline, sharesConnection, isToPod };
    this.#inFlight.add(call);
    return call;
  }

  #end(call: Call): void {
    call.deadline.release();
    this.#connections.release(call.deadline);
    this.#inFlight.delete(call);
  }

  /** Resolves to a 2xx response. It retries a request only if the failed attempt certainly changed nothing. */
  async #send(call: Call): Promise<HttpReply> {
    const { deadline } = call;
    for (let attempt = 1;; attempt++) {
      const mayRetry = attempt < MAX_ATTEMPTS;
      const identity = await deadline.race(this.#credentials.current());
      let response: HttpReply;
      try {
        response = await this.#askServer(call, identity);
      } catch (error) {
        if (isCertificateFailure(error) && await this.#credentialsChanged(identity, deadline) && mayRetry) continue;
        throw error;
      }
      if (response.ok) return response;

      const error = errorOfReply(call.action, response, await readErrorBody(response, deadline, LONGEST_ERROR_BODY));
      if (error.failure === "unauthorized" && attempt === 1 && await this.#credentialsChanged(identity, deadline)) {
        continue;
      }
      const safeToRepeat = error.failure === "throttled" || error.failure === "server" && call.method === "GET";
      const waitMs = error.retryAfterMs ?? Infinity;
      if (!mayRetry || !safeToRepeat || waitMs > LONGEST_RETRY_AFTER_MS || waitMs >= deadline.leftMs) throw error;
      await sleep(this.#options.clock, waitMs, deadline.signal);
    }
  }

  /**
   * Takes nothing from the reply but a `ProxyReply`. So a pod causes no retry and no new login, and moves neither the
   * estimate of the server's clock nor the metrics of the server's requests.
   */
  async #sendToPod(call: Call): Promise<ProxyReply> {
    const response = await this.#fetch(call, await call.deadline.race(this.#credentials.current()));
    const { status } = response;
    const body = await readErrorBody(response, call.deadline, status < 400 ? 0 : LONGEST_STATUS);
    const json = parseOrUndefined(body);
    if (textAt(json, "kind") !== "Status") return { status, hasStatusBody: false };
    const mismatch = MISMATCHES.find(([, sign]) => sign.test(textAt(json, "message") ?? ""))?.[0];
    return { status, hasStatusBody: true, mismatch };
  }

  /** Runs a command in a pod. The client takes only the exit code from the reply, and never retries the command. */
  async #exec({ wire, deadline }: Call): Promise<ExecReply> {
    const identity = await deadline.race(this.#credentials.current());
    const url = this.#credentials.server.replace(/^http/, "ws") + wire.path + wire.search;
    const headers = { ...identity.headers, "user-agent": this.#options.userAgent };
    const socket = identity.openSocket
      ? await identity.openSocket(url, EXEC_PROTOCOL, headers)
      : new WebSocket(url, { protocols: [EXEC_PROTOCOL], headers, client: this.#connections.forPod(identity) });
    try {
      return await awaitExit(socket, deadline);
    } finally {
      socket.close();
    }
  }

  /** One HTTP request that the API server answers itself. */
  async #askServer(call: Call, identity: Identity): Promise<HttpReply> {
    const { clock, onRequest } = this.#options;
    call.deadline.signal.throwIfAborted();
    const startedAt = clock.monotonic();
    let code = "<error>";
    try {
      const response = await this.#fetch(call, identity);
      code = String(response.status);
      this.#serverClock.observe(response.headers.get("date"), startedAt, clock.monotonic());
      return response;
    } finally {
      onRequest?.({ method: call.method, host: this.#host, code, durationMs: clock.monotonic() - startedAt });
    }
  }

  #fetch(call: Call, identity: Identity): Promise<HttpReply> {
    const { method, wire, deadline, isToPod } = call;
    deadline.signal.throwIfAborted();
    const url = this.#credentials.server + wire.path + wire.search;
    const headers = { ...wire.headers, ...identity.headers, "user-agent": this.#options.userAgent };
    const init = { method, headers, signal: deadline.signal };
    if (identity.send) return deadline.race(identity.send(url, { ...init, body: wire.body, isToPod }));
    const body = wire.body === undefined ? undefined : sendOnce(wire.body);
    return fetch(url, { ...init, body, redirect: "manual", client: this.#httpClientFor(call, identity) });
  }

  #httpClientFor({ isToPod, sharesConnection, deadline }: Call, identity: Identity): Deno.HttpClient {
    if (isToPod) return this.#connections.forPod(identity);
    return sharesConnection ? this.#connections.forWatch(identity, deadline) : this.#connections.for(identity);
  }

  /** Reads the credentials again, and says whether they differ from those that failed. */
  async #credentialsChanged(failed: Identity, deadline: Deadline): Promise<boolean> {
    this.#credentials.invalidate(failed);
    const { headers, ca, cert } = await deadline.race(this.#credentials.current());
    return headers.authorization !== failed.headers.authorization || ca !== failed.ca || cert !== failed.cert;
  }

  #toApiError({ action, deadline, isToPod }: Call, cause: unknown): ApiError {
    if (cause instanceof ApiError) return cause;
    if (deadline.signal.aborted && !deadline.expired) return new ApiError("aborted", `${action}: aborted`);
    // A pod can break or stall its own reply, and `cause` may quote that reply.
    if (isToPod) return new ApiError("network", `${action}: no valid reply`, { isTimeout: deadline.expired });
    // Whatever broke this connection has probably broken the idle ones too.
    this.#connections.discard();
    const reason = deadline.expired
      ? `no reply from ${this.#host} for ${deadline.timeoutMs / 1000} s`
      : reasonOf(cause);
    return new ApiError("network", `${action}: ${reason}`, { cause, isTimeout: deadline.expired });
  }
}

/**
 * Wraps a body in a stream, so that `fetch` cannot send it twice. When a reused connection closes without a reply,
 * `fetch` silently resends any other body. A write would then apply twice, or fail its own precondition the second time
 * and look as if it had never applied.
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
    // The error from `JSON.parse` quotes the reply, which could be a Secret, so it is not kept even as a cause.
  }
  throw new ApiError("server", `${action}: the reply is not a JSON object`);
}

/**
 * Reads the body of an error reply until it has `limit` characters or the deadline passes, and drops the rest. It never
 * throws, even if the body breaks off, because the HTTP status already says why the request failed.
 */
async function readErrorBody({ body }: HttpReply, deadline: Deadline, limit: number): Promise<string> {
  const reader = body?.getReader();
  const decoder = new TextDecoder();
  let text = "";
  try {
    while (reader && text.length < limit) {
      const { value: chunk, done } = await deadline.race(reader.read());
      if (done) break;
      text += decoder.decode(chunk, { stream: true });
    }
  } catch {
    // Return the part that has arrived.
  }
  // `cancel` rejects only if the body has broken off.
  await reader?.cancel().catch(() => {});
  return text + decoder.decode();
}

/** Why `fetch` failed. Its own message is only "fetch failed"; the reason is in its `cause`, after the URL. */
function reasonOf(error: unknown): string {
  const detailed = error instanceof TypeError && error.cause ? error.cause : error;
  return messageOf(detailed).replace(/^error sending request.*? \(?https?:\/\/([^/\s]+)\S*?(?: \(\S+\))?\)?: /, "$1: ");
}

/** Whether the client or the server rejected the other's certificate. If so, the server never read the request. */
function isCertificateFailure(error: unknown): boolean {
  return /invalid peer certificate|unable to verify|self.signed|fatal alert: (\w*Certificate|UnknownCA)/.test(
    reasonOf(error),
  );
}
