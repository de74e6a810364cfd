/** Reports an unexpected exception in the handling of one item, so that the other items and the process go on. */

import { messageOf } from "../base/text.ts";
import type { Report } from "../occurrence.ts";
import { referenceOf, type Workload } from "../workload/workload.ts";

/** Receives an exception that was thrown while `item` was handled. */
export type OnError<T> = (item: T, error: unknown) => void;

const toConsole: OnError<unknown> = (_item, error) => console.error("Failed to handle a workload:", error);

/** Passes on only the first exception for each item, because the same one would recur at every watch event. */
export function oncePerItem<T>(onError: OnError<T> = toConsole): OnError<T> {
  const reported = new WeakSet<object>();
  return (item, error) => {
    if (reported.has(Object(item))) return;
    reported.add(Object(item));
    onError(item, error);
  };
}

/** Reports an exception as a Warning on the workload. */
export function warnOnWorkload(report: Report): OnError<{ readonly workload: Workload }> {
  return ({ workload }, error) => {
    const message = `reroll failed while handling this workload. Please report this bug: ${messageOf(error)}`;
    report({ type: "warning", object: referenceOf(workload), reason: "InternalError", message });
  };
}
