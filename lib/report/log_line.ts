/** How one log entry is written. Whatever it holds, it takes one line and cannot steer a terminal. */

import { printable } from "../base/text.ts";

/** A field that is `undefined` is left out. */
export type Fields = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

export interface Entry {
  readonly timestamp: number;
  readonly level: string;
  readonly message: string;
  readonly fields: Fields;
}

const RESERVED_NAMES = new Set(["time", "level", "msg"]);
const NEEDS_NO_QUOTES = /^[\w./@^+-]+$/;

function pairsOf({ timestamp, level, message, fields }: Entry): (readonly [string, Fields[string]])[] {
  return [
    ["time", new Date(timestamp).toISOString()],
    ["level", level],
    ["msg", message],
    ...Object.entries(fields)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => [RESERVED_NAMES.has(name) ? `fields.${name}` : name, value] as const),
  ];
}

function word(text: string): string {
  return NEEDS_NO_QUOTES.test(text) ? text : JSON.stringify(text);
}

export const LINE_FORMATS = {
  text: (entry: Entry) => printable(pairsOf(entry).map(([name, value]) => `${name}=${word(String(value))}`).join(" ")),
  json: (entry: Entry) => printable(JSON.stringify(Object.fromEntries(pairsOf(entry)))),
};
