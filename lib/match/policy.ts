/** Works out the policy that applies to one workload. */

import type { Overrides } from "../options/overrides.ts";
import { type AnnotationPolicy, DEFAULT_BAKE_MS, type Policy, type Settings } from "../options/settings.ts";
import { SETTINGS } from "../options/table.ts";
import { ENDPOINT_ANNOTATION } from "../workload/endpoint.ts";
import { ownsBarePods } from "../workload/kinds.ts";
import { asksForCall, nearestChoice, whyCommandIsUnknown } from "../workload/reload_call.ts";
import { COMMAND_ANNOTATION } from "../workload/reload_command.ts";
import type { Workload } from "../workload/workload.ts";

/** The policy of one workload: the controller's settings, overridden by annotations. */
export interface PolicyInForce extends Policy, AnnotationPolicy {
  /** The namespace's `stage`. The field `stage` is only ever the workload's own. */
  readonly namespaceStage?: number | undefined;
  /** Tells the user where each hold comes from, the nearest first. Set exactly when `hold` is true. */
  readonly holds?: readonly string[];
}

/** The overrides in one object's annotations, and what messages call that object. */
type Place = readonly [name: string, overrides: Overrides];

/**
 * Names a malformed annotation that holds rolls, and the object that has it. It stops counting only if a nearer place
 * sets the same annotation: `hold: "false"` does not override a malformed window.
 */
function malformedIn(nearestFirst: readonly Place[]): string | undefined {
  for (const [index, [name, { malformed }]] of nearestFirst.entries()) {
    const found = malformed?.find(({ key }) => !nearestFirst.slice(0, index).some(([, nearer]) => key in nearer));
    if (found) return `${found.annotation} on ${name}`;
  }
}

/** Says what holds the workload's rolls: each `hold` up to the nearest that is false, and a malformed annotation. */
function holdsOf(nearestFirst: readonly Place[], settings: Policy): string[] {
  const all = [
    ...nearestFirst.map(([name, { hold }]) => ({ hold, why: `${name} has reroll.dev/hold` })),
    { hold: settings.hold, why: "the controller has --hold, or hold in its live configuration" },
  ];
  const holds = all.filter(({ hold }, index) => hold && !all.slice(0, index).some(({ hold }) => hold === false));
  const malformed = malformedIn(nearestFirst);
  return [...holds.map(({ why }) => why), ...malformed ? [`${malformed} is malformed`] : []];
}

/** Prometheus scrapes and evaluates once a minute by default, so an alert needs this long to become pending. */
const BAKE_WITH_ALERTS_MS = 180_000;

const isSet = (overrides: Overrides | undefined): boolean =>
  overrides !== undefined && Object.keys(overrides).length > 0;

const POLICY_KEYS = SETTINGS.filter(({ annotation }) => annotation).map(({ key }) => key as keyof Policy);
const policiesOfSettings = new WeakMap<Policy, Policy>();

/** The controller's settings that an annotation can override. Copying all the others too would be slow. */
export function defaultPolicyOf(settings: Policy): Policy {
  const pick = () => Object.fromEntries(POLICY_KEYS.map((key) => [key, settings[key]])) as unknown as Policy;
  return policiesOfSettings.getOrInsertComputed(settings, pick);
}

/** The nearest setting wins: the workload's, then its pod template's, then its namespace's, then the controller's. */
export function policyOf(workload: Workload, namespace: Overrides | undefined, settings: Policy): PolicyInForce {
  // Adding an environment variable to a custom resource would make reroll the field manager of its whole list of
  // containers, in place of whoever deploys it. So custom kinds default to the `annotations` strategy.
  const avoidsVariables = workload.kind.name === "custom" && settings.reloadStrategy === "env-vars";
  const hasOverrides = [workload.overrides, workload.templateOverrides, namespace].some(isSet);
  const isBare = ownsBarePods(workload.kind);
  if (!hasOverrides && !avoidsVariables && !isBare && !workload.followRules?.wave && !settings.hold) return settings;
  const holds = holdsOf([
    ["the workload", workload.overrides],
    ["the pod template", workload.templateOverrides],
    ["the namespace", namespace ?? {}],
  ], settings);
  const alerts = workload.overrides.alerts ?? workload.templateOverrides.alerts ?? namespace?.alerts;
  const policy: PolicyInForce = {
    ...defaultPolicyOf(settings),
    ...alerts?.length && settings.bakeMs === DEFAULT_BAKE_MS && { bakeMs: BAKE_WITH_ALERTS_MS },
    ...avoidsVariables && { reloadStrategy: "annotations" },
    ...namespace,
    ...namespace?.stage !== undefined && { stage: undefined, namespaceStage: namespace.stage },
    ...workload.followRules?.wave && { compare: "consumed" },
    ...workload.templateOverrides,
    ...workload.overrides,
    ...nearestChoice(workload.overrides, workload.templateOverrides, namespace),
    ...holds.length > 0 && { hold: true, holds },
  };
  return isBare && policy.reloadStrategy !== "in-place" ? { ...policy, reloadStrategy: "evict" } : policy;
}

/**
 * Whether reroll reads the workload's references from its pods. The pods of a Job or a CronJob may end before reroll
 * lists them, so it never reads those.
 */
export function readsPods({ kind, followRules }: Workload, { references }: PolicyInForce): boolean {
  return followRules !== undefined && !kind.batch && (references === "pods" || ownsBarePods(kind));
}

export function isStaged({ stage, namespaceStage }: PolicyInForce): boolean {
  return stage !== undefined || namespaceStage !== undefined;
}

/** The mistakes that show only once the namespace's policy and the flags are known. */
export function policyMistakes(workload: Workload, policy: PolicyInForce, settings: Settings): string[] {
  if (policy.reloadStrategy === "in-place") {
    const unknown = whyCommandIsUnknown(policy, settings);
    return unknown ? [`${unknown}; a change restarts the pods instead`] : [];
  }
  const own = nearestChoice(workload.overrides, workload.templateOverrides);
  if (!own || !asksForCall(own)) return [];
  const annotation = own.reloadCommand ? COMMAND_ANNOTATION : ENDPOINT_ANNOTATION;
  return [`${annotation} does nothing without reroll.dev/reload-strategy: in-place, so a change restarts the pods`];
}
