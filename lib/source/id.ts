/** A source as a workload's record names it: `cm/name`, or `cm/namespace/name` from another namespace. */

import { SOURCE_KINDS, type SourceKind, type SourceRef } from "./source.ts";

export type SourceId = string;

const PREFIXES: Readonly<Record<SourceKind, string>> = {
  ConfigMap: "cm",
  Secret: "secret",
  SecretProviderClass: "spc",
};

/** Without `home`, the id is the same from everywhere. */
export function sourceId({ kind, namespace, name }: SourceRef, home?: string): SourceId {
  return (namespace === home ? [PREFIXES[kind], name] : [PREFIXES[kind], namespace, name]).join("/");
}

export function sourceRef(id: SourceId, home: string): SourceRef | undefined {
  const [prefix, first, second, ...rest] = id.split("/");
  const kind = SOURCE_KINDS.find((kind) => PREFIXES[kind] === prefix);
  if (!kind || !first || second === "" || rest.length > 0 || (second && first === home)) return undefined;
  return second ? { kind, namespace: first, name: second } : { kind, namespace: home, name: first };
}
