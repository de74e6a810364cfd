/** An exception in the handling of one item must cost no other item its turn, nor the process its life. */

import { messageOf } from "../base/text.ts";
import type { Report } from "../occurrence.ts";
import { referenceOf, type Workload } from "../workload/workload.ts";

export type Failed<T> = (item: T, error: unknown) => void;

const toConsole: Failed<unknown> = (_item, error) => console.error("Failed to handle a workload:", error);

/** Passes on only the first failure of each item, which would recur at every event. */
export function oncePerItem<T>(failed: Failed<T> = toConsole): Failed<T> {
  const told = new WeakSet<object>();
  return (item, error) => {
    if (told.has(Object(item))) return;
    told.add(Object(item));
    failed(item, error);
  };
}

export function reportingTo(report: Report): Failed<{ readonly workload: Workload }> {
  return ({ workload }, error) =>
    report({ type: "warning", object: referenceOf(workload), reason: "InternalError", message: messageOf(error) });
}
