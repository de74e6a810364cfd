/** Chooses how reroll replaces a workload's pods. `controller/delivery/` has one file for each way. */

import { type PolicyInForce, wantsPins } from "../match/policy.ts";
import type { Settings } from "../options/settings.ts";
import { KINDS } from "../workload/kinds.ts";
import type { Workload } from "../workload/workload.ts";

export type DeliveryName = "template" | "pins" | "argo-restart" | "evict" | "in-place" | "cronjob" | "job" | "dry-run";

export function deliveryOf(
  workload: Workload,
  policy: PolicyInForce,
  settings: Pick<Settings, "dryRun" | "enablePins">,
): DeliveryName {
  if (settings.dryRun) return "dry-run";
  if (workload.kind === KINDS.CronJob) return "cronjob";
  if (workload.kind === KINDS.Job) return "job";
  const hasPins = workload.template.pins !== undefined && !workload.templateOwner;
  if (hasPins || wantsPins(workload, policy, settings)) return "pins";
  if (policy.reloadStrategy === "evict") return "evict";
  return policy.reloadStrategy === "in-place" ? "in-place" : rollOf(workload);
}

/** How a workload is rolled if no strategy says otherwise. */
export function rollOf(workload: Workload): "template" | "argo-restart" {
  return workload.argo?.restart ? "argo-restart" : "template";
}
