/** Durations as Go writes them: `90s`, `1h30m`, `1.5s`, `0`. */

const UNIT_NANOSECONDS: Readonly<Record<string, number>> = {
  ns: 1,
  us: 1e3,
  "\u00b5s": 1e3,
  "\u03bcs": 1e3,
  ms: 1e6,
  s: 1e9,
  m: 60e9,
  h: 3600e9,
};

const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|[u\u00b5\u03bc]s|ms|s|m|h)/y;

/** Returns milliseconds, which may be negative or fractional, or undefined if Go's `time.ParseDuration` would fail. */
export function parseDuration(text: string): number | undefined {
  const terms = text.replace(/^[+-]/, "");
  if (terms === "0") return 0;
  let nanoseconds = 0;
  TERM.lastIndex = 0;
  do {
    const term = TERM.exec(terms);
    if (!term) return undefined;
    nanoseconds += Math.round(Number(term[1]) * UNIT_NANOSECONDS[term[2]!]!);
  } while (TERM.lastIndex < terms.length);
  if (nanoseconds > 2 ** 63) return undefined;
  return (text.startsWith("-") && nanoseconds > 0 ? -nanoseconds : nanoseconds) / 1e6;
}

/** The inverse of `parseDuration`. It leaves out units that are zero: `5m`, `1h30m`, `250ms`. */
export function formatDuration(ms: number): string {
  if (ms < 0) return `-${formatDuration(-ms)}`;
  if (ms === 0) return "0s";
  if (ms < 1000) return `${Number(ms.toFixed(6))}ms`;
  const hours = Math.floor(ms / 3_600_000);
  const minutes = Math.floor(ms % 3_600_000 / 60_000);
  const seconds = Number((ms % 60_000 / 1000).toFixed(9));
  return `${hours ? `${hours}h` : ""}${minutes ? `${minutes}m` : ""}${seconds ? `${seconds}s` : ""}`;
}
