/**
 * Explains which flag makes a controller ignore a namespace, a kind of workload or a kind of source. Each function
 * returns undefined if the controller does not ignore it.
 */

import { matchesSelector, parseSelector } from "../api/selector.ts";
import { watchedDataKinds } from "../cache/scope.ts";
import { isIgnoredNamespace } from "../options/namespace_patterns.ts";
import type { Settings } from "../options/settings.ts";
import type { SourceKind } from "../source/source.ts";
import { type Kind, KINDS } from "../workload/kinds.ts";

export type Labels = Readonly<Record<string, string>>;

/** If `labels` is undefined, the namespace is assumed to match `--namespace-selector`. */
export function whyNamespaceIsExcluded(
  settings: Settings,
  name: string,
  labels: Labels | undefined,
): string | undefined {
  const { namespaces, namespacesToIgnore, namespaceSelector } = settings;
  if (namespaces.length > 0 && !namespaces.includes(name)) {
    return `the namespace ${name} is not among the controller's --namespaces=${namespaces}`;
  }
  if (isIgnoredNamespace(namespacesToIgnore, name)) {
    return `the namespace ${name} is in the controller's --namespaces-to-ignore`;
  }
  if (namespaceSelector && labels && !matchesSelector(parseSelector(namespaceSelector), labels)) {
    return `the namespace ${name} does not match the controller's --namespace-selector=${namespaceSelector}`;
  }
  return settings.webhookUrl ? "the controller has --webhook-url, so it posts changes and rolls nothing" : undefined;
}

export function whyKindIsOff(settings: Settings, kind: Kind): string | undefined {
  if (settings.ignoredWorkloadTypes.some((name) => name === kind.name)) {
    return `${kind.name}s are in the controller's --ignored-workload-types`;
  }
  if (kind.enabled?.(settings) ?? true) return undefined;
  return `${kind.name}s need the controller's ${kind === KINDS.Rollout ? "--is-Argo-Rollouts" : "--is-openshift"}=true`;
}

export function whySourcesAreOff(settings: Settings, kind: SourceKind): string | undefined {
  if (kind === "SecretProviderClass") {
    return settings.csi ? undefined : "the controller runs without --enable-csi-integration";
  }
  return watchedDataKinds(settings).includes(kind)
    ? undefined
    : `${kind}s are in the controller's --resources-to-ignore`;
}
