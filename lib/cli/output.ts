/** The one way from a command to the terminal, so that nothing a user wrote can steer it. */

import { printable } from "../base/text.ts";

const COLOURS: Readonly<Record<Tone, number>> = { good: 32, bad: 31, wary: 33, strong: 1 };

const textOf = (cell: Cell): string => printable(typeof cell === "string" ? cell : cell.text);

function table(rows: readonly (readonly Cell[])[], colour: boolean): string[] {
  const widths: number[] = [];
  for (const row of rows) {
    row.slice(0, -1).forEach((cell, column) => widths[column] = Math.max(widths[column] ?? 0, textOf(cell).length));
  }
  return rows.map((row) =>
    row.map((cell, column) => {
      const text = textOf(cell);
      const padding = " ".repeat(Math.max(0, (widths[column] ?? 0) - text.length));
      return (colour && typeof cell !== "string" ? `\x1b[${COLOURS[cell.tone]}m${text}\x1b[0m` : text) + padding;
    }).join("  ").trimEnd()
  );
}

export function renderText(lines: readonly Line[], colour: boolean): string {
  const blocks: string[][] = [];
  let rows: (readonly Cell[])[] = [];
  for (const line of lines) {
    if (typeof line !== "string") rows.push(line);
    else {
      blocks.push(table(rows, colour), [printable(line)]);
      rows = [];
    }
  }
  return [...blocks, table(rows, colour)].flat().join("\n");
}

/** What `printable` writes are JSON's own escapes, so the value is unchanged. */
export function renderJson(value: object): string {
  return JSON.stringify(value, null, 2).split("\n").map(printable).join("\n");
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/** How a command ends. */

export const EXIT = {
  ok: 0,
  /** Something is stale, or wrong. */
  found: 1,
  /** The command itself could not run. */
  error: 2,
  /** Nothing was found, but not everything could be looked at. */
  incomplete: 3,
} as const;

/** Its message is all that the user needs. */
export class CommandError extends Error {
  override readonly name = "CommandError";
}

export type Tone = "good" | "bad" | "wary" | "strong";
/** Text as it came, from anyone. It is made printable on its way out. */
export type Cell = string | { readonly text: string; readonly tone: Tone };
/** A line, or a row. Rows that follow each other are aligned as a table. */
export type Line = string | readonly Cell[];

export interface CommandResult {
  readonly exit: number;
  readonly json: object;
  readonly lines: readonly Line[];
  /** What the answer assumes or leaves out. */
  readonly notes: readonly string[];
}
