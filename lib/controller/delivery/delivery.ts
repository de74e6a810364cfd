/** The interface of the files in this folder, each of which is one way to deliver a change. */

import type { ApiRequest } from "../../api/types.ts";
import type { Marking } from "../../patch/markers.ts";
import { guardsHold } from "../../patch/writes.ts";
import type { Roll } from "../../record/roll.ts";
import type { Change } from "../../record/sources.ts";
import type { Template } from "../../workload/template.ts";
import type { Workload } from "../../workload/workload.ts";
import type { Step, StepResult } from "../steps/step.ts";

/** One roll of one workload, as `steps/roll.ts` hands it to a `Deliver` function. */
export interface DeliveryInput {
  readonly step: Step;
  readonly workload: Workload;
  /** The pending changes that cause this roll. Never empty. */
  readonly due: readonly Change[];
  readonly now: number;
  /** Builds the patch operations that put the markers for `due` into a pod template. */
  mark(template: Template): Marking;
  /** Describes the roll for the record, and changes nothing. `marker` is the text by which its write is recognised. */
  planRoll(marker?: string): Roll;
  /**
   * Marks the roll's changes as delivered and reports the roll. Only the first call has an effect. `uid` is that of the
   * new object, if the roll replaced the workload with one.
   */
  confirm(roll: Roll, uid?: string): void;
}

export type Deliver = (delivery: DeliveryInput) => Promise<StepResult>;

/** Sends the guarded PATCH of a roll to `target`. */
export function send(
  { step, confirm, now }: DeliveryInput,
  target: Workload,
  request: ApiRequest,
  roll: Roll,
  marker: string,
): Promise<StepResult> {
  return step.attempt(target, request, { marker, at: now, confirm: () => confirm(roll) });
}

/** For a delivery that reads before it writes: whether the roll would still have been decided for the workload. */
export function isSameForRoll(before: Workload, now: Workload): boolean {
  return guardsHold(before, now) && JSON.stringify(before.overrides) === JSON.stringify(now.overrides);
}
