/** The one error type for failed API requests. Callers branch on its `failure`, never on its message. */

/** Why a request failed. */
export type Failure =
  | "unauthorized" // 401
  | "forbidden" // 403
  | "not-found" // 404
  | "conflict" // 409, which includes "already exists"
  | "expired" // 410, or a resourceVersion that the server has not reached yet; the caller must list again
  | "invalid" // 422, and any other 4xx
  | "throttled" // 429
  | "server" // 5xx, or a malformed reply
  | "network" // no reply: a connection or TLS error, a timeout, or credentials that could not be read
  | "aborted"; // the caller's signal aborted, or the client was closed

export class ApiError extends Error {
  override readonly name = "ApiError";
  readonly failure: Failure;
  readonly status: number | undefined;
  readonly retryAfterMs: number | undefined;
  /** The server sent nothing for too long. */
  readonly isTimeout: boolean;

  /** `message` must not quote the body of a successful reply, because that could be a Secret. */
  constructor(
    failure: Failure,
    message: string,
    details: { status?: number; retryAfterMs?: number; isTimeout?: boolean; cause?: unknown } = {},
  ) {
    super(message, { cause: details.cause });
    this.failure = failure;
    this.status = details.status;
    this.retryAfterMs = details.retryAfterMs;
    this.isTimeout = details.isTimeout ?? false;
  }
}

export function failedWith(error: unknown, ...failures: Failure[]): error is ApiError {
  return error instanceof ApiError && failures.includes(error.failure);
}

/** Whether the API server may have applied a write even though the request failed with this error. */
export function mayHaveApplied(error: unknown): boolean {
  return failedWith(error, "server", "network", "aborted");
}

/** Awaits a request. If it fails with one of `failures`, resolves to `undefined` instead of rejecting. */
export async function ignoringFailures<T>(request: Promise<T>, ...failures: Failure[]): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (failedWith(error, ...failures)) return undefined;
    throw error;
  }
}
