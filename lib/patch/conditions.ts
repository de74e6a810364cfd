/** Builds the PATCH of a workload's status. */

import type { ApiRequest } from "../api/types.ts";
import { timestamp } from "../base/clock.ts";
import { printable } from "../base/text.ts";
import { shortSentence } from "../record/codec.ts";
import { type Condition, CONDITION_TYPES, type ConditionReason } from "../workload/conditions.ts";
import { addressOf, type Workload } from "../workload/workload.ts";

/**
 * Replaces the conditions that have the reasons `written` by `wanted`. A strategic merge finds each by its type, so it
 * touches no other, and needs no guard against the workload's controller. The uid keeps it from a re-created workload.
 */
export function conditionsRequest(
  workload: Workload,
  written: readonly ConditionReason[],
  wanted: Condition | undefined,
  now: number,
): ApiRequest {
  const set = wanted && {
    type: CONDITION_TYPES[wanted.reason],
    status: "True",
    reason: wanted.reason,
    message: shortSentence(printable(wanted.message)),
    lastTransitionTime: timestamp(now),
  };
  const removed = written.map((reason) => CONDITION_TYPES[reason]).filter((type) => type !== set?.type);
  const conditions = [...removed.map((type) => ({ type, $patch: "delete" })), ...set ? [set] : []];
  const body = { metadata: { uid: workload.uid }, status: { conditions } };
  const status = { ...addressOf(workload), subresource: "status" };
  return { ...status, method: "PATCH", isStrategicMerge: true, skipsManagedFields: true, body };
}
