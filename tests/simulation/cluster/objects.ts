/** The objects that a history can create, and how to read them. */

// deno-lint-ignore no-explicit-any
export type Json = any;

export interface Ref {
  readonly plural: string;
  /** Empty for a Namespace. */
  readonly namespace: string;
  readonly name: string;
}

export const ref = (plural: string, namespace: string, name: string): Ref => ({ plural, namespace, name });
export const namespaceRef = (name: string): Ref => ref("namespaces", "", name);
export const nameOf = ({ namespace, name }: Ref): string => `${namespace}/${name}`;

export const NAMESPACES = ["one", "two"];
export const SOURCES = [
  ref("configmaps", "one", "a"),
  ref("configmaps", "one", "b"),
  ref("secrets", "one", "c"),
  ref("configmaps", "two", "a"),
];
export const WORKLOADS = [
  ref("deployments", "one", "web"),
  ref("deployments", "one", "api"),
  ref("statefulsets", "one", "db"),
  ref("deployments", "two", "shop"),
  ref("cronjobs", "two", "report"),
];

/** A pod never becomes ready if its image starts with this, or if it reads this value. */
export const BAD = "bad";
/** A pod that reads this value becomes ready, and then keeps crashing. */
export const LATE = "late";
/** A pod that reads this value stays ready, and an alert about its workload fires. */
export const SICK = "sick";

/** It is faster than `structuredClone`, and than a way through JSON text. */
export function clone(value: Json): Json {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(clone);
  const copy: Json = {};
  for (const key in value) if (value[key] !== undefined) copy[key] = clone(value[key]);
  return copy;
}

/** Whether the two are equal as JSON. The store compares at each write, and `isDeepStrictEqual` is too slow for that. */
export function same(a: Json, b: Json): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || a === null || b === null) return false;
  // With `for...in`, V8 discards and compiles this function again without end.
  for (const key of Object.keys(a)) if (!same(a[key], b[key])) return false;
  for (const key of Object.keys(b)) if (a[key] === undefined && b[key] !== undefined) return false;
  return true;
}

export const isWorkload = (plural: string): boolean => WORKLOADS.some((workload) => workload.plural === plural);

const templateTexts = new WeakMap<Json, string>();
/** The JSON of a workload's pod template. The models tell revisions apart by it. */
export const templateTextOf = (workload: Json): string =>
  templateTexts.getOrInsertComputed(workload.spec.template, (template) => JSON.stringify(template));

export const templateOf = (workload: Json): Json => (workload?.spec.jobTemplate ?? workload)?.spec.template;

/** The sources that a pod template mounts. Every workload follows exactly those. */
export function mountedBy(template: Json, namespace: string): Ref[] {
  return SOURCES.filter((source) =>
    source.namespace === namespace && template?.spec.volumes.some(({ name }: Json) => name === source.name)
  );
}

/** A copy of the template without the markers of either reload strategy. */
export function withoutMarkers(template: Json): Json {
  const copy = clone(template);
  delete copy.spec.containers[0].env;
  const { checksum } = copy.metadata.annotations ?? {};
  if (checksum) copy.metadata.annotations = { checksum };
  else delete copy.metadata.annotations;
  return copy;
}

export const STRATEGY = "reroll.dev/reload-strategy";
export const APPROVAL = "reroll.dev/approve";
export const RECORD = "reroll.dev/seen";

export const pinsOf = (template: Json): string | undefined => template?.metadata.annotations?.["reroll.dev/pins"];

/** The copy that a template or a pod names for a source, if it has a pin for it. */
export function copyOf(template: Json, source: Ref): Ref | undefined {
  const pair = pinsOf(template)?.split(",").find((pair) => pair.startsWith(`${source.name}=`));
  return pair && source.plural === "configmaps" ? ref(source.plural, source.namespace, pair.split("=")[1]!) : undefined;
}

/** The keys of a source that a template names in a volume's `items`. */
export function namedKeys(template: Json, source: Ref): string[] {
  const { configMap, secret } = template.spec.volumes.find(({ name }: Json) => name === source.name) ?? {};
  return (configMap ?? secret)?.items.map(({ key }: Json) => key) ?? [];
}

/** Those, and the key of the ConfigMap `a` that the app needs without the template saying so. Its image names that. */
export function neededKeys(template: Json, source: Ref): string[] {
  const [, key] = source.name === "a" && /^needs-(\w+)/.exec(template.spec.containers[0].image) || [];
  return [...namedKeys(template, source), ...key ? [key] : []];
}

export const specOf = (template: Json): string => JSON.stringify(withoutMarkers(template).spec);

/** The conditions that Helm and Flux read. */
export const verdictsOf = (workload: Json): Json[] =>
  workload?.status?.conditions?.filter(({ type }: Json) => ["Reconciling", "Stalled"].includes(type)) ?? [];
