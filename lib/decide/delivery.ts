/** Chooses how reroll replaces a workload's pods. `controller/delivery/` has one file for each way. */

import { type PolicyInForce, wantsPins } from "../match/policy.ts";
import type { Settings } from "../options/settings.ts";
import { KINDS } from "../workload/kinds.ts";
import type { Workload } from "../workload/workload.ts";

export type DeliveryName = "template" | "pins" | "argo-restart" | "evict" | "cronjob" | "job" | "dry-run";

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
  return workload.argo?.restart ? "argo-restart" : "template";
}
