/** Label selectors, in the syntax and with the meaning that the API server gives them. */

import { quote } from "../base/text.ts";
import { isLabelValue, isQualifiedName } from "./names.ts";

export type Operator = "exists" | "absent" | "in" | "notin" | ">" | "<";

/** One term of a selector. `k=v` is stored as `in` with one value, and `k!=v` as `notin` with one value. */
export interface Requirement {
  readonly key: string;
  readonly operator: Operator;
  readonly values: readonly string[];
}

/** Every requirement must hold, so the empty selector matches everything. */
export type Selector = readonly Requirement[];

export class SelectorError extends Error {
  override readonly name = "SelectorError";
}

/** Splits a selector into trimmed terms. A comma inside parentheses, as in `k in (a,b)`, does not split. */
export function selectorTerms(text: string): string[] {
  if (text.trim() === "") return [];
  const terms: string[] = [];
  let start = 0;
  let inSet = false;
  for (const { 0: mark, index } of text.matchAll(/[(),]/g)) {
    if (mark !== ",") inSet = mark === "(";
    else if (!inSet) {
      terms.push(text.slice(start, index).trim());
      start = index + 1;
    }
  }
  return [...terms, text.slice(start).trim()];
}

/** @throws {SelectorError} if the selector is invalid. The message quotes the invalid part. */
export function parseSelector(text: string): Selector {
  return selectorTerms(text).map((term) => validated(parseTerm(term)));
}

function parseTerm(term: string): Requirement {
  if (term === "") throw new SelectorError("a comma has no term beside it");
  if (term.startsWith("!")) return { key: term.slice(1).trim(), operator: "absent", values: [] };
  const key = /^[^\s=!<>()]*/.exec(term)![0];
  const rest = term.slice(key.length).trim();
  if (rest === "") return { key, operator: "exists", values: [] };

  const set = /^(in|notin)\s*\(([^()]*)\)$/.exec(rest);
  if (set) return { key, operator: set[1] as Operator, values: set[2]!.split(",").map((value) => value.trim()) };

  const sign = /^(==|!=|[=<>])/.exec(rest)?.[0];
  if (!sign) throw new SelectorError(`${quote(term)} is none of k, !k, k=v, k!=v, k in (a,b), k notin (a,b), k>1, k<1`);
  const operator = sign === "<" || sign === ">" ? sign : sign === "!=" ? "notin" : "in";
  return { key, operator, values: [rest.slice(sign.length).trim()] };
}

function validated({ key, operator, values }: Requirement): Requirement {
  if (!isQualifiedName(key)) throw new SelectorError(`${quote(key)} is not a label key`);
  for (const value of values) {
    if (!isLabelValue(value)) throw new SelectorError(`${quote(value)} is not a label value`);
    if ((operator === "<" || operator === ">") && integer(value) === undefined) {
      throw new SelectorError(`${quote(value)} is not an integer`);
    }
  }
  // Duplicates are removed because the API server rejects a set that ends in two empty values, as in `k in (a,,)`.
  return { key, operator, values: [...new Set(values)] };
}

function integer(text: string | undefined): bigint | undefined {
  return text !== undefined && /^\d+$/.test(text) && BigInt(text) < 2n ** 63n ? BigInt(text) : undefined;
}

export function formatSelector(selector: Selector): string {
  return selector.map(formatRequirement).join(",");
}

function formatRequirement({ key, operator, values }: Requirement): string {
  switch (operator) {
    case "exists":
      return key;
    case "absent":
      return `!${key}`;
    case ">":
    case "<":
      return `${key}${operator}${values[0]}`;
    case "in":
    case "notin":
      if (values.length === 1) return `${key}${operator === "in" ? "=" : "!="}${values[0]}`;
      return `${key} ${operator} (${values.join(",")})`;
  }
}

export function matchesSelector(selector: Selector, labels: Readonly<Record<string, string>> = {}): boolean {
  return selector.every((requirement) =>
    matchesRequirement(requirement, Object.hasOwn(labels, requirement.key) ? labels[requirement.key] : undefined)
  );
}

function matchesRequirement({ operator, values }: Requirement, label: string | undefined): boolean {
  switch (operator) {
    case "exists":
      return label !== undefined;
    case "absent":
      return label === undefined;
    case "in":
      return label !== undefined && values.includes(label);
    case "notin":
      return label === undefined || !values.includes(label);
    case ">":
    case "<": {
      const [actual, bound] = [integer(label), integer(values[0])];
      return actual !== undefined && bound !== undefined && (operator === ">" ? actual > bound : actual < bound);
    }
  }
}

/**
 * The `labelSelector` parameter that selects the objects with all these labels. An empty map gives "", which selects
 * every object.
 * @throws {SelectorError} if a label is invalid, which a custom resource allows. Skipping that label instead would
 * select too many objects.
 */
export function selectorText(matchLabels: Readonly<Record<string, string>>): string {
  return formatSelector(
    Object.entries(matchLabels).map(([key, value]) => validated({ key, operator: "in", values: [value] })),
  );
}
