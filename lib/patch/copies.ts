/** The requests for the immutable copies of ConfigMaps that pinned pods read. */

import type { V1DeleteOptions } from "@kubernetes/client-node";
import { ignoringFailures } from "../api/errors.ts";
import { listPages } from "../api/list.ts";
import { CONFIG_MAPS, CONTROLLER_REVISIONS, PODS, REPLICA_SETS } from "../api/resources.ts";
import type { Api, KubeObject, ObjectMeta } from "../api/types.ts";
import { dig } from "../base/json.ts";
import { COPY_LABEL, copyLabelOf, hashIn } from "../pins/names.ts";
import { KINDS } from "../workload/kinds.ts";
import { isCopyName, pinsIn } from "../workload/pins.ts";
import { referenceOf, type Workload } from "../workload/workload.ts";

/** A ConfigMap of 1 MiB with more owners would not fit into etcd. */
const MAX_OWNERS = 1500;

function configMap(namespace: string, name?: string) {
  return { resource: CONFIG_MAPS, namespace, name, skipsManagedFields: true };
}

export function getConfigMap(api: Api, namespace: string, name: string, metadataOnly = false) {
  return ignoringFailures(api.request({ ...configMap(namespace, name), method: "GET", metadataOnly }), "not-found");
}

/** Kubernetes deletes a copy with its last owner, even after reroll has been uninstalled. */
function ownerReferenceTo(workload: Workload) {
  const { apiVersion, kind, name, uid } = referenceOf(workload);
  return { apiVersion, kind, name, uid };
}

export async function createCopy(
  api: Api,
  source: KubeObject,
  name: string,
  owners: readonly Workload[],
): Promise<void> {
  const metadata = {
    name,
    labels: { [COPY_LABEL]: copyLabelOf(source.metadata.name) },
    ownerReferences: owners.slice(0, MAX_OWNERS).map(ownerReferenceTo),
  };
  const body = {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata,
    immutable: true,
    data: source.data,
    binaryData: source.binaryData,
  };
  await api.request({ ...configMap(source.metadata.namespace ?? ""), method: "POST", body, metadataOnly: true });
}

export const isOwnedBy = ({ ownerReferences = [] }: ObjectMeta, { uid }: Workload): boolean =>
  ownerReferences.some((owner) => owner.uid === uid);

/** Each write stores the whole copy in etcd once more, so one write adds every owner that may come to need it. */
export async function addOwners(api: Api, copy: ObjectMeta, owners: readonly Workload[]): Promise<void> {
  const { namespace = "", name, resourceVersion, ownerReferences: present = [] } = copy;
  const added = owners.filter((owner) => !isOwnedBy(copy, owner)).map(ownerReferenceTo);
  if (added.length === 0 || present.length >= MAX_OWNERS) return;
  const body = { metadata: { resourceVersion, ownerReferences: [...present, ...added].slice(0, MAX_OWNERS) } };
  await api.request({ ...configMap(namespace, name), method: "PATCH", body, metadataOnly: true });
}

export async function listCopies(api: Api, namespace: string): Promise<ObjectMeta[]> {
  const items = await Array.fromAsync(listPages(api, { ...configMap(namespace), metadataOnly: true }, COPY_LABEL));
  return items.map(({ metadata }) => metadata).filter(({ name }) => isCopyName(name));
}

/**
 * A pod comes from a revision, and a revision from a template. Reading them in this order cannot miss a name that moves
 * on meanwhile. The templates come last because the cache has them already, unless its watch lags.
 */
const MAY_NAME_COPIES = [
  REPLICA_SETS,
  CONTROLLER_REVISIONS,
  PODS,
  ...[KINDS.Deployment, KINDS.StatefulSet, KINDS.DaemonSet].map(({ resource }) => resource),
];

/** Those of `copies` that no revision, pod or pod template in the namespace names, whoever owns it. */
export async function unnamedCopies(api: Api, namespace: string, copies: readonly ObjectMeta[]): Promise<ObjectMeta[]> {
  const unnamed = new Map(copies.map((copy) => [hashIn(copy.name), copy]));
  for (const resource of MAY_NAME_COPIES) {
    if (unnamed.size === 0) break;
    for await (const item of listPages(api, { resource, namespace, skipsManagedFields: true })) {
      const template = resource === PODS ? item : dig(item.data ?? item, "spec", "template");
      // `kubectl debug --copy-to` keeps a pod's spec and drops its annotations.
      const text = JSON.stringify([pinsIn(template), dig(template, "spec")]);
      for (const [name] of text.matchAll(/-pin-[0-9a-f]{20}/g)) unnamed.delete(hashIn(name));
    }
  }
  return [...unnamed.values()];
}

export async function deleteCopy(api: Api, { namespace = "", name, uid, resourceVersion }: ObjectMeta): Promise<void> {
  // A new owner means that another replica is about to use it.
  const body: V1DeleteOptions = { preconditions: { uid, resourceVersion } };
  await ignoringFailures(
    api.request({ ...configMap(namespace, name), method: "DELETE", body }),
    "not-found",
    "conflict",
  );
}
