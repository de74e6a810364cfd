import type { Overrides } from "../options/overrides.ts";
import type { Policy } from "../options/settings.ts";
import type { Workload } from "../workload/workload.ts";

export interface PolicyInForce extends Policy {
  /** Names the malformed annotation that `hold` is true for, and where it stands. */
  readonly heldBy?: string;
}

/** `hold: "false"` lifts a hold, and no more: a malformed window gives way only to another window. */
function malformedIn(own: Overrides, namespace: Overrides | undefined): string | undefined {
  const [ours] = own.malformed ?? [];
  if (ours) return `${ours.annotation} on the workload`;
  const inherited = namespace?.malformed?.find(({ key }) => !(key in own));
  return inherited && `${inherited.annotation} on the namespace`;
}

/** The nearest setting wins: the workload's, then its namespace's, then the controller's. */
export function policyOf(workload: Workload, namespace: Overrides | undefined, settings: Policy): PolicyInForce {
  // A variable would take a custom resource's whole list of containers over from whoever deploys it.
  const avoidsVariables = workload.kind.name === "custom" && settings.reloadStrategy === "env-vars";
  const heldBy = malformedIn(workload.overrides, namespace);
  const overrides: Partial<PolicyInForce> = {
    ...avoidsVariables && { reloadStrategy: "annotations" },
    ...namespace,
    ...workload.followRules?.wave && { compare: "consumed" },
    ...workload.overrides,
    ...heldBy && { hold: true, heldBy },
  };
  return Object.keys(overrides).length === 0 ? settings : { ...settings, ...overrides };
}
