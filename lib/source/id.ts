/** The ids under which a workload's record names its sources. */

import { rememberingRecent } from "../base/memory.ts";
import { SOURCE_KINDS, type SourceKind, type SourceRef } from "./source.ts";

/** Such as `cm/name`, or `cm/namespace/name` for a source outside the workload's namespace. */
export type SourceId = string;

const PREFIXES: Readonly<Record<SourceKind, string>> = {
  ConfigMap: "cm",
  Secret: "secret",
  SecretProviderClass: "spc",
};

/** Leaves out the namespace if it is `workloadNamespace`. Without that argument, the id is unique in the cluster. */
export function sourceId({ kind, namespace, name }: SourceRef, workloadNamespace?: string): SourceId {
  return namespace === workloadNamespace ? `${PREFIXES[kind]}/${name}` : `${PREFIXES[kind]}/${namespace}/${name}`;
}

/** The reverse of `sourceId`. Undefined for an id that `sourceId` would not have written. */
export function sourceRef(id: SourceId, workloadNamespace: string): SourceRef | undefined {
  const parts = partsOf(id);
  if (!parts || parts.namespace === workloadNamespace) return undefined;
  return { kind: parts.kind, namespace: parts.namespace ?? workloadNamespace, name: parts.name };
}

const partsOf = rememberingRecent((id) => {
  const [, prefix, namespace, name] = /^([^/]+)\/(?:([^/]+)\/)?([^/]+)$/.exec(id) ?? [];
  const kind = SOURCE_KINDS.find((kind) => PREFIXES[kind] === prefix);
  return kind && name ? { kind, namespace, name } : undefined;
});
