/**
 * Detects rotations of a SecretProviderClass. A class holds no data, so its digest is made from the object versions
 * that the Secrets Store CSI driver reports for each pod in a SecretProviderClassPodStatus.
 */

import { isNewer, type Version } from "../api/resource_version.ts";
import type { KubeObject } from "../api/types.ts";
import { listAt, textAt } from "../base/json.ts";
import { digestOf } from "../hash/digest.ts";
import { changedKeys, type PackedKeys, packKeys } from "../hash/keys.ts";
import { type Arrival, changePointOf, withChangedKeys } from "./history.ts";
import { NO_SOURCE_ANNOTATIONS, type Source } from "./source.ts";

/** A SecretProviderClassPodStatus, trimmed: which versions of a class's objects one pod has mounted. */
export interface PodStatus {
  readonly namespace: string;
  readonly name: string;
  readonly className: string;
  /** Identifies the pod by uid. A new pod of the same name overwrites the old pod's status, which is no rotation. */
  readonly pod: string;
  readonly version: Version;
  readonly keys: PackedKeys;
  readonly digest: string;
}

/** A SecretProviderClass as a source, with what it takes to tell a rotation from a pod that is catching up. */
export interface ProviderClass {
  readonly source: Source;
  /** The digests that pods have recently rotated from or to, oldest first. */
  readonly recent: readonly string[];
}

const MAX_RECENT = 16;

/** Undefined until the driver has reported the pod's class and at least one mounted object. */
export function readPodStatus(object: KubeObject): PodStatus | undefined {
  const { namespace = "", name, uid, resourceVersion: version, ownerReferences } = object.metadata;
  const className = textAt(object, "status", "secretProviderClassName");
  const objects = listAt(object, "status", "objects");
  if (!className || objects.length === 0) return undefined;
  const keys = packKeys(objects.map((entry) => [textAt(entry, "id") ?? "", textAt(entry, "version") ?? ""]));
  const pod = `${uid} ${ownerReferences?.at(-1)?.uid}`;
  return { namespace, name, className, pod, version, keys, digest: digestOf(namespace, className, keys) };
}

/**
 * True if every status is older than the last rotation. A roll may delete the only pod that has reported that rotation,
 * and the old statuses of the other pods must not undo it.
 */
function areAllBehind(statuses: readonly PodStatus[], { source, recent }: ProviderClass): boolean {
  return recent.at(-1) === source.digest && statuses.every(({ version }) => isNewer(source.dataVersion, version));
}

/**
 * The class, given the statuses of all pods that mount it. Its digest may change here but its history never does,
 * because a pod that starts or ends is no rotation. Undefined if no pod mounts the class.
 */
export function withStatuses(
  before: ProviderClass | undefined,
  statuses: readonly PodStatus[],
  version: Version,
  sequence: number,
  atStart = false,
): ProviderClass | undefined {
  if (statuses.length === 0) return undefined;
  const digests = new Set(statuses.map((status) => status.digest));
  const mounts = { digests, atStart: atStart ? { digests, version } : before?.source.mounts?.atStart };
  if (before && (digests.has(before.source.digest) || areAllBehind(statuses, before))) {
    return { ...before, source: { ...before.source, mounts } };
  }

  const { namespace, className: name, digest, keys } = statuses.reduce((a, b) => isNewer(b.version, a.version) ? b : a);
  const source: Source = {
    kind: "SecretProviderClass",
    namespace,
    name,
    uid: "",
    version,
    sourceAnnotations: NO_SOURCE_ANNOTATIONS,
    digest,
    keys,
    dataVersion: version,
    dataSequence: sequence,
    deleted: false,
    history: before?.source.history,
    mounts,
  };
  return { source, recent: before?.recent ?? [] };
}

/** The class after a pod's status changed. Undefined unless that pod is the first to report a rotation. */
export function rotate(
  before: ProviderClass,
  from: PodStatus,
  to: PodStatus,
  arrival: Arrival,
): ProviderClass | undefined {
  if (from.pod !== to.pod || from.className !== to.className || from.digest === to.digest) return undefined;
  const { source, recent } = before;
  // A pod that is catching up passes through recent digests. Only an up-to-date pod that returns to one has rotated.
  if (recent.includes(to.digest) && from.digest !== source.digest) return undefined;
  const { digest, keys, version } = to;
  const history = withChangedKeys(
    source.history,
    changedKeys(from.keys, keys),
    changePointOf(from.version, version, arrival),
  );
  return {
    source: { ...source, version, digest, keys, dataVersion: version, dataSequence: arrival.sequence, history },
    recent: [...recent.filter((old) => old !== from.digest && old !== digest), from.digest, digest].slice(-MAX_RECENT),
  };
}
