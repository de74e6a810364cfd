/** A CronJob is rolled by running it once, as `kubectl create job --from` does. The CronJob itself is not changed. */

import { tolerating } from "../api/errors.ts";
import { applyTo } from "../api/json_patch.ts";
import { isNewer } from "../api/resource_version.ts";
import type { Api, KubeObject } from "../api/types.ts";
import { dig, listAt, objectAt, textAt } from "../base/json.ts";
import { digestOf } from "../hash/digest.ts";
import { stampOf } from "../record/entry.ts";
import type { Change } from "../record/sources.ts";
import { KINDS } from "../workload/kinds.ts";
import { jobName } from "../workload/spare.ts";
import { readTemplate, type Template } from "../workload/template.ts";
import { addressOf, type Workload } from "../workload/workload.ts";
import { everyObject, isControlledBy } from "./list.ts";
import type { Marking } from "./markers.ts";

/** Named for the latest change alone, which a retry, a restart and another replica all see alike. */
export function runName({ name, uid }: Workload, changes: readonly Change[]): string {
  const { id, current } = changes.reduce((a, b) => isNewer(b.current.version, a.current.version) ? b : a);
  return jobName(name, digestOf(uid, stampOf(id, current)).slice(0, 10));
}

function hasEnded(job: KubeObject): boolean {
  return listAt(job, "status", "conditions").some((condition) =>
    ["Complete", "Failed"].includes(textAt(condition, "type") ?? "") && textAt(condition, "status") === "True"
  );
}

/** The CronJob's status lists only the runs that its own controller started. */
async function activeRun(api: Api, cronJob: Workload): Promise<string | undefined> {
  for await (const job of everyObject(api, { resource: KINDS.Job.resource, namespace: cronJob.namespace })) {
    if (isControlledBy(job, cronJob.uid) && !hasEnded(job)) return job.metadata.name;
  }
}

export type Run =
  | { readonly outcome: "started" | "existed" }
  | { readonly outcome: "blocked"; readonly by: string }
  /** The CronJob is no longer the one that the decision was made for. */
  | { readonly outcome: "outdated"; readonly live: KubeObject };

export async function runCronJob(
  api: Api,
  cronJob: Workload,
  name: string,
  mark: (template: Template) => Marking,
): Promise<Run> {
  const active = cronJob.cron?.forbidsConcurrency ? await activeRun(api, cronJob) : undefined;
  if (active === name) return { outcome: "existed" };
  if (active) return { outcome: "blocked", by: active };

  const live = await api.request({ ...addressOf(cronJob), method: "GET" });
  if (live.metadata.uid !== cronJob.uid || live.metadata.generation !== cronJob.generation) {
    return { outcome: "outdated", live };
  }
  const jobTemplate = dig(live, "spec", "jobTemplate");
  const podTemplate = dig(jobTemplate, "spec", "template");
  applyTo(podTemplate, mark(readTemplate(podTemplate)).operations);
  const job = {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: {
      name,
      labels: dig(jobTemplate, "metadata", "labels"),
      annotations: {
        "cronjob.kubernetes.io/instantiate": "manual",
        ...objectAt(jobTemplate, "metadata", "annotations"),
      },
      // Without `blockOwnerDeletion`, which some clusters allow only with a right to the CronJob's finalizers.
      ownerReferences: [{
        apiVersion: "batch/v1",
        kind: "CronJob",
        name: cronJob.name,
        uid: cronJob.uid,
        controller: true,
      }],
    },
    spec: dig(jobTemplate, "spec"),
  };
  const created = await tolerating(
    api.request({ method: "POST", resource: KINDS.Job.resource, namespace: cronJob.namespace, body: job }),
    "conflict",
  );
  return { outcome: created ? "started" : "existed" };
}
