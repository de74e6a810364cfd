/** What every way to deliver a change is given, and the guarded write that the patching ones share. */

import type { ApiRequest } from "../../api/types.ts";
import type { Marking } from "../../patch/markers.ts";
import type { Roll } from "../../record/roll.ts";
import type { Change } from "../../record/sources.ts";
import type { Template } from "../../workload/template.ts";
import type { Workload } from "../../workload/workload.ts";
import type { Step, StepResult } from "../steps/step.ts";

export interface Delivery {
  readonly step: Step;
  readonly workload: Workload;
  /** The changes that are the reason for it. Never empty. */
  readonly due: readonly Change[];
  readonly now: number;
  mark(template: Template): Marking;
  planRoll(marker?: string): Roll;
  /** The roll has happened. `uid` is that of the object which took the workload's place. Only the first call counts. */
  confirm(roll: Roll, uid?: string): void;
}

export type Deliver = (delivery: Delivery) => Promise<StepResult>;

/** Confirmed by whichever first shows the marker: the reply, the watch, or the read after a retry. */
export function send(
  { step, confirm, now }: Delivery,
  target: Workload,
  request: ApiRequest,
  roll: Roll,
  marker: string,
) {
  const { tracker, state } = step;
  const attempt = { marker, at: now, confirm: () => confirm(roll) };
  tracker.attempts.add(state, attempt);
  return step.patch(target, request, (applied) => {
    if (applied) tracker.applied(state, attempt);
    tracker.attempts.withdraw(state, attempt);
  });
}
