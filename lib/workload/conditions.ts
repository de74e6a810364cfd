/** The conditions that reroll keeps in a workload's status. Helm and Flux read these two types on any kind. */

import { listAt, textAt } from "../base/json.ts";
import type { Kind } from "./kinds.ts";

export const KINDS_WITH_CONDITIONS: readonly Kind["name"][] = ["Deployment", "StatefulSet", "DaemonSet"];

/**
 * Maps each reason that reroll writes to the type of its condition. Another controller may write conditions of the same
 * types, so reroll recognises its own by their reasons.
 */
export const CONDITION_TYPES = {
  DeliveringChange: "Reconciling",
  DeliveryBlocked: "Reconciling",
  ChangeFailed: "Stalled",
  ChangeRolledBack: "Stalled",
  ChangeHalted: "Stalled",
  ChangeBlocked: "Stalled",
} as const;

export type ConditionReason = keyof typeof CONDITION_TYPES;

/** A condition that is true. reroll removes one that is not, so that a workload at rest has none. */
export interface Condition {
  readonly reason: ConditionReason;
  readonly message: string;
}

const REASONS = Object.keys(CONDITION_TYPES) as ConditionReason[];

/** The reasons of those conditions of the object that reroll has written. */
export function conditionReasonsIn(kind: Kind, object: unknown): ConditionReason[] {
  if (!KINDS_WITH_CONDITIONS.includes(kind.name)) return [];
  return listAt(object, "status", "conditions").map((condition) => {
    const [reason, type] = [textAt(condition, "reason"), textAt(condition, "type")];
    return REASONS.find((known) => known === reason && CONDITION_TYPES[known] === type);
  }).filter((reason) => reason !== undefined);
}
