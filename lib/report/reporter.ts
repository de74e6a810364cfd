/** Turns each occurrence into its metrics, log line, Event and alert. */

import type { Api, FeedHealth, ObjectReference } from "../api/types.ts";
import type { Clock } from "../base/clock.ts";
import type { Occurrence, Report } from "../occurrence.ts";
import type { Cause } from "../source/source.ts";
import { detailWithEnd, formatWaitingMessage } from "../waiting_message.ts";
import { EventRecorder, type Notice } from "./events.ts";
import type { Fields, Log } from "./log.ts";
import type { Metrics } from "./metrics.ts";
import { describeCauses, describeObject } from "./wording.ts";

export type Alertable = Extract<Occurrence, { type: "rolled" | "stale" }>;

export interface ReporterOptions {
  readonly log: Log;
  readonly metrics: Metrics;
  readonly api: Api;
  readonly clock: Clock;
  readonly eventsEnabled: boolean;
  readonly alert?: (occurrence: Alertable) => void;
}

export interface Reporter {
  readonly report: Report;
  /** Sends the Events that are waiting, for two seconds at most. */
  flush(): Promise<void>;
}

export function createReporter({ log, metrics, api, clock, eventsEnabled, alert }: ReporterOptions): Reporter {
  const missingRights = new Set<string>();
  const report: Report = (occurrence) => {
    if (occurrence.type === "missingRight") {
      if (missingRights.has(occurrence.right)) return;
      missingRights.add(occurrence.right);
    }
    metrics.count(occurrence);
    writeLog(log, occurrence);
    const notice = eventsEnabled && noticeOf(occurrence);
    if (notice) events.record(notice);
    if (occurrence.type === "rolled" || occurrence.type === "stale") alert?.(occurrence);
  };
  const events = new EventRecorder({ api, clock, log, metrics, report });
  return { report, flush: () => events.flush() };
}

const FEED_LINES: Readonly<Record<FeedHealth, readonly ["debug" | "info" | "warning", string]>> = {
  watching: ["info", "Watching"],
  unwatchable: ["info", "Watching is forbidden; listing instead"],
  forbidden: ["warning", "Listing is forbidden; going on without, and trying again"],
  absent: ["info", "The server does not have this resource; it is picked up if it appears"],
  failing: ["warning", "Watch is failing; trying again"],
};

function writeLog(log: Log, occurrence: Occurrence): void {
  switch (occurrence.type) {
    case "rolled":
      return log.info("Rolled", { ...about(occurrence), sinceChangeMs: Math.round(occurrence.sinceChangeMs) });
    case "rollFailed":
      return log.error("Roll failed; trying again", { ...about(occurrence), error: occurrence.error });
    case "wouldRoll":
      return log.info("Would roll", about(occurrence));
    case "stale":
      return log.info("Stale", about(occurrence));
    case "superseded":
      return log.info("Another writer's rollout delivered the change", about(occurrence));
    case "waiting":
      return log.info("Waiting", {
        ...about(occurrence),
        reason: occurrence.reason,
        detail: detailWithEnd(occurrence),
      });
    case "warning":
      return log.warning("Warning", { ...about(occurrence), reason: occurrence.reason, detail: occurrence.message });
    case "note":
      return log.info("Note", { ...about(occurrence), reason: occurrence.reason, detail: occurrence.message });
    case "saved":
      return log.debug("Saved the record", about(occurrence));
    case "stepFailed": {
      const { step, error } = occurrence;
      return log.warning("Request failed; trying again", { ...about(occurrence), step, error });
    }
    case "listFailed": {
      const { resource, namespace, error } = occurrence;
      return log.warning("List failed; trying again", { resource, namespace, error });
    }
    case "missingRight":
      return log.warning("Missing a right", { right: occurrence.right, cost: occurrence.cost });
    case "observed": {
      const { resource, event, outcome, matched } = occurrence;
      return log.trace("Observed", { resource, event, outcome, followers: matched.length });
    }
    case "feedHealth": {
      const { resource, namespace, health, error } = occurrence;
      const [level, message] = FEED_LINES[health];
      return log[level](message, { resource, namespace: namespace || undefined, error });
    }
    case "queued":
    case "reconciled":
      return;
    default:
      occurrence satisfies never;
  }
}

function about({ object, causes }: { object: ObjectReference; causes?: readonly Cause[] }): Fields {
  const { kind, namespace, name } = object;
  return { kind, namespace, name, cause: causes?.length ? describeCauses(causes) : undefined };
}

/** Reloader's names, which filters on Events may rely on. */
const COMPONENTS: Readonly<Record<Cause["kind"], string>> = {
  ConfigMap: "reloader-configmaps",
  Secret: "reloader-secrets",
  SecretProviderClass: "reloader-secretproviderclasspodstatuses",
};

function noticeOf(occurrence: Occurrence): Notice | undefined {
  if (!("object" in occurrence)) return undefined;
  const subject = occurrence.object;
  const causes = "causes" in occurrence ? occurrence.causes : [];
  const component = causes[0] ? COMPONENTS[causes[0].kind] : "reroll";
  const notice = (type: Notice["type"], reason: string, ...clauses: string[]): Notice => {
    const message = [...clauses, describeCauses(causes)].filter(Boolean).join(": ");
    return { subject, component, type, reason, message };
  };
  switch (occurrence.type) {
    case "rolled":
      return { ...notice("Normal", "Reloaded", `Rolled ${describeObject(subject)}`), distinct: true };
    case "rollFailed":
      return notice("Warning", "ReloadFail", `Could not roll ${describeObject(subject)} (${occurrence.error})`);
    case "stale":
      return { ...notice("Normal", "Stale", "Needs a restart, which mode notify leaves to you"), distinct: true };
    case "waiting":
      return notice("Normal", "Waiting", formatWaitingMessage(occurrence));
    case "warning":
      return notice("Warning", occurrence.reason, occurrence.message);
    case "note":
      return notice("Normal", occurrence.reason, occurrence.message);
    default:
      return undefined;
  }
}
