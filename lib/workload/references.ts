/** Finds the sources that a pod template refers to, and which keys of each its pods can see. */

import { isDnsSubdomain } from "../api/names.ts";
import { dig, isObject, listAt, textAt } from "../base/json.ts";
import { interner } from "../base/memory.ts";
import type { SourceKind } from "../source/source.ts";

/** One source that a pod template refers to, summarised over all the volumes and variables that use it. */
export interface Reference {
  readonly kind: SourceKind;
  readonly name: string;
  /** The index of the container that gets the marker variable when this source changes. */
  readonly container: number;
  /** The keys that the pods can see, sorted. Undefined if they may see every key. */
  readonly keys: readonly string[] | undefined;
  /** The keys without which the pods cannot start, sorted. */
  readonly requiredKeys: readonly string[];
  /** Every use of the source is `optional`, so the pods can start without it. */
  readonly optional: boolean;
  /** A volume of this source has more than `MAX_MOUNTS_TOLD_APART` mounts, so reroll ignores their `subPath`. */
  readonly tooManyMounts?: boolean;
}

/** One volume, `env` entry or `envFrom` entry that uses a source. */
interface Use extends Omit<Reference, "container"> {
  /** Undefined for an init container. */
  readonly container: number | undefined;
}

interface Mount {
  readonly container: number | undefined;
  /** Undefined if the mount may show the whole volume. */
  readonly subPath: string | undefined;
}

export const MAX_REFERENCES = 1000;
export const MAX_SUBPATH_MOUNTS = 100;

/**
 * Where a source's name is within an item of `env`, `envFrom`, `volumes` or `projected.sources`: `path` leads to the
 * object that refers to the source, and `nameField` is the field of that object with the name.
 */
interface NameLocation {
  readonly kind: SourceKind;
  readonly path: readonly string[];
  readonly nameField: string;
}

const IN_ENV: NameLocation[] = [
  { kind: "ConfigMap", path: ["valueFrom", "configMapKeyRef"], nameField: "name" },
  { kind: "Secret", path: ["valueFrom", "secretKeyRef"], nameField: "name" },
];
const IN_ENV_FROM: NameLocation[] = [
  { kind: "ConfigMap", path: ["configMapRef"], nameField: "name" },
  { kind: "Secret", path: ["secretRef"], nameField: "name" },
];
const IN_PROJECTION: NameLocation[] = [
  { kind: "ConfigMap", path: ["configMap"], nameField: "name" },
  { kind: "Secret", path: ["secret"], nameField: "name" },
];
const IN_VOLUME: NameLocation[] = [
  { kind: "ConfigMap", path: ["configMap"], nameField: "name" },
  { kind: "Secret", path: ["secret"], nameField: "secretName" },
  { kind: "SecretProviderClass", path: ["csi", "volumeAttributes"], nameField: "secretProviderClass" },
];

/** A source that a pod spec names in one entry of `env`, `envFrom`, `volumes` or `projected.sources`. */
interface NamedSource extends Pick<Reference, "kind" | "name" | "optional"> {
  /** The part of that entry that names the source, such as its `configMapKeyRef`. */
  readonly ref: unknown;
}

function sourcesIn(items: readonly unknown[], locations: readonly NameLocation[]): NamedSource[] {
  const sources: NamedSource[] = [];
  for (const item of items) {
    for (const { kind, path, nameField } of locations) {
      const ref = dig(item, ...path);
      if (!ref) continue;
      const name = textAt(ref, nameField);
      // The API server accepts any text as the name of a volume's source. Skip invalid names, because one of them in
      // the record would make the whole record unreadable.
      if (name && isDnsSubdomain(name)) sources.push({ kind, name, ref, optional: dig(ref, "optional") === true });
    }
  }
  return sources;
}

export function sourcesOfVolume(volume: unknown): NamedSource[] {
  return sourcesIn([volume], IN_VOLUME).concat(sourcesIn(listAt(volume, "projected", "sources"), IN_PROJECTION));
}

export function sourcesOfVariables(container: unknown): Omit<Reference, "container">[] {
  const indirect = listAt(container, "env").filter((variable) => isObject(variable) && variable.valueFrom);
  const ofOneKey = sourcesIn(indirect, IN_ENV).map(({ kind, name, ref, optional }) => {
    const keys = [textAt(ref, "key") ?? ""];
    return { kind, name, optional, keys, requiredKeys: optional ? [] : keys };
  });
  const ofAllKeys = sourcesIn(listAt(container, "envFrom"), IN_ENV_FROM)
    .map(({ kind, name, optional }) => ({ kind, name, optional, keys: undefined, requiredKeys: [] }));
  return [...ofOneKey, ...ofAllKeys];
}

export function cleanPath(path: string | undefined): string {
  return (path ?? "").split("/").filter((part) => part !== "" && part !== ".").join("/");
}

/**
 * The `subPath` of each mount, or undefined if the whole volume may be visible. Too many mounts also give undefined:
 * `keysMounted` compares each mount with each item, and a user can make both lists huge.
 */
function subPathsOf(mounts: readonly Mount[]): string[] | undefined {
  if (mounts.length > MAX_SUBPATH_MOUNTS) return undefined;
  const subPaths = mounts.map(({ subPath }) => subPath);
  return subPaths.every((subPath) => subPath !== undefined) ? subPaths : undefined;
}

/** The keys that the mounts show, or undefined for all keys. Without `items`, each file is named after its key. */
export function keysMounted(items: readonly unknown[], subPaths: readonly string[] | undefined) {
  if (items.length === 0) return subPaths;
  const isMounted = (path: string) =>
    subPaths?.some((subPath) => path.startsWith(subPath) && (path[subPath.length] ?? "/") === "/") ?? true;
  return items.filter((item) => isMounted(cleanPath(textAt(item, "path")))).map((item) => textAt(item, "key") ?? "");
}

function visibleKeys(uses: readonly Use[]): readonly string[] | undefined {
  const visible = new Set<string>();
  for (const { keys } of uses) {
    if (!keys) return undefined;
    for (const key of keys) visible.add(key);
  }
  return [...visible].sort();
}

function findUses(podSpec: unknown): Use[] {
  const containers = [
    ...listAt(podSpec, "containers").map((spec, container) => ({ spec, container })),
    ...listAt(podSpec, "initContainers").map((spec) => ({ spec, container: undefined })),
  ];
  const mounts = Map.groupBy(
    containers.flatMap(({ spec, container }) =>
      listAt(spec, "volumeMounts").map((mount) => {
        const path = cleanPath(textAt(mount, "subPath"));
        // The kubelet keeps all keys in directories such as `..data`, so such a `subPath` shows every key.
        const subPath = path === "" || path.startsWith("..") ? undefined : path;
        return { volume: textAt(mount, "name"), container, subPath };
      })
    ),
    (mount) => mount.volume,
  );

  const uses: Use[] = [];
  for (const spec of listAt(podSpec, "volumes")) {
    const sources = sourcesOfVolume(spec);
    const mountsOfVolume = mounts.get(textAt(spec, "name")) ?? [];
    const [first] = mountsOfVolume;
    if (!first) continue;
    const subPaths = subPathsOf(mountsOfVolume);
    const tooManyMounts = !subPaths && mountsOfVolume.every(({ subPath }) => subPath !== undefined);
    for (const { kind, name, ref, optional } of sources) {
      const keys = kind === "SecretProviderClass" ? undefined : keysMounted(listAt(ref, "items"), subPaths);
      // The kubelet needs every item to set up the volume, also those that no `subPath` shows.
      const requiredKeys = optional ? [] : keysMounted(listAt(ref, "items"), undefined) ?? [];
      uses.push({ kind, name, optional, keys, requiredKeys, container: first.container, tooManyMounts });
    }
  }
  for (const { spec, container } of containers) {
    for (const { kind, name, optional, keys, requiredKeys } of sourcesOfVariables(spec)) {
      uses.push({ kind, name, optional, keys, requiredKeys, container });
    }
  }
  return uses;
}

/** Many workloads refer to sources of the same name in the same way. They share one object, to save memory. */
const internReference = interner<Reference>();

/** Returns one reference for each source that the pod spec uses. A volume counts only if a container mounts it. */
export function readReferences(podSpec: unknown): readonly Reference[] {
  const bySource = Map.groupBy(findUses(podSpec), (use) => `${use.kind}/${use.name}`);
  return [...bySource.values().take(MAX_REFERENCES)].map((uses) => {
    // reroll puts its marker variable into the container of the source's first use. `findUses` orders the uses as
    // Reloader does: volumes before variables, and within each of those, containers before init containers.
    const first = uses[0]!;
    const reference = {
      kind: first.kind,
      name: first.name,
      container: first.container ?? 0,
      keys: visibleKeys(uses),
      requiredKeys: [...new Set(uses.flatMap(({ requiredKeys }) => requiredKeys))].sort(),
      optional: uses.every((use) => use.optional),
    };
    const tooManyMounts = uses.some((use) => use.tooManyMounts);
    return internReference(tooManyMounts ? { ...reference, tooManyMounts } : reference);
  });
}
