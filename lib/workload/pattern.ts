/** The items of a `reload` list: names, and RE2 patterns as Reloader anchors them. */

import { RE2JS } from "re2js";
import { detach } from "../base/memory.ts";

export const MAX_PATTERN_LENGTH = 256;
/** Bounds the compiled program: `{n}` copies what it repeats. */
export const MAX_EXPANDED_LENGTH = 1024;
/** A compiled pattern takes memory by its expanded length, plus a fixed amount. About 500 usual ones fit. */
const COMPILED_OVERHEAD = 32;
const MAX_COMPILED_WEIGHT = 24_000;

/**
 * Quoted text, an escape, a character class, a change of flags, a count, or any one character.
 * A class that is never closed runs to the end: failing there would backtrack through every way to read it.
 */
const TOKEN = /\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]?|\(\?[-a-zA-Z]*\)|\{(?:\d+,)?(\d+),?\}|./gs;
/** What matches nothing of its own, so that a count after it repeats what came before. */
const NO_ATOM = /^(?:[?*+]|\\Q\\E|\(\?.*)$/;
/** The text that every match starts with, where that is plain to see. */
const LITERAL_START = /^[-a-z0-9]*(?=\.[^|]*$)/;

/** No group goes around the pattern, because `*` and `*app` are valid only straight after `^`. */
function anchored(pattern: string): string {
  let depth = 0;
  const sides = pattern.replace(TOKEN, (token) => {
    if (token === "(") depth++;
    if (token === ")") depth--;
    return token === "|" && depth === 0 ? "$|^" : token;
  });
  return `^${sides}$`;
}

/** Its length with each count written out, which bounds the work for each character of a name. */
export function expandedLength(pattern: string): number {
  // The length of each group that is open, and of the last thing that a count would repeat.
  const open = [0];
  let last = 1;
  for (const [token, count] of pattern.matchAll(TOKEN)) {
    let added = token.startsWith("\\Q") ? token.length : 1;
    if (token === "(") open.push(0);
    if (count !== undefined) added = Math.max(1, last * (Number(count) - 1));
    else if (token === ")" && open.length > 1) added += open.pop() ?? 0;
    last = count !== undefined || NO_ATOM.test(token) ? last + added : added;
    open.push((open.pop() ?? 0) + added);
  }
  return open.reduce((sum, length) => sum + length);
}

/** Only for patterns so plain that each of their characters must appear in the name. */
function needsForeignCharacter(pattern: string): boolean {
  if (/[|?[\\]|\{0|[^.]\*/.test(pattern)) return false;
  return /[^-a-z0-9.*+(){}^$]/.test(pattern) || !/[.*+({^$]/.test(pattern);
}

type Compiled = RE2JS | { readonly problem: string };
/** Oldest first. */
const compiled = new Map<string, { readonly result: Compiled; readonly weight: number }>();
let compiledWeight = 0;

function compile(pattern: string): Compiled {
  if (needsForeignCharacter(pattern)) {
    return {
      problem: 'can match no name: names have only lower-case letters, digits, "-" and ".", and commas separate them',
    };
  }
  if (expandedLength(pattern) > MAX_EXPANDED_LENGTH) return { problem: "repeats too much to match a name" };
  // Unicode classes, and ranges beyond ASCII, take long to build. Names are ASCII.
  if (/\\[pP]|\\x\{|[^ -~]/.test(pattern)) return { problem: "reaches beyond ASCII, which no name does" };
  try {
    return RE2JS.compile(anchored(pattern));
  } catch (error) {
    return { problem: `is not a valid RE2 pattern (${error instanceof Error ? error.message : error})` };
  }
}

function cached(item: string): Compiled {
  if (item.length > MAX_PATTERN_LENGTH) return { problem: `is longer than ${MAX_PATTERN_LENGTH} characters` };
  const known = compiled.get(item);
  if (known) return known.result;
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

/** Completes the sentence "This item …". */
export function patternProblem(pattern: string): string | undefined {
  const result = cached(pattern);
  return result instanceof RE2JS ? undefined : result.problem;
}

export function matchesPattern(pattern: string, name: string): boolean {
  // A namespace may have more patterns than are kept compiled, and each is asked about every change.
  if (!name.startsWith(LITERAL_START.exec(pattern)?.[0] ?? "")) return false;
  const result = cached(pattern);
  return result instanceof RE2JS && result.matcher(name).find();
}
