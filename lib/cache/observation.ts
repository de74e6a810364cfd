/** A source's update, in the terms in which Reloader's metrics count it. */

import { dataResourceOf } from "../api/resources.ts";
import type { Occurrence } from "../occurrence.ts";
import type { SourceUpdate } from "./sources.ts";

const EVENT_NAMES = { created: "add", changed: "update", deleted: "delete" } as const;

export function observationOf(
  { source, what }: SourceUpdate,
  inScope: boolean,
): Extract<Occurrence, { type: "observed" }> {
  return {
    type: "observed",
    resource: dataResourceOf(source.kind).plural,
    event: EVENT_NAMES[what ?? "changed"],
    outcome: !inScope ? "ignored_or_not_selected" : what ? "handled" : "no_data_change",
    scanned: [],
    matched: [],
  };
}
