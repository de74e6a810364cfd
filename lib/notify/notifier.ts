/** Alerts about rolls, and the calls of webhook mode. Nothing here waits or throws. */

import type { ObjectReference } from "../api/types.ts";
import type { Clock } from "../base/clock.ts";
import type { Occurrence } from "../occurrence.ts";
import type { AlertSettings, Settings } from "../options/settings.ts";
import type { Log } from "../report/log.ts";
import type { Metrics } from "../report/metrics.ts";
import type { Cause } from "../source/source.ts";
import { json } from "./message.ts";
import { DEFAULT_NETWORK, type NetworkConfig, routeTo, updateNetwork } from "./network.ts";
import { Sender } from "./sender.ts";
import { alertPayload } from "./sinks.ts";

export type NotifierSettings = AlertSettings & Pick<Settings, "webhookUrl" | "webhookFormat">;

export interface NotifierOptions {
  readonly settings: () => NotifierSettings;
  readonly clock: Clock;
  readonly log: Log;
  readonly metrics: Metrics;
  readonly userAgent: string;
}

export interface WebhookCall extends Pick<Cause, "kind" | "namespace" | "name"> {
  /** Leaves the cluster, so for a Secret it must be salted. */
  readonly hash: string;
  readonly workloads: readonly Pick<ObjectReference, "kind" | "name" | "namespace">[];
}

/** Part of v2's format, which receivers may check. */
const V2_USER_AGENT = "Reloader/2.0";

export class Notifier {
  readonly #options: NotifierOptions;
  readonly #alerts: Sender;
  readonly #webhooks: Sender;
  #network = DEFAULT_NETWORK;

  constructor(options: NotifierOptions) {
    this.#options = options;
    // Chat services take about one message a second, and an alert loses its worth within minutes.
    this.#alerts = new Sender({ ...options, kind: "alert", timeoutMs: 10_000, maxAttempts: 8, concurrency: 1 });
    // A webhook stands in for the roll itself, so it is never too late for one.
    this.#webhooks = new Sender({
      ...options,
      kind: "webhook",
      timeoutMs: 30_000,
      maxAttempts: Infinity,
      concurrency: 4,
    });
  }

  /** Sends nothing unless the occurrence is a roll or a stale notice, and the settings ask for alerts. */
  alert(occurrence: Occurrence): void {
    if (occurrence.type !== "rolled" && occurrence.type !== "stale") return;
    const { clock, userAgent } = this.#options;
    const settings = this.#options.settings();
    if (!settings.alertWebhookUrl || (settings.alertFormat === "v1" && !settings.alertOnReload)) return;
    const { kind, namespace, name } = occurrence.object;
    this.#alerts.send({
      about: { kind, namespace, name },
      payload: alertPayload(settings, { ...occurrence, workload: occurrence.object, at: new Date(clock.now()) }),
      userAgent,
      route: () => routeTo(this.#network, settings.alertWebhookUrl, settings.alertProxy),
      retryRefusals: false,
    });
  }

  webhook(call: WebhookCall): void {
    const { webhookUrl, webhookFormat } = this.#options.settings();
    const { kind, namespace, name } = call;
    const v2 = webhookFormat === "v2";
    this.#webhooks.send({
      about: { kind, namespace, name },
      payload: json(v2 ? v2Body(call, new Date(this.#options.clock.now())) : { webhook: "update successful" }),
      userAgent: v2 ? V2_USER_AGENT : this.#options.userAgent,
      route: () => routeTo(this.#network, webhookUrl, ""),
      retryRefusals: v2,
    });
  }

  /** Returns the problems. A key that has one keeps its previous value; the others apply. */
  configureNetwork(config: NetworkConfig): string[] {
    const { network, problems } = updateNetwork(this.#network, config);
    this.#network = network;
    return problems;
  }

  /** Sends what is waiting, for two seconds at most. */
  async close(): Promise<void> {
    await Promise.all([this.#alerts.flush(), this.#webhooks.flush()]);
  }
}

function v2Body({ kind, namespace, name, hash, workloads }: WebhookCall, at: Date) {
  return {
    kind: kind.toLowerCase(),
    namespace,
    resourceName: name,
    resourceType: kind.toLowerCase(),
    hash,
    timestamp: at.toISOString(),
    workloads: workloads.map(({ kind, name, namespace }) => ({ kind, name, namespace })),
  };
}
