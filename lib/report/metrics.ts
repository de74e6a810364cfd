/** Updates the metrics for each occurrence, and renders them for a scrape. `series.ts` defines the metrics. */

import type { FinishedRequest, ObjectReference } from "../api/types.ts";
import type { Gauges, Occurrence } from "../occurrence.ts";
import { exposition } from "./prometheus.ts";
import { controllerSeries, countedSeries, type FeedState, type Outbound, processSeries } from "./series.ts";

export class Metrics {
  readonly #series = countedSeries();
  readonly #feeds = new Map<string, FeedState>();
  readonly #byNamespace: boolean;
  readonly #gauges: () => Gauges;

  constructor({ byNamespace }: { byNamespace: boolean }, gauges: () => Gauges) {
    this.#byNamespace = byNamespace;
    this.#gauges = gauges;
  }

  onRequest({ method, host, code, durationMs }: FinishedRequest): void {
    this.#series.requests.increment({ code, host, method });
    this.#series.requestTime.observe({ host, verb: method }, durationMs);
  }

  attempted(kind: Outbound, result: "success" | "error"): void {
    this.#series.deliveries.increment({ kind, result });
  }

  dropped(kind: Outbound): void {
    this.#series.drops.increment({ kind });
  }

  count(occurrence: Occurrence): void {
    const series = this.#series;
    switch (occurrence.type) {
      case "rolled":
        series.changeToRoll.observe({}, occurrence.sinceChangeMs);
        if (occurrence.inPlace) series.inPlace.increment({});
        return this.#countRoll(occurrence, true);
      case "podCalled":
        return series.podCalls.increment({ result: occurrence.result });
      case "rollFailed":
        return this.#countRoll(occurrence, false);
      case "delivered":
        if (occurrence.by === "rollout") series.superseded.increment({});
        return;
      case "saved":
        return series.saves.increment({});
      case "warning":
        return series.warnings.increment({ reason: occurrence.reason });
      case "observed": {
        const { resource: resource_type, event, outcome, scanned, matched } = occurrence;
        series.received.increment({ event_type: event, resource_type });
        for (const kind of scanned) series.scanned.increment({ kind });
        for (const kind of matched) series.matched.increment({ kind });
        if (outcome !== "handled") return series.skips.increment({ reason: outcome });
        return series.processed.increment({ event_type: "unknown", resource_type, result: "success" });
      }
      case "queued":
        return series.queued.increment({});
      case "reconciled": {
        const { result, queuedMs, durationMs } = occurrence;
        series.reconciles.increment({ result });
        series.reconcileTime.observe({ result }, durationMs);
        series.queueTime.observe({}, queuedMs);
        if (result === "error") {
          series.errors.increment({ type: "handler_error" });
          series.retries.increment({});
        }
        return;
      }
      case "feedHealth":
        this.#feeds.set(`${occurrence.resource} ${occurrence.namespace}`, occurrence);
    }
  }

  render(): string {
    return exposition([
      ...Object.values(this.#series),
      ...controllerSeries(this.#gauges(), [...this.#feeds.values()]),
      ...processSeries(),
    ]);
  }

  #countRoll({ object, writeMs }: { object: ObjectReference; writeMs: number }, succeeded: boolean): void {
    const success = String(succeeded);
    this.#series.rolls.increment({ success });
    if (this.#byNamespace) this.#series.rollsByNamespace.increment({ namespace: object.namespace, success });
    this.#series.actions.increment({ result: succeeded ? "success" : "error", workload_kind: object.kind });
    this.#series.actionTime.observe({ workload_kind: object.kind }, writeMs);
  }
}
