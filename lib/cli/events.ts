import { EVENTS } from "../api/resources.ts";
import type { KubeObject } from "../api/types.ts";
import { timestamp } from "../base/clock.ts";
import { textAt } from "../base/json.ts";
import { parseWaitingMessage } from "../waiting_message.ts";
import { KINDS } from "../workload/kinds.ts";
import type { Workload } from "../workload/workload.ts";
import type { WorkloadStatus } from "./reports.ts";
import type { Session } from "./session.ts";

/** A Job is rolled by replacing it, so its history is on earlier Jobs of its name. */
function selectorFor({ kind, name, uid }: Workload): string {
  return kind === KINDS.Job ? `involvedObject.kind=Job,involvedObject.name=${name}` : `involvedObject.uid=${uid}`;
}

/** The controller's Events in a namespace, or on one workload there, oldest first. */
export async function eventsOf(session: Session, namespace: string, workload?: Workload): Promise<ControllerEvent[]> {
  const target = { resource: EVENTS, namespace, fieldSelector: workload && selectorFor(workload) };
  const events = await session.list(target, readControllerEvent);
  if (!events) {
    session.notes.add(`You may not list events in ${namespace}, which tell of debouncing and failed writes.`);
  }
  return events?.filter((event) => event !== undefined).sort((a, b) => a.at - b.at) ?? [];
}

export interface ControllerEvent {
  /** Of the workload. */
  readonly uid: string;
  readonly at: number;
  readonly reason: string;
  readonly message: string;
}

/** None for another component's Event. */
export function readControllerEvent(event: KubeObject): ControllerEvent | undefined {
  if (!/^(reroll$|reloader-)/.test(textAt(event, "source", "component") ?? "")) return undefined;
  return {
    uid: textAt(event, "involvedObject", "uid") ?? "",
    at: Date.parse(textAt(event, "lastTimestamp") ?? "") || 0,
    reason: textAt(event, "reason") ?? "",
    message: textAt(event, "message") ?? "",
  };
}

/** Why a roll that nothing in the cluster's state holds up has not been made. `events` has the oldest first. */
export function reportedWait(
  events: readonly ControllerEvent[],
  lastRollAt: number,
  now: number,
): WorkloadStatus | undefined {
  const event = events.findLast(({ reason }) => reason === "Waiting" || reason === "ReloadFail");
  // An Event's time is in whole seconds.
  if (!event || event.at + 1000 <= lastRollAt) return undefined;
  const { reason, detail, until = 0 } = parseWaitingMessage(event.message) ??
    { reason: "retry", detail: event.message };
  if (reason === "debounce" || reason === "flapping") {
    return until > now ? { state: "stale", reason, detail, until: timestamp(until) } : undefined;
  }
  if (!["retry", "job-active", "max-rollouts"].includes(reason)) return undefined;
  return { state: "stale", reason, detail: `reported at ${timestamp(event.at)}: ${detail}`, until: null };
}
