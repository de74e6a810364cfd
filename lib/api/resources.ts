/** The API resources that reroll reads or writes, apart from the kinds of workload. */

import type { Resource } from "./types.ts";

const core = (plural: string): Resource => ({ group: "", version: "v1", plural });

const csi = (plural: string): Resource => ({ group: "secrets-store.csi.x-k8s.io", version: "v1", plural });

export const NAMESPACES = core("namespaces");

export const POD_STATUSES = csi("secretproviderclasspodstatuses");

export const SOURCE_RESOURCES = {
  ConfigMap: core("configmaps"),
  Secret: core("secrets"),
  SecretProviderClass: csi("secretproviderclasses"),
} as const;

export const CONFIG_MAPS = SOURCE_RESOURCES.ConfigMap;
export const EVENTS = core("events");
export const PODS = core("pods");
export const REPLICATION_CONTROLLERS = core("replicationcontrollers");
export const REPLICA_SETS: Resource = { group: "apps", version: "v1", plural: "replicasets" };
export const CONTROLLER_REVISIONS: Resource = { group: "apps", version: "v1", plural: "controllerrevisions" };
export const LEASES: Resource = { group: "coordination.k8s.io", version: "v1", plural: "leases" };

/**
 * The resource to watch for changes to a source's data. A SecretProviderClass holds no data itself: the CSI driver
 * reports the mounted secret versions in one SecretProviderClassPodStatus per pod.
 */
export function dataResourceOf(kind: keyof typeof SOURCE_RESOURCES): Resource {
  return kind === "SecretProviderClass" ? POD_STATUSES : SOURCE_RESOURCES[kind];
}

/** The name as kubectl writes it, such as `secrets` or `deployments.apps`. */
export function resourceName({ group, plural }: Resource): string {
  return group ? `${plural}.${group}` : plural;
}
