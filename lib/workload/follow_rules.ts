/** Reads from a workload's annotations which sources it follows, for each kind of source. */

import { isDnsSubdomain } from "../api/names.ts";
import { printable, quote } from "../base/text.ts";
import { TRUE_WORDS } from "../options/scalars.ts";
import type { AnnotationNames, Settings } from "../options/settings.ts";
import { SOURCE_KINDS, type SourceKind } from "../source/source.ts";
import type { Kind } from "./kinds.ts";
import { expandedLength, MAX_EXPANDED_LENGTH, MAX_PATTERN_LENGTH, patternProblem } from "./pattern.ts";

export const WAVE_ANNOTATION = "wave.pusher.com/update-on-config-change";
export const WAVE_EXTRAS: Partial<Record<SourceKind, string>> = {
  ConfigMap: "wave.pusher.com/extra-configmaps",
  Secret: "wave.pusher.com/extra-secrets",
};

const MAX_LIST_ITEMS = 1000;
const MAX_PATTERNS = 32;
const LIKE_A_GLOB = /^[-a-z0-9.]*[-a-z0-9]\*[-a-z0-9.*]*$/;

export type Annotations = ReadonlyMap<string, string>;

/** The two places where Reloader's annotations can be: the workload's own metadata and its pod template's. */
export interface AnnotationSets {
  readonly workload: Annotations;
  readonly template: Annotations;
}

/** Which sources of one kind, such as Secrets, a workload follows. */
export interface KindRules {
  /**
   * If set, the workload follows every source that its pod template refers to. The value is the annotation key or flag
   * that turned this on, for use in messages.
   */
  readonly auto: string | undefined;
  /** The workload follows the sources that it refers to and that have the match annotation. */
  readonly search: boolean;
  /** The items of the `reload` annotation that are valid object names. */
  readonly names: readonly string[];
  /** The other items of the `reload` annotation, if they are usable RE2 patterns. */
  readonly patterns: readonly string[];
  /** The names in the exclude annotation. */
  readonly excludes: readonly string[];
  /** The sources in Wave's `extra-configmaps` or `extra-secrets` annotation, each `name` or `namespace/name`. */
  readonly extras: readonly string[];
}

/** Which sources a workload follows, by kind of source. */
export interface FollowRules extends Readonly<Record<SourceKind, KindRules>> {
  /** `--wave` is on, and the workload has Wave's annotation. */
  readonly wave: boolean;
}

/** The annotation keys for one kind of source. `named` is the `reload` annotation, which lists names and patterns. */
export interface KeysOfKind {
  readonly named: string;
  readonly auto: string;
  readonly exclude: string;
}

export function annotationKeysOf(kind: SourceKind, names: AnnotationNames): KeysOfKind {
  switch (kind) {
    case "ConfigMap":
      return {
        named: names.configMapAnnotation,
        auto: names.configMapAutoAnnotation,
        exclude: names.configMapExcludeAnnotation,
      };
    case "Secret":
      return {
        named: names.secretAnnotation,
        auto: names.secretAutoAnnotation,
        exclude: names.secretExcludeAnnotation,
      };
    case "SecretProviderClass":
      return {
        named: names.secretProviderClassAnnotation,
        auto: names.secretProviderClassAutoAnnotation,
        exclude: names.secretProviderClassExcludeAnnotation,
      };
  }
}

/**
 * The keys that choose which sources of this kind to follow. If the workload's own metadata has any of them, those on
 * the pod template are not read for this kind.
 */
export function followKeys(kind: SourceKind, names: AnnotationNames): string[] {
  const { named, auto } = annotationKeysOf(kind, names);
  return [named, auto, names.autoAnnotation, names.searchAnnotation];
}

function readList(annotations: Annotations, key: string, problems: string[]): string[] {
  const items = annotations.get(key)?.split(",").map((item) => item.trim()).filter(Boolean);
  if (!items) return [];
  if (items.length > MAX_LIST_ITEMS) {
    problems.push(`${key} has ${items.length} items: only the first ${MAX_LIST_ITEMS} count`);
  }
  return [...new Set(items.slice(0, MAX_LIST_ITEMS))];
}

function usablePatterns(key: string, items: readonly string[], problems: string[]): string[] {
  if (items.length > MAX_PATTERNS) {
    problems.push(`${key} has ${items.length} patterns: only the first ${MAX_PATTERNS} count`);
  }
  let remaining = MAX_EXPANDED_LENGTH;
  return items.slice(0, MAX_PATTERNS).filter((pattern) => {
    // All patterns of a list share one budget of length, which is checked before a pattern is compiled. A pattern that
    // is too long by itself gets its own message from `patternProblem`, and uses none of the budget.
    const length = pattern.length > MAX_PATTERN_LENGTH ? Infinity : expandedLength(pattern);
    const problem = length > remaining && length <= MAX_EXPANDED_LENGTH
      ? `takes the list's patterns past ${MAX_EXPANDED_LENGTH} characters in total, counting a{3} as aaa`
      : patternProblem(pattern);
    if (length <= remaining) remaining -= length;
    if (problem) problems.push(`${key}: the item ${quote(pattern)} is skipped, as it ${printable(problem)}`);
    else if (LIKE_A_GLOB.test(pattern)) {
      problems.push(
        `${key}: the item ${quote(pattern)} is a regular expression, in which * repeats the character before it: ` +
          `write ${quote(pattern.replace(/(?<!\.)\*/g, ".*"))}`,
      );
    }
    return !problem;
  });
}

function keepWellFormed(
  key: string,
  items: string[],
  expectedForm: string,
  isValid: (item: string) => boolean,
  problems: string[],
) {
  const invalid = items.find((item) => !isValid(item));
  if (invalid !== undefined) {
    problems.push(`${key}: the item ${quote(invalid)} can match no name: write ${expectedForm}`);
  }
  return items.filter(isValid);
}

function isExtra(item: string): boolean {
  const parts = item.split("/");
  return parts.length <= 2 && parts.every(isDnsSubdomain);
}

function readKindRules(
  source: SourceKind,
  kind: Kind,
  annotations: AnnotationSets,
  wave: boolean,
  settings: Settings,
  problems: string[],
): KindRules {
  const keys = annotationKeysOf(source, settings);
  const effective = followKeys(source, settings).some((key) => annotations.workload.has(key))
    ? annotations.workload
    : annotations.template;
  const autoKeys = [settings.autoAnnotation, keys.auto];
  const byFlag = settings.autoReloadAll && !kind.batch && !autoKeys.some((key) => effective.get(key));
  const extrasKey = wave ? WAVE_EXTRAS[source] : undefined;
  const items = readList(effective, keys.named, problems);
  const excludes = readList(annotations.workload, keys.exclude, problems);
  return {
    auto: autoKeys.find((key) => TRUE_WORDS.includes(effective.get(key) ?? "")) ??
      (extrasKey ? WAVE_ANNOTATION : byFlag ? "--auto-reload-all" : undefined),
    search: effective.get(settings.searchAnnotation) === "true",
    names: items.filter(isDnsSubdomain),
    patterns: usablePatterns(keys.named, items.filter((item) => !isDnsSubdomain(item)), problems),
    excludes: keepWellFormed(keys.exclude, excludes, "exact names, not patterns", isDnsSubdomain, problems),
    extras: extrasKey
      ? keepWellFormed(
        extrasKey,
        readList(annotations.workload, extrasKey, problems),
        "name or namespace/name",
        isExtra,
        problems,
      )
      : [],
  };
}

const hasLists = (rules: KindRules): boolean =>
  [rules.names, rules.patterns, rules.excludes, rules.extras].some((list) => list.length);
const followsAny = (rules: KindRules): boolean =>
  Boolean(rules.auto || rules.search || rules.names.length || rules.patterns.length);

/** Most workloads list no names, so their rules are one of a few combinations. They share one object for each. */
const rulesWithoutLists: FollowRules[] = [];

function intern(followRules: FollowRules): FollowRules {
  if (SOURCE_KINDS.some((kind) => hasLists(followRules[kind]))) return followRules;
  const isSame = (other: FollowRules) =>
    other.wave === followRules.wave &&
    SOURCE_KINDS.every((kind) =>
      other[kind].auto === followRules[kind].auto && other[kind].search === followRules[kind].search
    );
  const known = rulesWithoutLists.find(isSame);
  if (!known) rulesWithoutLists.push(followRules);
  return known ?? followRules;
}

/** `followRules` is undefined if the workload follows nothing. `problems` are messages about unusable list items. */
export function readFollowRules(
  kind: Kind,
  annotations: AnnotationSets,
  settings: Settings,
): { followRules: FollowRules | undefined; problems: string[] } {
  const problems: string[] = [];
  const wave = settings.wave && annotations.workload.get(WAVE_ANNOTATION) === "true";
  const read = (source: SourceKind) => readKindRules(source, kind, annotations, wave, settings, problems);
  const followRules = {
    ConfigMap: read("ConfigMap"),
    Secret: read("Secret"),
    SecretProviderClass: read("SecretProviderClass"),
    wave,
  };
  return {
    followRules: SOURCE_KINDS.some((source) => followsAny(followRules[source])) ? intern(followRules) : undefined,
    problems,
  };
}
