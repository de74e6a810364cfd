/** Describes an update of a source with the label values that Reloader's metrics use. */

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
