/** Matches source names against the RE2 patterns in a `reload` annotation. A pattern must match the whole name. */

import { RE2JS } from "re2js";
import { detach } from "../base/memory.ts";

export const MAX_PATTERN_LENGTH = 256;
/** Limits the size of a compiled pattern, in which `x{n}` becomes n copies of `x`. See `expandedLength`. */
export const MAX_EXPANDED_LENGTH = 1024;
/** The cache estimates a compiled pattern's memory, its weight, as its expanded length plus this overhead. */
const COMPILED_OVERHEAD = 32;
/** The total weight that the cache may hold: about 500 typical patterns. */
const MAX_COMPILED_WEIGHT = 24_000;

/**
 * Matches one token of a pattern: quoted text, an escape, a character class, a change of flags, a count such as
 * `{2,5}`, or any one character. An unclosed class extends to the end of the pattern. If it failed to match instead,
 * this expression would backtrack through every way to read it.
 */
const TOKEN = /\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]?|\(\?[-a-zA-Z]*\)|\{(?:\d+,)?(\d+),?\}|./gs;
/**
 * Tokens that match no text themselves: `?`, `*`, `+`, an empty quote and a change of flags. A count after one of them
 * repeats the preceding token too.
 */
const NO_ATOM = /^(?:[?*+]|\\Q\\E|\(\?.*)$/;
/** The literal prefix of a simple pattern, such as `app-` in `app-.*`. Every matching name starts with it. */
const LITERAL_PREFIX = /^[-a-z0-9]*(?=\.[^|]*$)/;

/**
 * Puts `^` and `$` around each top-level alternative. `^(?:pattern)$` would be simpler, but would reject `*` and
 * `*app`. Those work in Reloader, because RE2 accepts a `*` directly after `^`.
 */
function anchored(pattern: string): string {
  let depth = 0;
  const alternatives = pattern.replace(TOKEN, (token) => {
    if (token === "(") depth++;
    if (token === ")") depth--;
    return token === "|" && depth === 0 ? "$|^" : token;
  });
  return `^${alternatives}$`;
}

/**
 * The pattern's length with each count expanded, so that `a{3}` counts as `aaa`. This bounds the work that matching
 * does for each character of a name.
 */
export function expandedLength(pattern: string): number {
  // `openGroups` has the length so far of each unclosed group. `last` is the length of what a count would repeat.
  const openGroups = [0];
  let last = 1;
  for (const [token, count] of pattern.matchAll(TOKEN)) {
    let added = token.startsWith("\\Q") ? token.length : 1;
    if (token === "(") openGroups.push(0);
    if (count !== undefined) added = Math.max(1, last * (Number(count) - 1));
    else if (token === ")" && openGroups.length > 1) added += openGroups.pop() ?? 0;
    last = count !== undefined || NO_ATOM.test(token) ? last + added : added;
    openGroups.push((openGroups.pop() ?? 0) + added);
  }
  return openGroups.reduce((sum, length) => sum + length);
}

/**
 * True if the pattern requires a character that no object name has, or is plain text, which the caller has already
 * found not to be a name. Returns false for a pattern with alternatives, classes, escapes or optional parts, since not
 * all of its characters need appear in the name.
 */
function cannotMatchAnyName(pattern: string): boolean {
  if (/[|?[\\]|\{0|[^.]\*/.test(pattern)) return false;
  return /[^-a-z0-9.*+(){}^$]/.test(pattern) || !/[.*+({^$]/.test(pattern);
}

type Compiled = RE2JS | { readonly problem: string };
/** The cache of compiled patterns, in the order of insertion. The oldest is dropped first. */
const compiled = new Map<string, { readonly result: Compiled; readonly weight: number }>();
let compiledWeight = 0;

function compile(pattern: string): Compiled {
  if (cannotMatchAnyName(pattern)) {
    return {
      problem: 'can match no name: names have only lower-case letters, digits, "-" and ".", and commas separate them',
    };
  }
  if (expandedLength(pattern) > MAX_EXPANDED_LENGTH) return { problem: "repeats too much to match a name" };
  // RE2 is slow to compile Unicode classes and non-ASCII ranges, and object names are ASCII anyway.
  if (/\\[pP]|\\x\{|[^ -~]/.test(pattern)) {
    return { problem: "uses a character or class beyond ASCII, and names are always ASCII" };
  }
  try {
    return RE2JS.compile(anchored(pattern));
  } catch (error) {
    return { problem: `is not a valid RE2 pattern (${error instanceof Error ? error.message : error})` };
  }
}

function compileCached(item: string): Compiled {
  if (item.length > MAX_PATTERN_LENGTH) return { problem: `is longer than ${MAX_PATTERN_LENGTH} characters` };
  const hit = compiled.get(item);
  if (hit) return hit.result;
  const pattern = detach(item);
  const result = compile(pattern);
  const weight = COMPILED_OVERHEAD + (result instanceof RE2JS ? expandedLength(pattern) : 0);
  compiled.set(pattern, { result, weight });
  compiledWeight += weight;
  for (const [oldest, { weight }] of compiled) {
    if (compiledWeight <= MAX_COMPILED_WEIGHT) break;
    compiled.delete(oldest);
    compiledWeight -= weight;
  }
  return result;
}

/** Why the pattern is unusable, as a phrase that completes "This item ...". Undefined if it is usable. */
export function patternProblem(pattern: string): string | undefined {
  const result = compileCached(pattern);
  return result instanceof RE2JS ? undefined : result.problem;
}

export function matchesPattern(pattern: string, name: string): boolean {
  // Try the prefix first, to avoid compiling. Every pattern in a namespace is tested against every changed source, and
  // there may be more patterns than the cache holds.
  if (!name.startsWith(LITERAL_PREFIX.exec(pattern)?.[0] ?? "")) return false;
  const result = compileCached(pattern);
  return result instanceof RE2JS && result.matcher(name).find();
}
