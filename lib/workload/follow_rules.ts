/** What a workload's annotations ask it to follow, for each kind of source. */

import { isDnsSubdomain } from "../api/names.ts";
import { compact } from "../base/memory.ts";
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

export const MAX_LIST_ITEMS = 1000;
export const MAX_PATTERNS = 32;

export type Annotations = ReadonlyMap<string, string>;

export interface AnnotationSets {
  readonly workload: Annotations;
  readonly template: Annotations;
}

export interface KindRules {
  /** The annotation or flag that makes it follow whatever it refers to. */
  readonly auto: string | undefined;
  readonly search: boolean;
  readonly names: readonly string[];
  readonly patterns: readonly string[];
  readonly excludes: readonly string[];
  /** Wave's, each `name` or `namespace/name`. */
  readonly extras: readonly string[];
}

export interface FollowRules extends Readonly<Record<SourceKind, KindRules>> {
  readonly wave: boolean;
}

export interface KeysOfKind {
  readonly named: string;
  readonly auto: string;
  readonly exclude: string;
}

export function keysOf(kind: SourceKind, names: AnnotationNames): KeysOfKind {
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

/** If the workload has any of these, the pod template's annotations are not read for this kind of source. */
export function choosingKeys(kind: SourceKind, names: AnnotationNames): string[] {
  const { named, auto } = keysOf(kind, names);
  return [named, auto, names.autoAnnotation, names.searchAnnotation];
}

function readList(annotations: Annotations, key: string, problems: string[]): string[] {
  const items = annotations.get(key)?.split(",").map((item) => item.trim()).filter(Boolean) ?? [];
  if (items.length > MAX_LIST_ITEMS) {
    problems.push(`${key} has ${items.length} items: only the first ${MAX_LIST_ITEMS} count`);
  }
  return [...new Set(items.slice(0, MAX_LIST_ITEMS))];
}

function usablePatterns(key: string, items: readonly string[], problems: string[]): string[] {
  if (items.length > MAX_PATTERNS) {
    problems.push(`${key} has ${items.length} patterns: only the first ${MAX_PATTERNS} count`);
  }
  let room = MAX_EXPANDED_LENGTH;
  return items.slice(0, MAX_PATTERNS).filter((pattern) => {
    // Counted before it is compiled. One that is too long by itself is refused as that, and takes no room.
    const length = pattern.length > MAX_PATTERN_LENGTH ? Infinity : expandedLength(pattern);
    const problem = length > room && length <= MAX_EXPANDED_LENGTH
      ? `takes the list's patterns past ${MAX_EXPANDED_LENGTH} characters, with each {n} written out`
      : patternProblem(pattern);
    if (length <= room) room -= length;
    if (problem) problems.push(`${key}: the item ${quote(pattern)} is skipped, as it ${printable(problem)}`);
    return !problem;
  });
}

function keepWellFormed(
  key: string,
  items: string[],
  form: string,
  fits: (item: string) => boolean,
  problems: string[],
) {
  const misfit = items.find((item) => !fits(item));
  if (misfit !== undefined) problems.push(`${key}: the item ${quote(misfit)} can match no name: write ${form}`);
  return items.filter(fits);
}

function isExtra(item: string): boolean {
  const parts = item.split("/");
  return parts.length <= 2 && parts.every(isDnsSubdomain);
}

function readKindRules(
  source: SourceKind,
  kind: Kind,
  places: AnnotationSets,
  wave: boolean,
  settings: Settings,
  problems: string[],
): KindRules {
  const keys = keysOf(source, settings);
  const chosen = choosingKeys(source, settings).some((key) => places.workload.has(key))
    ? places.workload
    : places.template;
  const autoKeys = [settings.autoAnnotation, keys.auto];
  const byFlag = settings.autoReloadAll && !kind.batch && !autoKeys.some((key) => chosen.get(key));
  const extrasKey = wave ? WAVE_EXTRAS[source] : undefined;
  const items = readList(chosen, keys.named, problems);
  const excludes = readList(places.workload, keys.exclude, problems);
  return {
    auto: autoKeys.find((key) => TRUE_WORDS.includes(chosen.get(key) ?? "")) ??
      (extrasKey ? WAVE_ANNOTATION : byFlag ? "--auto-reload-all" : undefined),
    search: chosen.get(settings.searchAnnotation) === "true",
    names: compact(items.filter(isDnsSubdomain)),
    patterns: compact(usablePatterns(keys.named, items.filter((item) => !isDnsSubdomain(item)), problems)),
    excludes: compact(keepWellFormed(keys.exclude, excludes, "exact names, not patterns", isDnsSubdomain, problems)),
    extras: compact(
      extrasKey
        ? keepWellFormed(
          extrasKey,
          readList(places.workload, extrasKey, problems),
          "name or namespace/name",
          isExtra,
          problems,
        )
        : [],
    ),
  };
}

const hasLists = (kindRules: KindRules): boolean =>
  [kindRules.names, kindRules.patterns, kindRules.excludes, kindRules.extras].some((list) => list.length);
const asks = (kindRules: KindRules): boolean =>
  Boolean(kindRules.auto || kindRules.search || kindRules.names.length || kindRules.patterns.length);

/** Nearly all workloads ask in one of a few ways, and share the object that says so. */
const listless = new Map<string, FollowRules>();

function shared(followRules: FollowRules): FollowRules {
  if (SOURCE_KINDS.some((kind) => hasLists(followRules[kind]))) return followRules;
  const key = SOURCE_KINDS.map((kind) => `${followRules[kind].auto} ${followRules[kind].search} ${followRules.wave}`)
    .join();
  return listless.getOrInsert(key, followRules);
}

export function readFollowRules(
  kind: Kind,
  places: AnnotationSets,
  settings: Settings,
): { followRules: FollowRules | undefined; problems: string[] } {
  const problems: string[] = [];
  const wave = settings.wave && places.workload.get(WAVE_ANNOTATION) === "true";
  const read = (source: SourceKind) => readKindRules(source, kind, places, wave, settings, problems);
  const followRules = {
    ConfigMap: read("ConfigMap"),
    Secret: read("Secret"),
    SecretProviderClass: read("SecretProviderClass"),
    wave,
  };
  return {
    followRules: SOURCE_KINDS.some((source) => asks(followRules[source])) ? shared(followRules) : undefined,
    problems,
  };
}
