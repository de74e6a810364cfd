/** Every failure of a request, classified once. */

export type Failure =
  | "unauthorized" // 401
  | "forbidden" // 403
  | "not-found" // 404
  | "conflict" // 409, which includes "already exists"
  | "expired" // 410, or a version that the server has not reached: list again
  | "invalid" // 422, and any other 4xx
  | "throttled" // 429
  | "server" // 5xx, or a reply that is not what the API promises
  | "network" // no reply: refused, reset, TLS, a deadline, or credentials that could not be had
  | "aborted"; // by the caller's signal

export class ApiError extends Error {
  override readonly name = "ApiError";
  readonly failure: Failure;
  readonly status: number | undefined;
  readonly retryAfterMs: number | undefined;

  /** The message never quotes a successful reply's body, which could be a Secret. */
  constructor(
    failure: Failure,
    message: string,
    details: { status?: number; retryAfterMs?: number; cause?: unknown } = {},
  ) {
    super(message, { cause: details.cause });
    this.failure = failure;
    this.status = details.status;
    this.retryAfterMs = details.retryAfterMs;
  }
}

export function failedWith(error: unknown, ...failures: Failure[]): error is ApiError {
  return error instanceof ApiError && failures.includes(error.failure);
}

/** Whether a write that failed this way may have been applied all the same. */
export function mayHaveApplied(error: unknown): boolean {
  return failedWith(error, "server", "network", "aborted");
}

/** Resolves to `undefined` where the request fails in one of the given ways. */
export async function tolerating<T>(request: Promise<T>, ...failures: Failure[]): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (failedWith(error, ...failures)) return undefined;
    throw error;
  }
}
