/** A SecretProviderClass has no data of its own. It is known by the versions that each pod's status reports. */

import { isNewer, type Version } from "../api/resource_version.ts";
import type { KubeObject } from "../api/types.ts";
import { listAt, textAt } from "../base/json.ts";
import { digestOf } from "../hash/digest.ts";
import { changedKeys, type PackedKeys, packKeys } from "../hash/keys.ts";
import { type Arrival, changePointOf, withChangedKeys } from "./history.ts";
import { NO_SOURCE_ANNOTATIONS, type Source } from "./source.ts";

export interface PodStatus {
  readonly namespace: string;
  readonly name: string;
  readonly className: string;
  /** Tells one pod from the next of the same name, whose status is written over the old one. */
  readonly pod: string;
  readonly version: Version;
  readonly keys: PackedKeys;
  readonly digest: string;
}

export interface ProviderClass {
  readonly source: Source;
  /** What pods have rotated to or from lately, oldest first. */
  readonly recent: readonly string[];
}

const MAX_RECENT = 16;

/** None until the driver has said which class it mounted, and what. */
export function readPodStatus(object: KubeObject): PodStatus | undefined {
  const { namespace = "", name, uid, resourceVersion: version, ownerReferences } = object.metadata;
  const className = textAt(object, "status", "secretProviderClassName");
  const objects = listAt(object, "status", "objects");
  if (!className || objects.length === 0) return undefined;
  const keys = packKeys(objects.map((entry) => [textAt(entry, "id") ?? "", textAt(entry, "version") ?? ""]));
  const pod = `${uid} ${ownerReferences?.at(-1)?.uid}`;
  return { namespace, name, className, pod, version, keys, digest: digestOf(namespace, className, keys) };
}

/** A roll may remove the one pod that has reported the last rotation. Those that have not spoken since do not undo it. */
function areAllBehind(statuses: readonly PodStatus[], { source, recent }: ProviderClass): boolean {
  return recent.at(-1) === source.digest && statuses.every(({ version }) => isNewer(source.dataVersion, version));
}

/** The class once its pods report `statuses`. New pods, and pods that go, never make a change. */
export function withStatuses(
  before: ProviderClass | undefined,
  statuses: readonly PodStatus[],
  version: Version,
  sequence: number,
  atStart = false,
): ProviderClass | undefined {
  if (statuses.length === 0) return undefined;
  const held = new Set(statuses.map((status) => status.digest));
  const mounts = { held, atStart: atStart ? { held, version } : before?.source.mounts?.atStart };
  if (before && (held.has(before.source.digest) || areAllBehind(statuses, before))) {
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

/** The class after one pod's status went from `from` to `to`. None unless that pod is the first with the news. */
export function rotate(
  before: ProviderClass,
  from: PodStatus,
  to: PodStatus,
  arrival: Arrival,
): ProviderClass | undefined {
  if (from.pod !== to.pod || from.className !== to.className || from.digest === to.digest) return undefined;
  const { source, recent } = before;
  // A pod that is behind passes through versions that we have had. One that was current and goes back to one is news.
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
