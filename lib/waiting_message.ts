/** The message of a `Waiting` Event. The controller writes it, and the commands read it to learn why a roll waits. */

export interface WaitingMessage {
  readonly reason: string;
  readonly detail: string;
  /** When the wait ends, in Unix milliseconds, if that is known. */
  readonly until?: number | undefined;
}

export function detailWithEnd({ detail, until }: WaitingMessage): string {
  return until === undefined ? detail : `${detail} (until ${new Date(until).toISOString()})`;
}

export function formatWaitingMessage(wait: WaitingMessage): string {
  return `Roll is waiting (${wait.reason}): ${detailWithEnd(wait)}`;
}

/** Returns `undefined` for any other text. Ignores the changed sources that an Event lists after the message. */
export function parseWaitingMessage(text: string): WaitingMessage | undefined {
  const [, reason, detail, until] =
    /^Roll is waiting \(([a-z-]+)\): (.*?)(?: \(until (\S+)\))?(?:: (?:ConfigMap|Secret).*)?$/.exec(text) ?? [];
  if (reason === undefined || detail === undefined) return undefined;
  return { reason, detail, until: Date.parse(until ?? "") || undefined };
}
