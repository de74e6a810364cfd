/** The body of an alert or a webhook call, and the error for a failed attempt to send it. */

export interface Payload {
  readonly contentType: string;
  readonly body: string;
}

export function json(body: unknown): Payload {
  return { contentType: "application/json", body: JSON.stringify(body) };
}

export function plainText(body: string): Payload {
  return { contentType: "text/plain; charset=utf-8", body };
}

/**
 * A failure to send. The message is logged, so it never holds any part of a URL: even the host name can be a secret.
 */
export class SendError extends Error {
  override readonly name = "SendError";
}
