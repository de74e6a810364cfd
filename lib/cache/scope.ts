/** Derives from the settings which resources and namespaces to list and watch. */

import { isDnsSubdomain } from "../api/names.ts";
import { SOURCE_RESOURCES } from "../api/resources.ts";
import type { Resource } from "../api/types.ts";
import type { Settings } from "../options/settings.ts";
import type { Target } from "../watch/events.ts";

/** Helm stores each revision of a release in a Secret. These are large and numerous, and no pod mounts them. */
const NOT_A_HELM_RELEASE = "type!=helm.sh/release.v1";

/** One target for each watched namespace, or one for the whole cluster. */
export function targetsFor(resource: Resource, settings: Settings, more: Partial<Target> = {}): Target[] {
  const fields = settings.namespacesToIgnore.filter(isDnsSubdomain).map((name) => `metadata.namespace!=${name}`);
  if (resource === SOURCE_RESOURCES.Secret) fields.push(NOT_A_HELM_RELEASE);
  const target = { resource, fieldSelector: fields.join() || undefined, ...more };
  return settings.namespaces.length === 0
    ? [target]
    : settings.namespaces.map((namespace) => ({ ...target, namespace }));
}

/** Which of ConfigMap and Secret to watch: those that `--resources-to-ignore` does not name. */
export function watchedDataKinds({ resourcesToIgnore }: Settings): ("ConfigMap" | "Secret")[] {
  return (["ConfigMap", "Secret"] as const).filter((kind) =>
    !resourcesToIgnore.some((plural) => plural === SOURCE_RESOURCES[kind].plural)
  );
}
