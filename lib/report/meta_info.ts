/** Writes the meta-info: the ConfigMap in which Reloader's users look up the running release and its settings. */

import { failedWith, ignoringFailures } from "../api/errors.ts";
import { CONFIG_MAPS } from "../api/resources.ts";
import type { Api, KubeObject } from "../api/types.ts";
import { messageOf } from "../base/text.ts";
import { META_INFO, META_INFO_LABEL, metaInfoData } from "../options/published.ts";
import type { Settings } from "../options/settings.ts";
import type { Log } from "./log.ts";

const LABEL_VALUE = "reloader";

/** Replicas that start together may write the ConfigMap at the same moment, so a conflict is retried. */
const MAX_ATTEMPTS = 3;

/** The logs that already have the warning about the missing right. Each gets it only once. */
const warnedOfMissingRight = new WeakSet<Log>();

/** Creates or updates the ConfigMap. Resolves to true if it now matches `settings`, and never rejects. */
export async function publishMetaInfo(
  api: Api,
  settings: Settings,
  log: Log,
  unreadNamespaces?: readonly string[],
): Promise<boolean> {
  const namespace = settings.ownNamespace;
  if (!namespace || settings.dryRun) return false;
  for (let attempt = 1;; attempt++) {
    try {
      await write(api, namespace, metaInfoData(settings, unreadNamespaces));
      return true;
    } catch (error) {
      if (failedWith(error, "conflict") && attempt < MAX_ATTEMPTS) continue;
      if (!failedWith(error, "forbidden")) {
        log.warning("Could not publish the meta-info", { namespace, name: META_INFO, error: messageOf(error) });
      } else if (!warnedOfMissingRight.has(log)) {
        warnedOfMissingRight.add(log);
        const right = `get, create and update configmaps in ${namespace}`;
        log.warning("Missing a right", { right, cost: `${META_INFO} is not kept current`, error: error.message });
      }
      return false;
    }
  }
}

async function write(api: Api, namespace: string, data: Record<string, string>): Promise<void> {
  const collection = { resource: CONFIG_MAPS, namespace };
  const stored = await ignoringFailures(api.request({ method: "GET", ...collection, name: META_INFO }), "not-found");
  if (stored && isCurrent(stored, data)) return;
  const metadata = {
    ...stored?.metadata,
    name: META_INFO,
    labels: { ...stored?.metadata.labels, [META_INFO_LABEL]: LABEL_VALUE },
  };
  const body = { apiVersion: "v1", kind: "ConfigMap", ...stored, metadata, data };
  await api.request({ ...collection, body, ...stored ? { method: "PUT", name: META_INFO } : { method: "POST" } });
}

function isCurrent(stored: KubeObject, data: Record<string, string>): boolean {
  const entries = Object.entries(stored.data ?? {});
  return stored.metadata.labels?.[META_INFO_LABEL] === LABEL_VALUE && entries.length === Object.keys(data).length &&
    entries.every(([key, value]) => data[key] === value);
}
