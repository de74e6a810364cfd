/** Reloader's flag library, pflag, reads a list flag as the first record of a CSV text. This file does the same. */

const FIELD = /(?:"([^"]*(?:""[^"]*)*)"|([^",\n]*?))(,|\r?\n|\r?$)/y;

/** Returns the fields of the first record and the text after it, or undefined if a double quote is misplaced. */
export function parseCsvRecord(text: string): { fields: string[]; rest: string } | undefined {
  const record = text.replace(/^[\r\n]+/, "");
  const fields: string[] = [];
  if (record === "") return { fields, rest: "" };
  FIELD.lastIndex = 0;
  while (true) {
    const match = FIELD.exec(record);
    if (!match) return undefined;
    fields.push(match[2] ?? match[1]!.replaceAll('""', '"'));
    if (match[3] !== ",") return { fields, rest: record.slice(FIELD.lastIndex) };
  }
}
