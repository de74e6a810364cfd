/** One decision asks many times for the policy of its workload, and for those of the earlier stages. */

import { type PolicyInForce, policyOf } from "../match/policy.ts";
import type { Overrides } from "../options/overrides.ts";
import type { Settings } from "../options/settings.ts";
import type { Workload } from "../workload/workload.ts";

/** Keeping the policy of every workload would take megabytes. */
const MAX_POLICIES = 128;

interface Known {
  readonly namespace: Overrides | undefined;
  readonly settings: Settings;
  readonly policy: PolicyInForce;
}

export class RecentPolicies {
  /** It is weak, because an outdated version of a workload can hold a megabyte of a tenant's text. */
  #known = new WeakMap<Workload, Known>();
  #added = 0;

  /** The same as `policyOf`. */
  of(workload: Workload, namespace: Overrides | undefined, settings: Settings): PolicyInForce {
    const known = this.#known.get(workload);
    if (known && known.namespace === namespace && known.settings === settings) return known.policy;
    const policy = policyOf(workload, namespace, settings);
    if (++this.#added % MAX_POLICIES === 0) this.#known = new WeakMap();
    this.#known.set(workload, { namespace, settings, policy });
    return policy;
  }
}
