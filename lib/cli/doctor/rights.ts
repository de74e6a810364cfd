/** The rights that a controller's settings call for, and what it costs to lack each. */

import { NAMESPACES, POD_STATUSES, SOURCE_RESOURCES } from "../../api/resources.ts";
import type { Resource } from "../../api/types.ts";
import { dataKindsInForce } from "../../cache/scope.ts";
import { META_INFO } from "../../options/published.ts";
import type { Settings } from "../../options/settings.ts";
import { type Kind, KINDS } from "../../workload/kinds.ts";

export interface Right {
  readonly verbs: readonly string[];
  readonly resource: Resource;
  readonly subresource?: string;
  readonly name?: string;
  /** None for the whole cluster. */
  readonly namespace: string | undefined;
  /** Without it, some change does not roll. Otherwise reroll makes do. */
  readonly essential: boolean;
  readonly cost: string;
}

const resourceOf = (group: string, plural: string): Resource => ({ group, version: "v1", plural });
const PODS = resourceOf("", "pods");

function right(verbs: string, resource: Resource, essential: boolean, cost: string, more?: Partial<Right>): Right {
  return { verbs: verbs.split(" "), resource, essential, cost, namespace: undefined, ...more };
}

function* inWatchedNamespaces(settings: Settings, kinds: readonly Kind[], evicts: boolean): Generator<Right> {
  for (const kind of dataKindsInForce(settings)) {
    yield right("list watch", SOURCE_RESOURCES[kind], true, `changes to ${kind}s roll late or never`);
  }
  if (settings.csi) {
    yield right("list watch", POD_STATUSES, true, "rotations of CSI secrets roll late or never");
    yield right("list watch", SOURCE_RESOURCES.SecretProviderClass, false, "a class's annotations go unread");
  }
  if (settings.webhookUrl) return;
  for (const { resource, batch } of kinds) {
    yield right(batch || settings.dryRun ? "get list" : "get list patch", resource, true, "they are not rolled");
    yield right("watch", resource, false, "they are listed for each change, and new ones are recorded late");
    if (batch && !settings.dryRun) yield right("patch", resource, false, "they miss changes made while reroll is down");
  }
  if (settings.dryRun) return;
  if (kinds.some(({ batch }) => batch)) {
    yield right(
      kinds.includes(KINDS.Job) ? "create delete" : "create",
      KINDS.Job.resource,
      true,
      "nothing is run again",
    );
  }
  yield right("create patch", resourceOf("", "events"), false, "Events are lost");
  if (!evicts) return;
  const cost = "workloads under reload-strategy: evict stay stale";
  yield right("list", PODS, true, cost);
  yield right("create", PODS, true, cost, { subresource: "eviction" });
  yield right("get", resourceOf("apps", "replicasets"), true, cost);
}

/** `kinds` are those in force that the server has. `evicts` says that the settings or some annotation ask for that. */
export function* rightsFor(
  settings: Settings,
  home: string,
  kinds: readonly Kind[],
  evicts: boolean,
): Generator<Right> {
  const { namespaces, namespaceSelector, liveConfig } = settings;
  const unread = "policies on a namespace, such as reroll.dev/hold, go unread";
  for (const namespace of namespaces.length > 0 ? namespaces : [undefined]) {
    for (const needed of inWatchedNamespaces(settings, kinds, evicts)) yield { ...needed, namespace };
    if (namespace) yield right("get", NAMESPACES, false, unread, { namespace, name: namespace });
    else if (namespaceSelector) yield right("list watch", NAMESPACES, true, "--namespace-selector matches nothing");
    else yield right("list watch", NAMESPACES, false, unread);
  }
  for (const resource of liveConfig ? [SOURCE_RESOURCES.Secret, SOURCE_RESOURCES.ConfigMap] : []) {
    yield right("list watch", resource, false, "it is not read for --live-config", {
      namespace: home,
      name: liveConfig,
    });
  }
  if (settings.dryRun) return;
  const unpublished = "these commands cannot learn its settings";
  yield right("create", SOURCE_RESOURCES.ConfigMap, false, unpublished, { namespace: home });
  yield right("get update", SOURCE_RESOURCES.ConfigMap, false, unpublished, { namespace: home, name: META_INFO });
  if (!settings.enableHa) return;
  const leases = resourceOf("coordination.k8s.io", "leases");
  const namespace = settings.leaseNamespace || home;
  yield right("create", leases, true, "no replica can lead", { namespace });
  yield right("get update", leases, true, "no replica can lead", { namespace, name: settings.leaseName });
}
