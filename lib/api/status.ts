/** Turns the API server's error replies, and the ERROR events of a watch, into `ApiError`s. */

import { ApiError, type Failure } from "./errors.ts";

/** Longer messages are cut, because the API server's message for a bad patch can quote the whole object. */
const LONGEST_MESSAGE = 1024;

const FAILURE_BY_STATUS: Readonly<Record<number, Failure>> = {
  401: "unauthorized",
  403: "forbidden",
  404: "not-found",
  409: "conflict",
  410: "expired",
  429: "throttled",
};

/** The fields that reroll reads from a Kubernetes `Status`. Nothing has checked their types yet. */
interface Status {
  readonly code?: unknown;
  readonly message?: unknown;
  readonly details?: { readonly retryAfterSeconds?: unknown; readonly causes?: unknown } | null;
}

function classify(code: number, message: string, causes: unknown): Failure {
  const tooLarge = Array.isArray(causes) && causes.some((cause) => cause?.reason === "ResourceVersionTooLarge");
  if (tooLarge || code === 504 && message.includes("Too large resource version")) return "expired";
  return FAILURE_BY_STATUS[code] ?? (code >= 400 && code < 500 ? "invalid" : "server");
}

function errorOf(action: string, code: number, status: Status, retryAfter?: string | null): ApiError {
  const message = typeof status.message === "string" ? status.message.trim() : "";
  const shown = message.length > LONGEST_MESSAGE ? `${message.slice(0, LONGEST_MESSAGE)}…` : message;
  const seconds = String(retryAfter ?? status.details?.retryAfterSeconds);
  return new ApiError(classify(code, message, status.details?.causes), `${action}: ${code} ${shown}`.trim(), {
    status: code,
    retryAfterMs: /^\d{1,9}$/.test(seconds) ? Number(seconds) * 1000 : undefined,
  });
}

/** The error for a watch's ERROR event, whose `object` is a Status. */
export function errorOfEvent(action: string, object: unknown): ApiError {
  const status: Status = object ?? {};
  return errorOf(action, typeof status.code === "number" ? status.code : 500, status);
}

/**
 * The error for a reply whose HTTP status is not 2xx. The body is usually a Status, or plain text when API Priority and
 * Fairness rejects the request. Any other body, such as a proxy's HTML page, is left out of the message.
 */
export function errorOfReply(action: string, reply: Pick<Response, "status" | "headers">, body: string): ApiError {
  let status: Status;
  try {
    status = JSON.parse(body) ?? {};
  } catch {
    status = reply.headers.get("content-type")?.startsWith("text/plain") ? { message: body } : {};
  }
  if (reply.status < 400) status = { message: "is a redirect, and those are not followed" };
  return errorOf(action, reply.status, status, reply.headers.get("retry-after"));
}
