/** The one way from a command to the terminal, so that nothing a user wrote can steer it. */

import { printable } from "../base/text.ts";
import type { Cell, Line, Tone } from "./outcome.ts";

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
