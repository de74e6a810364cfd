/** Checks reroll's and Reloader's keys where nothing shows which object they will end up on, as in Helm values. */

import { isObject } from "../../base/json.ts";
import { quote } from "../../base/text.ts";
import { isPolicyKey, readPolicyOverrides } from "../../options/overrides.ts";
import type { Settings } from "../../options/settings.ts";
import { readFollowRules } from "../../workload/follow_rules.ts";
import { KINDS } from "../../workload/kinds.ts";
import { findKeyMistakes, isKnownKey } from "../../workload/mistakes.ts";

/** A value that another tool fills in: `${NAME}`, `$(NAME)` or `{{ … }}`. */
export const hasVariable = (value: unknown): boolean => typeof value === "string" && /\$[{(]|\{\{/.test(value);

export const isOurKey = (key: string, settings: Settings): boolean =>
  /reloader\.stakater\.com\/|^reroll\.dev\/|^wave\.pusher\.com\//.test(key) || isKnownKey(key, settings);

/** YAML reads an unquoted `true` or `5` as a boolean or a number, and the API server then rejects the whole object. */
export function nonStringMistake(key: string, value: unknown): string {
  const fix = typeof value === "object"
    ? "write one string, with commas between the names"
    : `write "${value}", in quotes`;
  return `${quote(key)} has a value that is not a string, which the API server refuses: ${fix}`;
}

/** The mistakes in one key and its value. Of a value with a variable in it, nothing is checked. */
export function lintPair(key: string, value: string, settings: Settings): string[] {
  const annotations = new Map([[key, value]]);
  const [keyMistakes, policy] = [findKeyMistakes(annotations, settings), readPolicyOverrides({ [key]: value })];
  if (hasVariable(value)) {
    return [...isKnownKey(key, settings) ? [] : keyMistakes, ...isPolicyKey(key) ? [] : policy.problems];
  }
  const { problems } = readFollowRules(KINDS.Deployment, { workload: annotations, template: new Map() }, settings);
  return [...keyMistakes, ...policy.problems, ...problems];
}

/** Checks each line that looks like `KEY: VALUE` or `KEY = VALUE`, in a template or in YAML inside a string. */
export function lintLines(text: string, settings: Settings): { line: number; message: string }[] {
  return text.split("\n").flatMap((content, index) => {
    const [, key, written = ""] = /^[\s-]*["']?([\w.-]+\/[\w.-]+)["']?\s*[:=]\s*(.*)/.exec(content) ?? [];
    if (!key) return [];
    // Anything but one quoted text or one word is an expression, whose value is unknown.
    const [, quoted, single, word] = /^(?:"([^"\\]*)"|'([^']*)'|(true|false))\s*,?\s*(?:#.*)?$/.exec(written.trim()) ??
      [];
    return lintPair(key, quoted ?? single ?? word ?? "${}", settings).map((message) => ({ line: index + 1, message }));
  });
}

/** Checks every key at any depth of `value`, except in the maps of `skipped`. */
export function* lintNested(value: unknown, settings: Settings, skipped: ReadonlySet<unknown>): Generator<string> {
  if (typeof value === "string" && value.includes("\n")) {
    yield* lintLines(value, settings).map(({ message }) => message);
  }
  if (Array.isArray(value)) { for (const item of value) yield* lintNested(item, settings, skipped); }
  if (!isObject(value) || skipped.has(value)) return;
  for (const [key, member] of Object.entries(value)) {
    // A chart may quote a boolean or a number itself.
    if (key.includes("/") && typeof member !== "object") yield* lintPair(key, String(member), settings);
    yield* lintNested(member, settings, skipped);
  }
}
