/** Chooses how reroll replaces a workload's pods. `controller/delivery/` has one file for each way. */

import type { Policy, Settings } from "../options/settings.ts";
import { KINDS } from "../workload/kinds.ts";
import type { Workload } from "../workload/workload.ts";

export type DeliveryName = "template" | "argo-restart" | "evict" | "cronjob" | "job" | "dry-run";

export function deliveryOf(
  workload: Workload,
  policy: Pick<Policy, "reloadStrategy">,
  settings: Pick<Settings, "dryRun">,
): DeliveryName {
  if (settings.dryRun) return "dry-run";
  if (workload.kind === KINDS.CronJob) return "cronjob";
  if (workload.kind === KINDS.Job) return "job";
  if (policy.reloadStrategy === "evict") return "evict";
  return workload.argo?.restart ? "argo-restart" : "template";
}
