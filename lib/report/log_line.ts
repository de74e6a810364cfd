/**
 * Formats a log entry as one line. Control characters are escaped, so no value can add a line or control a terminal.
 */

import { printable } from "../base/text.ts";

/** A field that is `undefined` is left out. */
export type Fields = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

export interface LogEntry {
  readonly timestamp: number;
  readonly level: string;
  readonly message: string;
  readonly fields: Fields;
}

const RESERVED_NAMES = new Set(["time", "level", "msg"]);
const NEEDS_NO_QUOTES = /^[\w./@^+-]+$/;

function pairsOf({ timestamp, level, message, fields }: LogEntry): (readonly [string, Fields[string]])[] {
  return [
    ["time", new Date(timestamp).toISOString()],
    ["level", level],
    ["msg", message],
    ...Object.entries(fields)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => [RESERVED_NAMES.has(name) ? `fields.${name}` : name, value] as const),
  ];
}

function quoteIfNeeded(text: string): string {
  return NEEDS_NO_QUOTES.test(text) ? text : JSON.stringify(text);
}

export const LINE_FORMATS = {
  text: (entry: LogEntry) =>
    printable(pairsOf(entry).map(([name, value]) => `${name}=${quoteIfNeeded(String(value))}`).join(" ")),
  json: (entry: LogEntry) => printable(JSON.stringify(Object.fromEntries(pairsOf(entry)))),
};
