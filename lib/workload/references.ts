/** The sources that a pod template refers to, and what its pods can see of each. */

import { isDnsSubdomain } from "../api/names.ts";
import { dig, listAt, textAt } from "../base/json.ts";
import { compact } from "../base/memory.ts";
import type { SourceKind } from "../source/source.ts";

export interface Reference {
  readonly kind: SourceKind;
  readonly name: string;
  /** The index of the container that gets the marker. */
  readonly container: number;
  /** In order. Without it, the pods can see every key. */
  readonly keys: readonly string[] | undefined;
  /** Pods start without the source. */
  readonly optional: boolean;
  /** Its volume has too many mounts to tell which keys they show. */
  readonly overMounted?: boolean;
}

interface Use extends Omit<Reference, "container"> {
  /** None for an init container. */
  readonly container: number | undefined;
}

interface Mount {
  readonly container: number | undefined;
  /** None where the whole volume may be visible. */
  readonly subPath: string | undefined;
}

export const MAX_REFERENCES = 1000;
export const MAX_MOUNTS_TOLD_APART = 100;

/** Where a source's name stands, relative to an entry of `env`, of `envFrom`, of `volumes` or of a projection. */
type Place = readonly [kind: SourceKind, holder: readonly string[], nameField: string];

const IN_ENV: Place[] = [
  ["ConfigMap", ["valueFrom", "configMapKeyRef"], "name"],
  ["Secret", ["valueFrom", "secretKeyRef"], "name"],
];
const IN_ENV_FROM: Place[] = [["ConfigMap", ["configMapRef"], "name"], ["Secret", ["secretRef"], "name"]];
const IN_PROJECTION: Place[] = [["ConfigMap", ["configMap"], "name"], ["Secret", ["secret"], "name"]];
const IN_VOLUME: Place[] = [
  ["ConfigMap", ["configMap"], "name"],
  ["Secret", ["secret"], "secretName"],
  ["SecretProviderClass", ["csi", "volumeAttributes"], "secretProviderClass"],
];

function* found(entries: readonly unknown[], places: readonly Place[]) {
  for (const entry of entries) {
    for (const [kind, path, nameField] of places) {
      const holder = dig(entry, ...path);
      const name = textAt(holder, nameField);
      // The server takes any text for a volume's source. In a record, one that is no name would spoil every entry.
      if (name && isDnsSubdomain(name)) yield { kind, name, holder, optional: dig(holder, "optional") === true };
    }
  }
}

function cleanPath(path: string | undefined): string {
  return (path ?? "").split("/").filter((part) => part !== "" && part !== ".").join("/");
}

/** None where the whole volume may be visible. Mounts times items is the user's to choose, so many count as that. */
function subPathsOf(mounts: readonly Mount[]): string[] | undefined {
  if (mounts.length > MAX_MOUNTS_TOLD_APART) return undefined;
  const subPaths = mounts.map(({ subPath }) => subPath);
  return subPaths.every((subPath) => subPath !== undefined) ? subPaths : undefined;
}

function keysMounted(items: readonly unknown[], subPaths: readonly string[] | undefined) {
  if (items.length === 0) return subPaths;
  const isMounted = (path: string) =>
    subPaths?.some((subPath) => path.startsWith(subPath) && (path[subPath.length] ?? "/") === "/") ?? true;
  return items.filter((item) => isMounted(cleanPath(textAt(item, "path")))).map((item) => textAt(item, "key") ?? "");
}

function keysSeen(all: readonly Use[]): string[] | undefined {
  const seen = new Set<string>();
  for (const { keys } of all) {
    if (!keys) return undefined;
    for (const key of keys) seen.add(key);
  }
  return [...seen].sort();
}

function* uses(podSpec: unknown): Generator<Use> {
  const containers = [
    ...listAt(podSpec, "containers").map((spec, container) => ({ spec, container })),
    ...listAt(podSpec, "initContainers").map((spec) => ({ spec, container: undefined })),
  ];
  const mounts = Map.groupBy(
    containers.flatMap(({ spec, container }) =>
      listAt(spec, "volumeMounts").map((mount) => {
        const path = cleanPath(textAt(mount, "subPath"));
        // `..data` is the kubelet's own folder, which holds every key.
        const subPath = path === "" || path.startsWith("..") ? undefined : path;
        return { volume: textAt(mount, "name"), container, subPath };
      })
    ),
    (mount) => mount.volume,
  );

  for (const spec of listAt(podSpec, "volumes")) {
    const sources = [...found([spec], IN_VOLUME), ...found(listAt(spec, "projected", "sources"), IN_PROJECTION)];
    const mountsOfVolume = mounts.get(textAt(spec, "name")) ?? [];
    const [first] = mountsOfVolume;
    if (!first) continue;
    const subPaths = subPathsOf(mountsOfVolume);
    const overMounted = !subPaths && mountsOfVolume.every(({ subPath }) => subPath !== undefined);
    for (const { kind, name, holder, optional } of sources) {
      const keys = kind === "SecretProviderClass" ? undefined : keysMounted(listAt(holder, "items"), subPaths);
      yield { kind, name, optional, keys, container: first.container, overMounted };
    }
  }
  for (const { spec, container } of containers) {
    for (const { kind, name, holder, optional } of found(listAt(spec, "env"), IN_ENV)) {
      yield { kind, name, optional, keys: [textAt(holder, "key") ?? ""], container };
    }
    for (const { kind, name, optional } of found(listAt(spec, "envFrom"), IN_ENV_FROM)) {
      yield { kind, name, optional, keys: undefined, container };
    }
  }
}

/** A volume counts only where a container mounts it. */
export function readReferences(podSpec: unknown): readonly Reference[] {
  const references: Reference[] = [];
  for (const all of Map.groupBy(uses(podSpec), (use) => `${use.kind}/${use.name}`).values().take(MAX_REFERENCES)) {
    // Uses come as Reloader ranks them: volumes before variables, and init containers last within each.
    const [first] = all;
    if (!first) continue;
    references.push({
      kind: first.kind,
      name: first.name,
      container: first.container ?? 0,
      keys: keysSeen(all),
      optional: all.every((use) => use.optional),
      ...all.some((use) => use.overMounted) && { overMounted: true },
    });
  }
  return compact(references);
}
