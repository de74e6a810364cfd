/** What the settings say to list and watch. */

import type { Resource } from "../api/types.ts";
import type { Settings } from "../options/settings.ts";
import type { Target } from "../watch/events.ts";
import { isObjectName } from "../workload/pattern.ts";

const core = (plural: string): Resource => ({ group: "", version: "v1", plural });
const csi = (plural: string): Resource => ({ group: "secrets-store.csi.x-k8s.io", version: "v1", plural });

export const NAMESPACES = core("namespaces");
export const POD_STATUSES = csi("secretproviderclasspodstatuses");
export const SOURCE_RESOURCES = {
  ConfigMap: core("configmaps"),
  Secret: core("secrets"),
  SecretProviderClass: csi("secretproviderclasses"),
} as const;

/** Helm keeps each revision of each release in a Secret: large, many, and never mounted. */
const NOT_A_HELM_RELEASE = "type!=helm.sh/release.v1";

/** One target for each watched namespace, or one for the whole cluster. */
export function targetsFor(resource: Resource, settings: Settings, more: Partial<Target> = {}): Target[] {
  const fields = settings.namespacesToIgnore.filter(isObjectName).map((name) => `metadata.namespace!=${name}`);
  if (resource === SOURCE_RESOURCES.Secret) fields.push(NOT_A_HELM_RELEASE);
  const target = { resource, fieldSelector: fields.join() || undefined, ...more };
  return settings.namespaces.length === 0
    ? [target]
    : settings.namespaces.map((namespace) => ({ ...target, namespace }));
}

export function dataKindsInForce({ resourcesToIgnore }: Settings): ("ConfigMap" | "Secret")[] {
  return (["ConfigMap", "Secret"] as const).filter((kind) =>
    !resourcesToIgnore.some((plural) => plural === SOURCE_RESOURCES[kind].plural)
  );
}
