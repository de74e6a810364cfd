/** Everything the controller has to tell. `reporter.ts` turns each into log lines, Events and metrics. */

import type { FeedHealth, ObjectReference, Resource } from "./api/types.ts";
import type { Cause } from "./source/source.ts";

export type Occurrence =
  | {
    readonly type: "rolled";
    readonly object: ObjectReference;
    /** Never empty. */
    readonly causes: readonly Cause[];
    readonly writeMs: number;
    readonly sinceChangeMs: number;
  }
  | {
    readonly type: "rollFailed";
    readonly object: ObjectReference;
    readonly causes: readonly Cause[];
    readonly writeMs: number;
    readonly error: string;
  }
  /** Under `--dry-run`. */
  | { readonly type: "wouldRoll"; readonly object: ObjectReference; readonly causes: readonly Cause[] }
  /** Under `mode: notify`, once for each change. */
  | { readonly type: "stale"; readonly object: ObjectReference; readonly causes: readonly Cause[] }
  /** Another writer's rollout delivered these changes. */
  | { readonly type: "superseded"; readonly object: ObjectReference; readonly causes: readonly Cause[] }
  /** Once each time that a roll starts to wait for another reason. */
  | {
    readonly type: "waiting";
    readonly object: ObjectReference;
    readonly causes: readonly Cause[];
    readonly reason: string;
    readonly detail: string;
    readonly until?: number | undefined;
  }
  /** An Event with this reason, and a log line. The controller says each once. */
  | {
    readonly type: "warning" | "note";
    readonly object: ObjectReference;
    readonly reason: string;
    readonly message: string;
  }
  | { readonly type: "saved"; readonly object: ObjectReference }
  /** A request other than a roll failed, and will be tried again. */
  | { readonly type: "stepFailed"; readonly object: ObjectReference; readonly step: string; readonly error: string }
  /** A list made for a change failed, and will be tried again. */
  | { readonly type: "listFailed"; readonly resource: string; readonly namespace: string; readonly error: string }
  /** Logged once for each `right`, however often it occurs. */
  | { readonly type: "missingRight"; readonly right: string; readonly cost: string; readonly resource?: Resource }
  /** A source or a namespace came, was written or went. The first list is not reported. */
  | {
    readonly type: "observed";
    readonly resource: string;
    readonly event: "add" | "update" | "delete";
    readonly outcome: "handled" | "no_data_change" | "ignored_or_not_selected";
    /** The Kind of each workload that was looked at, and of each that follows the source. */
    readonly scanned: readonly string[];
    readonly matched: readonly string[];
  }
  | { readonly type: "queued" }
  /** One piece of queued work ended. */
  | {
    readonly type: "reconciled";
    readonly result: "success" | "error" | "skipped";
    readonly queuedMs: number;
    readonly durationMs: number;
  }
  /** Only when it differs from the feed's last one. `namespace` is empty for a cluster-wide feed. */
  | {
    readonly type: "feedHealth";
    readonly resource: string;
    readonly namespace: string;
    readonly health: FeedHealth;
    readonly error?: string;
  };

export type Report = (occurrence: Occurrence) => void;

/** Read when metrics are scraped. */
export interface Gauges {
  readonly leading: boolean;
  readonly queueDepth: number;
  readonly sources: number;
  readonly followers: number;
  readonly recordsInMemory: number;
  readonly rolloutsInProgress: number;
  readonly staleByReason: ReadonlyMap<string, number>;
  /** 0 while nothing is stale. */
  readonly oldestStaleMs: number;
}
