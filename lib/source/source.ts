/** What reroll keeps of a ConfigMap, Secret or SecretProviderClass. `readSource` hashes the values and drops them. */

import type { Version } from "../api/resource_version.ts";
import type { KubeObject } from "../api/types.ts";
import { textsAt } from "../base/json.ts";
import { detach } from "../base/memory.ts";
import { digestOf } from "../hash/digest.ts";
import { compressKeys, type PackedKeys, packKeys } from "../hash/keys.ts";
import type { AnnotationNames } from "../options/settings.ts";
import { appliedBy } from "./applied_by.ts";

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

/** What one pod reports of a SecretProviderClass. */
export interface Mount {
  readonly digest: string;
  /** The resourceVersion of the pod's status. */
  readonly version: Version;
  /** When the pod first mounted the class, in Unix milliseconds by the API server's clock, rounded down to a second. */
  readonly createdAt: number;
  /** True if the driver has changed the status since then, as it does for each rotation. */
  readonly isRewritten: boolean;
}

/** The digests that the pods which mount a SecretProviderClass report. */
export interface Mounts {
  /** How many pods report each digest now. */
  readonly digests: ReadonlyMap<string, number>;
  /** The statuses and resourceVersion of the first list: the only evidence of rotations while reroll was down. */
  readonly atStart?: { readonly pods: readonly Mount[]; readonly version: Version };
}

/** When a source changed: by resourceVersion, by sequence number, and by reroll's clock in Unix milliseconds. */
export interface ChangePoint {
  /**
   * Bounds on the resourceVersion of the change. They are equal for a watch event. A list gives only a range, because a
   * later edit of labels also raises the object's resourceVersion.
   */
  readonly earliest: Version;
  readonly latest: Version;
  readonly sequence: number;
  readonly at: number;
  /** The field manager that made the change, if that is known. */
  readonly manager?: string;
}

/** The changes of one source that this process has seen. */
export interface History {
  /** The latest change of each key. */
  readonly keys: ReadonlyMap<string, ChangePoint>;
  /** Counts as a change of every key. Set once too many keys have changed to remember each by name. */
  readonly anyKey?: ChangePoint | undefined;
  /** The data from before the first of these changes. What happened before it is unknown. */
  readonly start?: { readonly version: Version; readonly digest: string };
  /** When the source was last created. */
  readonly lastCreated?: ChangePoint;
  /** When the source was last created in place of an immutable one. */
  readonly lastReplacedImmutable?: ChangePoint;
  /** When the source was last deleted. */
  readonly lastDeleted?: ChangePoint;
}

/** A ConfigMap, Secret or SecretProviderClass, reduced to digests and the history of its changes. */
export interface Source extends SourceRef {
  readonly uid: string;
  readonly version: Version;
  /** In Unix seconds by the API server's clock. */
  readonly createdAt: number;
  readonly sourceAnnotations: SourceAnnotations;
  /** The digest of all data. Like `keys` it is unsalted, so it may leave the process only through `publishable`. */
  readonly digest: string;
  readonly keys: PackedKeys;
  /** The resourceVersion at which reroll first saw this data, or the deletion. Edits of metadata do not move it. */
  readonly dataVersion: Version;
  /** The sequence number at which this process received `dataVersion`. */
  readonly dataSequence: number;
  /** A deleted source stays cached for a while, because a workload's watch event may arrive after the deletion's. */
  readonly deleted: boolean;
  /** Undefined until this process sees the source being created, changed or deleted. */
  readonly history: History | undefined;
  readonly immutable?: boolean;
  /** The tool that its metadata names, such as "Helm release shop/web". */
  readonly appliedBy?: string | undefined;
  /** Set only for a SecretProviderClass. */
  readonly mounts?: Mounts;
}

/** The cache's answer about one source, present or absent. A source that cannot be listed has no such answer. */
export interface CachedSource {
  /** Undefined, or marked `deleted`, if the source does not exist. */
  readonly source: Source | undefined;
  /** The resourceVersion that the source's feed has reached. */
  readonly feedVersion: Version;
  /** The sequence number of the feed's latest list. */
  readonly feedSequence: number;
}

export type SourceEvent = "changed" | "created" | "deleted";

/** A source's change as Events, logs and alerts report it. It names keys, and never holds a value. */
export interface Cause {
  readonly kind: SourceKind;
  readonly namespace: string;
  readonly name: string;
  /** "pinned" and "unpinned" mean that the data is the same, but `reroll.dev/pin` has been turned on or off. */
  readonly what: SourceEvent | "pinned" | "unpinned";
  /** The keys that changed, possibly thousands. Empty if this process did not see the change happen. */
  readonly keys: readonly string[];
  /** How many further keys changed, where `keys` comes from the record, which names only a few. */
  readonly moreKeys?: number | undefined;
  readonly manager?: string;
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

/** The fields of a ConfigMap or Secret that have a member for each of its keys. */
export const FIELDS_WITH_KEYS = ["data", "binaryData"];

/** `data` is an object, or from a list an array of keys and values. */
function entriesOf(data: unknown): [key: string, value: string][] {
  if (!Array.isArray(data)) return textsAt(data);
  const entries: [string, string][] = [];
  for (let at = 0; at < data.length; at += 2) {
    if (typeof data[at + 1] === "string") entries.push([data[at], data[at + 1]]);
  }
  return entries;
}

/**
 * Reduces a ConfigMap or Secret to digests. If `similar`, such as the cache's earlier version of it, has the same data,
 * the result shares its digests.
 */
export function readSource(
  kind: "ConfigMap" | "Secret",
  object: KubeObject,
  names: AnnotationNames,
  sequence: number,
  similar?: Source,
): Source {
  const { namespace = "", name, uid, resourceVersion: version } = object.metadata;
  // Base64 values need no decoding: the API server always encodes the same bytes in the same way.
  const keys = packKeys([
    ...entriesOf(object.data),
    ...entriesOf(object.binaryData).map(([key, value]) => [key, "binary", value] as const),
  ]);
  const digest = digestOf(keys);
  const same = similar?.digest === digest ? similar : undefined;
  return {
    kind,
    namespace,
    name,
    uid,
    version,
    createdAt: Date.parse(object.metadata.creationTimestamp ?? "") / 1000 | 0,
    sourceAnnotations: readSourceAnnotations(object, names),
    digest: same?.digest ?? digest,
    keys: same?.keys ?? compressKeys(keys),
    dataVersion: version,
    dataSequence: sequence,
    deleted: false,
    history: undefined,
    immutable: object.immutable === true,
    appliedBy: appliedBy(object.metadata),
  };
}

/**
 * The form of a digest that may be stored or sent. A Secret's is salted with its uid, so that someone who can only read
 * the workload cannot test guesses at the Secret's data.
 */
export function publishable(source: Source, digest: string): string {
  return source.kind === "Secret" ? digestOf(source.uid, digest) : digest;
}
