/** The types of the settings that hold several values. */
import { isDnsSubdomain, isNamespaceName } from "../api/names.ts";
import { formatSelector, parseSelector, SelectorError, selectorTerms } from "../api/selector.ts";
import { parseCsvRecord } from "./csv.ts";
import type { BuiltInKindName, CustomKind } from "./settings.ts";
import { InvalidValue, mayHoldCredentials, type Tolerate, tryRead, type ValueType } from "./value_type.ts";

function csvFields(texts: readonly string[], tolerate: Tolerate): string[] {
  return texts.flatMap((text) => {
    const record = parseCsvRecord(text);
    if (!record) throw new InvalidValue("has a stray double quote");
    if (record.rest.trim() !== "") tolerate("must be on one line", "only the first line counts");
    return record.fields;
  });
}

/** Trimmed, without empty items and repeats. */
function tidy(fields: readonly string[]): string[] {
  return [...new Set(fields.map((field) => field.trim()).filter((field) => field !== ""))];
}

/** The chart quotes some lists whole, so commas split inside quotes too: no item can hold one. */
function csvItems(texts: readonly string[], tolerate: Tolerate): string[] {
  return tidy(csvFields(texts, tolerate).flatMap((field) => field.split(",")));
}

function list<T>(
  placeholder: string,
  read: (texts: readonly string[], tolerate: Tolerate) => readonly T[],
  writeItem: (item: T) => string = String,
): ValueType<readonly T[]> {
  return {
    placeholder,
    repeatable: true,
    read,
    write: (items) => items.map(writeItem).join(","),
    fromVariable: (text) => text.trim().split(/\s+/).join(","),
    toJson: (items) => items.map(writeItem),
  };
}

export const ignoredNamespaces = list("NAMES", (texts, tolerate) => {
  const names = csvItems(texts, tolerate);
  if (!names.every(isNamespaceName)) tolerate("must list exact names of namespaces", "any other item matches nothing");
  return names;
});

export const watchedNamespaces = list("NAMES", (texts, tolerate) => {
  const names = ignoredNamespaces.read(texts, tolerate);
  // No names would mean the whole cluster, which is not what `,` asks for.
  if (names.length === 0 && texts.some((text) => text !== "")) throw new InvalidValue("names no namespace");
  if (names.some((name) => /^\.\.?$|[/%]/.test(name))) throw new InvalidValue("must list names of namespaces");
  return names;
});

export const ignoredResources = list<"configmaps" | "secrets">("configmaps|secrets", (texts, tolerate) => {
  const [kind, ...others] = csvItems(texts.map((text) => text.toLowerCase()), tolerate);
  if (kind === undefined) return [];
  if (others.length === 0 && (kind === "configmaps" || kind === "secrets")) return [kind];
  throw new InvalidValue("must be either configmaps or secrets, not both");
});

const KINDS: readonly BuiltInKindName[] = [
  "Deployment",
  "StatefulSet",
  "DaemonSet",
  "Job",
  "CronJob",
  "Rollout",
  "DeploymentConfig",
];

const plural = (kind: BuiltInKindName) => `${kind.toLowerCase()}s`;

export const workloadTypes = list<BuiltInKindName>("KINDS", (texts, tolerate) => {
  const kinds = csvItems(texts, tolerate)
    .map((item) => KINDS.find((kind) => plural(kind) === item.toLowerCase().replace(/s?$/, "s")));
  if (kinds.every((kind) => kind !== undefined)) return [...new Set(kinds)];
  tolerate(`must list only ${KINDS.map(plural).join(", ")}`, "the whole list is disregarded");
  return [];
}, plural);

/** v1's older forms: `k:v` is `k=v`, and `k:*` and `k=*` are `k`. */
function modernTerm(term: string): string {
  return term.replace(":", "=").replace(/^([^=!]*)=\s*\*$/, "$1");
}

export const labelSelector: ValueType<string> = {
  placeholder: "SELECTOR",
  repeatable: true,
  read(texts, tolerate) {
    const text = csvFields(texts, tolerate).join(",");
    try {
      return formatSelector(parseSelector(selectorTerms(text).map(modernTerm).join(",")));
    } catch (error) {
      if (!(error instanceof SelectorError)) throw error;
      throw new InvalidValue(`must be a label selector${mayHoldCredentials(text) ? "" : `, but ${error.message}`}`);
    }
  },
  write: String,
  // v2 separates terms by spaces, but `k in (a, b)` has spaces of its own.
  fromVariable: (text) => "value" in tryRead(labelSelector, [text]) ? text : text.trim().split(/\s+/).join(","),
  toJson: selectorTerms,
};

const MAX_IGNORED_KEYS = 1000;

export const dataKeys = list("KEYS", (texts) => {
  const items = tidy(texts.flatMap((text) => text.split(/[,\n]/)));
  if (items.length > MAX_IGNORED_KEYS) throw new InvalidValue(`must list at most ${MAX_IGNORED_KEYS} keys`);
  const wrong = items.findIndex((item) => !/^([a-z0-9.-]{1,253}\/)?[\w.-]{1,253}$/.test(item));
  if (wrong >= 0) throw new InvalidValue(`must list exact names as key or source/key, which item ${wrong + 1} is not`);
  return items;
});

const CUSTOM_KIND = /^([^/]+)\/([a-z][a-z0-9-]*)\/([a-z][a-z0-9-]*):([A-Za-z][\w-]*(?:\.[A-Za-z][\w-]*)*)$/;
const ALWAYS_FOLLOWED = ["apps/deployments", "apps/statefulsets", "apps/daemonsets", "batch/jobs", "batch/cronjobs"];

function customKind(item: string): CustomKind {
  const [, group = "", version = "", plural = "", path = ""] = CUSTOM_KIND.exec(item) ?? [];
  if (isDnsSubdomain(group)) return { group, version, plural, templatePath: path.split(".") };
  throw new InvalidValue(
    "must be group/version/plural:path.to.template, such as apps.kruise.io/v1alpha1/clonesets:spec.template",
  );
}

export const customKinds = list<CustomKind>("KIND", (texts, tolerate) => {
  const kinds = csvItems(texts, tolerate).map(customKind);
  // Two watches of one resource would roll each of its workloads twice.
  const taken = new Set(ALWAYS_FOLLOWED);
  for (const resource of kinds.map(({ group, plural }) => `${group}/${plural}`)) {
    if (taken.has(resource)) throw new InvalidValue(`names ${resource}, which is followed already`);
    taken.add(resource);
  }
  return kinds;
}, ({ group, version, plural, templatePath }) => `${group}/${version}/${plural}:${templatePath.join(".")}`);
