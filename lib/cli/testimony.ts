/** What only the running controller knows, as far as its Events tell it. */

import type { KubeObject } from "../api/types.ts";
import { textAt } from "../base/json.ts";
import { type Standing, timestamp } from "./reports.ts";

export interface Testimony {
  /** Of the workload. */
  readonly uid: string;
  readonly at: number;
  readonly reason: string;
  readonly message: string;
}

/** None for another component's Event. */
export function testimonyOf(event: KubeObject): Testimony | undefined {
  if (!/^(reroll$|reloader-)/.test(textAt(event, "source", "component") ?? "")) return undefined;
  return {
    uid: textAt(event, "involvedObject", "uid") ?? "",
    at: Date.parse(textAt(event, "lastTimestamp") ?? "") || 0,
    reason: textAt(event, "reason") ?? "",
    message: textAt(event, "message") ?? "",
  };
}

/** Why a roll that nothing in the cluster's state holds up has not been made. `events` has the oldest first. */
export function reportedWait(events: readonly Testimony[], lastRollAt: number, now: number): Standing | undefined {
  const event = events.findLast(({ reason }) => reason === "Waiting" || reason === "ReloadFail");
  // An Event's time is in whole seconds.
  if (!event || event.at + 1000 <= lastRollAt) return undefined;
  const [, reason = "retry", detail = event.message] =
    /^Roll is waiting \(([a-z-]+)\): (.*?)(?: \(until \S+\))?(?:: (?:ConfigMap|Secret).*)?$/.exec(event.message) ?? [];
  const until = Date.parse(/\(until (\S+)\)/.exec(event.message)?.[1] ?? "");
  if (reason === "debounce" || reason === "flapping") {
    return until > now ? { state: "stale", reason, detail, until: timestamp(until) } : undefined;
  }
  if (!["retry", "job-active", "max-rollouts"].includes(reason)) return undefined;
  return { state: "stale", reason, detail: `reported at ${timestamp(event.at)}: ${detail}`, until: null };
}
