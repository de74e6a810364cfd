/** The `reroll.dev/NAME` annotations, with which a workload or a namespace overrides the policy. */
import { nearest, quote } from "../base/text.ts";
import type { Policy } from "./settings.ts";
import { SETTINGS, type Values } from "./table.ts";
import { tryRead } from "./value_type.ts";

export const ANNOTATION_PREFIX = "reroll.dev/";

const OVERRIDABLE = new Map(
  SETTINGS.filter((setting) => setting.annotation).map((setting) => [setting.flag!, setting]),
);
const READ_ELSEWHERE = ["seen", "run-suspended", "allow-namespaces", "replaces"];
const KNOWN_NAMES = [...OVERRIDABLE.keys(), ...READ_ELSEWHERE];

/** Each problem becomes an Event, and an object has room for thousands of keys. */
const MAX_UNKNOWN_KEYS = 5;

export interface Overrides extends Partial<Policy> {
  /** Settings that say when a roll may happen and cannot be read. Each holds, unless a nearer one replaces it. */
  readonly malformed?: readonly { readonly key: keyof Policy; readonly annotation: string }[];
}

export interface PolicyOverrides {
  readonly overrides: Overrides;
  readonly problems: string[];
}

const NONE: PolicyOverrides = Object.freeze({ overrides: {}, problems: [] });
Object.freeze(NONE.overrides);
Object.freeze(NONE.problems);

export function readPolicyOverrides(annotations: Readonly<Record<string, string>> | undefined): PolicyOverrides {
  const values: Values = {};
  const problems: string[] = [];
  const malformed: { key: keyof Policy; annotation: string }[] = [];
  let unknownKeys = 0;
  for (const key in annotations) {
    if (!key.startsWith(ANNOTATION_PREFIX)) continue;
    const name = key.slice(ANNOTATION_PREFIX.length);
    const setting = OVERRIDABLE.get(name);
    if (!setting) {
      if (!READ_ELSEWHERE.includes(name) && unknownKeys++ < MAX_UNKNOWN_KEYS) problems.push(unknownKey(name));
      continue;
    }
    const text = annotations[key]!.trim();
    const result = tryRead(setting.type, [text]);
    if ("value" in result) {
      values[setting.key] = result.value;
      continue;
    }
    const holds = setting.annotation === "holds";
    if (holds) malformed.push({ key: setting.key as keyof Policy, annotation: key });
    problems.push(
      `${key}: ${quote(text)} ${result.problem}; ${holds ? "rolls wait until that is fixed" : "it is ignored"}`,
    );
  }
  if (problems.length === 0 && Object.keys(values).length === 0) return NONE;
  return { overrides: { ...values as Partial<Policy>, ...malformed.length > 0 && { malformed } }, problems };
}

function unknownKey(name: string): string {
  const key = quote(ANNOTATION_PREFIX + name);
  if (SETTINGS.some((setting) => setting.flag === name)) return `${key} is ignored: only the flag --${name} sets that`;
  const guess = nearest(name, KNOWN_NAMES);
  return `${key} is not an annotation of reroll${guess ? `; did you mean ${ANNOTATION_PREFIX}${guess}?` : ""}`;
}
