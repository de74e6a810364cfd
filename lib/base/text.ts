/** Makes text that users wrote safe to show in a log line, an Event or a terminal. */

/** Controls, bidi and other invisible format characters, line and paragraph separators, and lone surrogates. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Cs}]/gu;

const SHORT_ESCAPES: Readonly<Record<string, string>> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function escape(character: string): string {
  return SHORT_ESCAPES[character] ??
    character.split("").map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`).join("");
}

/** `text` on one line, with every character that could steer a terminal or reorder text written as an escape. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, escape);
}

/** A printable JSON string of at most `maxLength` characters of `text`. It ends in `…` if some were left out. */
export function quote(text: string, maxLength = 80): string {
  // The cut must not split a surrogate pair.
  const shown = text.length > maxLength ? `${text.slice(0, maxLength).replace(/[\ud800-\udbff]$/, "")}…` : text;
  return printable(JSON.stringify(shown));
}

const MAX_TYPOS = 3;

/** The candidate that `word` most likely misspells, or none if all are far from it. Case is ignored. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  let best: string | undefined;
  let bestDistance = Math.min(MAX_TYPOS, Math.ceil(word.length / 3)) + 1;
  for (const candidate of candidates) {
    // The difference in length is a floor on the distance, so a huge word costs nothing.
    if (Math.abs(candidate.length - word.length) >= bestDistance) continue;
    const distance = editDistance(word.toLowerCase(), candidate.toLowerCase());
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance];
  }
  return best;
}

/** Insertions, deletions, substitutions and swaps of neighbours each count as one. */
function editDistance(a: string, b: string): number {
  let twoAbove: number[] = [];
  let above = Array.from({ length: b.length + 1 }, (_, column) => column);
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      row.push(Math.min(
        above[j]! + 1,
        row[j - 1]! + 1,
        above[j - 1]! + (a[i - 1] === b[j - 1] ? 0 : 1),
        swapped ? twoAbove[j - 2]! + 1 : Infinity,
      ));
    }
    [twoAbove, above] = [above, row];
  }
  return above[b.length]!;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The first few of `items`, and how many more there are. */
export function someOf<Item>(items: readonly Item[], limit: number, describe: (item: Item) => string): string {
  const shown = items.slice(0, limit).map(describe).join(", ");
  return items.length > limit ? `${shown} and ${items.length - limit} more` : shown;
}
