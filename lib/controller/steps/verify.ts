/**
 * Asks the server about entries that are ahead of our feed. One from an overlapping leader is waited for, and a `from`
 * that the server has reached counts. One that the server cannot account for goes by its digest.
 */

import { tolerating } from "../../api/errors.ts";
import { isNewer, oldest, type Version } from "../../api/resource_version.ts";
import { dataResourceOf } from "../../api/resources.ts";
import type { Api, ApiRequest } from "../../api/types.ts";
import type { SourceEntry } from "../../record/entry.ts";
import { highestVersion } from "../../record/format.ts";
import { applyVerification } from "../../record/sources.ts";
import { sourceRef } from "../../source/id.ts";
import type { SourceRef } from "../../source/source.ts";
import { SOON, type Step, type StepResult } from "./step.ts";

/** What has no object of its own to show for it, perhaps since a moment ago, has come as far as its collection. */
async function liveVersion(
  api: Api,
  { kind, namespace, name }: SourceRef,
  of: "object" | "collection",
): Promise<Version> {
  const read = (request: Omit<ApiRequest, "method">) => api.request({ ...request, method: "GET", metadataOnly: true });
  const isClass = kind === "SecretProviderClass";
  const resource = dataResourceOf(kind);
  const object = isClass || of === "collection"
    ? undefined
    : await tolerating(read({ resource, namespace, name }), "not-found");
  return (object ?? await read({ resource, namespace, query: { limit: "1" } })).metadata.resourceVersion;
}

/** What the server's word changes about an entry that is ahead of `feedVersion`. */
async function correction(
  api: Api,
  ref: SourceRef,
  entry: SourceEntry,
  feedVersion: Version,
): Promise<Partial<SourceEntry>> {
  const horizon = highestVersion(entry);
  if (entry.from && !isNewer(horizon, feedVersion)) {
    return isNewer(entry.from, await liveVersion(api, ref, "collection"))
      ? { from: undefined }
      : { fromIsReached: true };
  }
  if (!isNewer(horizon, await liveVersion(api, ref, entry.absent ? "collection" : "object"))) return {};
  return { version: oldest(entry.version, feedVersion), staleAt: undefined };
}

export async function verify({ api, tracker, state }: Step): Promise<StepResult> {
  const { sources, workload } = state;
  for (const [id, entry] of [...sources].filter(([, { ahead }]) => ahead)) {
    const ref = sourceRef(id, workload.namespace);
    const feedVersion = ref && tracker.getSource(ref)?.feedVersion;
    if (!ref || !feedVersion) continue;
    applyVerification(state, id, entry, await correction(api, ref, entry, feedVersion));
  }
  tracker.resync(state);
  return SOON;
}
