/** Whether a workload follows a source, and why. */

import { quote } from "../base/text.ts";
import type { AnnotationNames, Policy } from "../options/settings.ts";
import {
  ALLOW_NAMESPACES_ANNOTATION,
  SOURCE_KINDS,
  type SourceAnnotations,
  type SourceKind,
  type SourceRef,
} from "../source/source.ts";
import { keysOf, WAVE_EXTRAS } from "../workload/follow_rules.ts";
import { matchesPattern } from "../workload/pattern.ts";
import type { Reference } from "../workload/references.ts";
import type { Workload } from "../workload/workload.ts";
import { type Selection, selectKeys } from "./selection.ts";

export interface Follow {
  readonly follows: true;
  readonly reason: string;
  /** The index of the container that gets the marker. */
  readonly container: number;
  readonly selection: Selection | undefined;
  /** Its coming and going is a change to the pods. */
  readonly optional: boolean;
  /** Pods cannot start without it. */
  readonly required: boolean;
  /** Nothing names it: a pattern found it. */
  readonly byPattern: boolean;
}

export type Verdict = Follow | { readonly follows: false; readonly reason: string };

export interface Candidate extends SourceRef {
  /** None where the source is missing, and with it its annotations. */
  readonly sourceAnnotations: SourceAnnotations | undefined;
  /** The workload's record has it, so its annotations allowed that when it was last there. */
  readonly recorded: boolean;
  /** The workload's patterns have had their share of time, and count as not matching. */
  readonly skipsPatterns?: boolean;
}

const no = (reason: string): Verdict => ({ follows: false, reason });

/** A lookup for each list of references: a scan would make a workload with thousands of them quadratic. */
const indexes = new WeakMap<readonly Reference[], Map<string, Reference>>();
const SHORT_ENOUGH_TO_SCAN = 32;

function referenceTo({ template: { references } }: Workload, { kind, name }: SourceRef): Reference | undefined {
  if (references.length <= SHORT_ENOUGH_TO_SCAN) {
    return references.find((found) => found.kind === kind && found.name === name);
  }
  const build = () => new Map(references.map((found) => [`${found.kind}/${found.name}`, found]));
  return indexes.getOrInsertComputed(references, build).get(`${kind}/${name}`);
}

const sets = new WeakMap<readonly string[], Set<string>>();

function lists(items: readonly string[], item: string): boolean {
  if (items.length <= SHORT_ENOUGH_TO_SCAN) return items.includes(item);
  return sets.getOrInsertComputed(items, () => new Set(items)).has(item);
}

function canRoll({ template, argo }: Workload): boolean {
  return template.containers.length > 0 || (argo?.restart === true && argo.workloadRef !== undefined);
}

/** The tests are Reloader's, in its order: the first hit wins. */
export function matchSource(workload: Workload, source: Candidate, policy: Policy, names: AnnotationNames): Verdict {
  const { kind, namespace, name, sourceAnnotations } = source;
  const kindRules = workload.followRules?.[kind];
  if (!kindRules) return no("no annotation asks to follow anything");
  if (!canRoll(workload)) return no("the workload has no containers");

  const isForeign = namespace !== workload.namespace;
  const isExtra = lists(kindRules.extras, `${namespace}/${name}`) || (!isForeign && lists(kindRules.extras, name));
  // One answer for a source that refuses and one that is not there, so that neither can be told from the other.
  if (isForeign && !(isExtra && sourceAnnotations?.allowedNamespaces.includes(workload.namespace))) {
    return no(`a source in another namespace must list this one in ${ALLOW_NAMESPACES_ANNOTATION}`);
  }
  const keys = keysOf(kind, names);
  if (sourceAnnotations?.ignore) return no(`the source has ${names.ignoreAnnotation}`);
  if (lists(kindRules.excludes, name)) return no(`excluded by ${keys.exclude}`);

  const reference = isForeign ? undefined : referenceTo(workload, source);
  const consumed = policy.compare === "consumed" && !isExtra ? reference : undefined;
  const yes = (reason: string, byPattern = false): Follow => ({
    follows: true,
    reason,
    container: reference?.container ?? 0,
    selection: kind === "SecretProviderClass" ? undefined : selectKeys(name, consumed?.keys, policy.ignoreKeys),
    optional: isExtra ? reference?.optional ?? true : consumed?.optional ?? false,
    required: reference?.optional === false,
    byPattern,
  });

  if (isExtra) return yes(`named in ${WAVE_EXTRAS[kind]}`);
  if (lists(kindRules.names, name)) return yes(`named in ${keys.named}`);
  const pattern = source.skipsPatterns
    ? undefined
    : kindRules.patterns.find((pattern) => matchesPattern(pattern, name));
  if (pattern !== undefined) return yes(`matches ${quote(pattern)} in ${keys.named}`, !reference);

  if (!reference) return no("neither named nor referenced");
  if (kindRules.search && (sourceAnnotations ? sourceAnnotations.match : source.recorded)) {
    return yes(`referenced, with ${names.searchAnnotation} and the source's ${names.matchAnnotation}`);
  }
  if (kindRules.auto) return yes(`referenced, with ${kindRules.auto}`);
  if (kindRules.search) {
    return no(`the workload has ${names.searchAnnotation}, but the source lacks ${names.matchAnnotation}`);
  }
  return no(
    `referenced, but neither ${names.autoAnnotation} nor ${keys.auto} is "true", and ${keys.named} does not name it`,
  );
}

/** Every source that the workload could follow by its name. Patterns may add more. */
export function* namedSources({ followRules, template, namespace }: Workload): Generator<SourceRef> {
  if (!followRules) return;
  for (const { kind, name } of template.references) yield { kind, namespace, name };
  for (const kind of SOURCE_KINDS) {
    for (const name of followRules[kind].names) yield { kind, namespace, name };
    for (const extra of followRules[kind].extras) {
      const [name = "", home = namespace] = extra.split("/").reverse();
      yield { kind, namespace: home, name };
    }
  }
}

export function kindsWithPatterns({ followRules }: Workload): SourceKind[] {
  return SOURCE_KINDS.filter((kind) => followRules?.[kind].patterns.length);
}
