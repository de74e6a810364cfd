/** Works out the policy that applies to one workload. */

import type { Overrides } from "../options/overrides.ts";
import type { Policy } from "../options/settings.ts";
import type { Workload } from "../workload/workload.ts";

/** The policy of one workload: the controller's settings, overridden by its namespace's annotations and its own. */
export interface PolicyInForce extends Policy {
  /** Tells the user where the hold comes from, and so where to lift it. Set exactly when `hold` is true. */
  readonly heldBy?: string;
}

/**
 * Names a malformed annotation that holds rolls, and the object that has it. A namespace's stops counting only if the
 * workload sets the same annotation: `hold: "false"` does not override a malformed window.
 */
function malformedIn(own: Overrides, namespace: Overrides | undefined): string | undefined {
  const [onWorkload] = own.malformed ?? [];
  if (onWorkload) return `${onWorkload.annotation} on the workload`;
  const onNamespace = namespace?.malformed?.find(({ key }) => !(key in own));
  return onNamespace && `${onNamespace.annotation} on the namespace`;
}

/** Says what holds the workload's rolls: the nearest `hold` if that is true, or else a malformed annotation. */
function whyHeld(own: Overrides, namespace: Overrides | undefined, settings: Policy): string | undefined {
  if (own.hold ?? namespace?.hold ?? settings.hold) {
    if (own.hold) return "the workload has reroll.dev/hold";
    if (namespace?.hold) return "the namespace has reroll.dev/hold";
    return "the controller has --hold, or hold in its live configuration";
  }
  const malformed = malformedIn(own, namespace);
  return malformed && `${malformed} is malformed`;
}

/** The nearest setting wins: the workload's, then its namespace's, then the controller's. */
export function policyOf(workload: Workload, namespace: Overrides | undefined, settings: Policy): PolicyInForce {
  // Adding an environment variable to a custom resource would make reroll the field manager of its whole list of
  // containers, in place of whoever deploys it. So custom kinds default to the `annotations` strategy.
  const avoidsVariables = workload.kind.name === "custom" && settings.reloadStrategy === "env-vars";
  const heldBy = whyHeld(workload.overrides, namespace, settings);
  const overrides: Partial<PolicyInForce> = {
    ...avoidsVariables && { reloadStrategy: "annotations" },
    ...namespace,
    ...workload.followRules?.wave && { compare: "consumed" },
    ...workload.overrides,
    ...heldBy && { hold: true, heldBy },
  };
  return Object.keys(overrides).length === 0 ? settings : { ...settings, ...overrides };
}
