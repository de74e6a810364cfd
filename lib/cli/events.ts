/** Reads the controller's Events. They are the only trace of waits that the controller keeps in memory. */

import { EVENTS } from "../api/resources.ts";
import type { KubeObject } from "../api/types.ts";
import { timestamp } from "../base/clock.ts";
import { textAt } from "../base/json.ts";
import { parseWaitingMessage } from "../waiting_message.ts";
import { KINDS } from "../workload/kinds.ts";
import type { Workload } from "../workload/workload.ts";
import type { WorkloadStatus } from "./reports.ts";
import type { Session } from "./session.ts";

/** A Kubernetes Event that reroll or Reloader created for a workload. */
export interface ControllerEvent {
  /** The uid of the workload that the Event is about. */
  readonly uid: string;
  /** The Event's `lastTimestamp`, in Unix milliseconds. */
  readonly at: number;
  readonly reason: string;
  readonly message: string;
}

/** The controller rolls a Job by replacing it, which changes its uid. So a Job's Events are selected by name. */
function selectorFor({ kind, name, uid }: Workload): string {
  return kind === KINDS.Job ? `involvedObject.kind=Job,involvedObject.name=${name}` : `involvedObject.uid=${uid}`;
}

/** The controller's Events in a namespace, or on one workload there, oldest first. */
export async function eventsOf(session: Session, namespace: string, workload?: Workload): Promise<ControllerEvent[]> {
  const target = { resource: EVENTS, namespace, fieldSelector: workload && selectorFor(workload) };
  const events = await session.list(target, readControllerEvent);
  if (!events) {
    session.notes.add(`You may not list events in ${namespace}, so debouncing and failed writes are not shown.`);
  }
  return events?.filter((event) => event !== undefined).sort((a, b) => a.at - b.at) ?? [];
}

/** Undefined if the Event is from neither reroll nor Reloader. */
function readControllerEvent(event: KubeObject): ControllerEvent | undefined {
  if (!/^(reroll$|reloader-)/.test(textAt(event, "source", "component") ?? "")) return undefined;
  return {
    uid: textAt(event, "involvedObject", "uid") ?? "",
    at: Date.parse(textAt(event, "lastTimestamp") ?? "") || 0,
    reason: textAt(event, "reason") ?? "",
    message: textAt(event, "message") ?? "",
  };
}

/**
 * Finds in the controller's Events why it has not made a roll that looks due from the cluster's objects alone, for
 * example a debounce or a failed write. `events` must be sorted oldest first.
 */
export function reportedWait(
  events: readonly ControllerEvent[],
  lastRollAt: number,
  now: number,
): WorkloadStatus | undefined {
  const event = events.findLast(({ reason }) => reason === "Waiting" || reason === "ReloadFail");
  // An Event from before the last roll is outdated. Its timestamp is rounded down to a second, so allow for that.
  if (!event || event.at + 1000 <= lastRollAt) return undefined;
  const { reason, detail, until = 0 } = parseWaitingMessage(event.message) ??
    { reason: "retry", detail: event.message };
  if (reason === "debounce" || reason === "flapping") {
    return until > now ? { state: "stale", reason, detail, until: timestamp(until) } : undefined;
  }
  if (!["retry", "job-active", "max-rollouts", "stage"].includes(reason)) return undefined;
  return { state: "stale", reason, detail: `reported at ${timestamp(event.at)}: ${detail}`, until: null };
}
