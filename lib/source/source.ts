/** A ConfigMap, Secret or SecretProviderClass, reduced to digests. No value outlives `readSource`. */

import type { Version } from "../api/resource_version.ts";
import type { KubeObject } from "../api/types.ts";
import { textsAt } from "../base/json.ts";
import { detach, interner } from "../base/memory.ts";
import { digestOf } from "../hash/digest.ts";
import { type PackedKeys, packKeys } from "../hash/keys.ts";
import type { AnnotationNames } from "../options/settings.ts";

export const SOURCE_KINDS = ["ConfigMap", "Secret", "SecretProviderClass"] as const;
export type SourceKind = (typeof SOURCE_KINDS)[number];

export const ALLOW_NAMESPACES_ANNOTATION = "reroll.dev/allow-namespaces";
export const MAX_ALLOWED_NAMESPACES = 5000;

export interface SourceRef {
  readonly kind: SourceKind;
  readonly namespace: string;
  readonly name: string;
}

/** What a source's own annotations say about being followed. */
export interface SourceAnnotations {
  readonly ignore: boolean;
  readonly match: boolean;
  readonly allowedNamespaces: readonly string[];
}

export const NO_SOURCE_ANNOTATIONS: SourceAnnotations = { ignore: false, match: false, allowedNamespaces: [] };

/** What the pods that mount a SecretProviderClass report, as digests. */
export interface Mounts {
  readonly held: ReadonlySet<string>;
  /** The same at the first list, which is all that tells of rotations before it. */
  readonly atStart?: { readonly held: ReadonlySet<string>; readonly version: Version };
}

export interface Source extends SourceRef {
  readonly uid: string;
  readonly version: Version;
  readonly sourceAnnotations: SourceAnnotations;
  /** Unsalted, like `keys`: it leaves the process only through `publishable`. */
  readonly digest: string;
  readonly keys: PackedKeys;
  /** The version by which the source came, went or got this data. Labels and annotations do not move it. */
  readonly dataVersion: Version;
  /** When that state arrived, in the order of all arrivals. */
  readonly dataSequence: number;
  /** A deleted source is remembered for a while, for workloads whose own event is late. */
  readonly deleted: boolean;
  readonly history: History | undefined;
  readonly mounts?: Mounts;
}

export function readSourceAnnotations(object: KubeObject, names: AnnotationNames): SourceAnnotations {
  const annotations = object.metadata.annotations;
  if (!annotations) return NO_SOURCE_ANNOTATIONS;
  const ignore = annotations[names.ignoreAnnotation] === "true";
  const match = annotations[names.matchAnnotation] === "true";
  const allowed = annotations[ALLOW_NAMESPACES_ANNOTATION];
  if (!ignore && !match && !allowed) return NO_SOURCE_ANNOTATIONS;
  const allowedNamespaces = allowed?.split(",", MAX_ALLOWED_NAMESPACES).map((name) => detach(name.trim())) ?? [];
  return { ignore, match, allowedNamespaces };
}

const sharedNamespace = interner<string>();

export function readSource(
  kind: "ConfigMap" | "Secret",
  object: KubeObject,
  names: AnnotationNames,
  sequence: number,
): Source {
  const { namespace = "", name, uid, resourceVersion: version } = object.metadata;
  // Base64 is hashed as it is: the server always writes the same bytes the same way.
  const keys = packKeys([
    ...textsAt(object, "data"),
    ...textsAt(object, "binaryData").map(([key, value]) => [key, "binary", value] as const),
  ]);
  return {
    kind,
    namespace: sharedNamespace(namespace),
    name,
    uid,
    version,
    sourceAnnotations: readSourceAnnotations(object, names),
    digest: digestOf(keys),
    keys,
    dataVersion: version,
    dataSequence: sequence,
    deleted: false,
    history: undefined,
  };
}

/** A Secret's digests are salted with its uid, so that reading a workload is not enough to test a guess. */
export function publishable(source: Source, digest: string): string {
  return source.kind === "Secret" ? digestOf(source.uid, digest) : digest;
}

/** A source's change, as far as it may be told: never a value. */
export interface Cause {
  readonly kind: SourceKind;
  readonly namespace: string;
  readonly name: string;
  readonly what: "changed" | "created" | "deleted";
  /** Empty where the change was not seen live. May hold thousands. */
  readonly keys: readonly string[];
}

/** What the cache can say of a source. There is no sight of one that cannot be listed. */
export interface CachedSource {
  /** Missing or `deleted` where the source is absent. */
  readonly source: Source | undefined;
  /** How far the source's feed has come, and when it got there. */
  readonly feedVersion: Version;
  readonly feedSequence: number;
}

export interface ChangePoint {
  /** A watch gives the version of a change. A list only gives bounds: later writes to labels raise it too. */
  readonly earliest: Version;
  readonly latest: Version;
  readonly sequence: number;
  readonly at: number;
}

export interface History {
  readonly keys: ReadonlyMap<string, ChangePoint>;
  /** Stands for every key, once a source has gone through too many to remember each. */
  readonly anyKey?: ChangePoint | undefined;
  readonly appeared?: ChangePoint;
  readonly vanished?: ChangePoint;
}
