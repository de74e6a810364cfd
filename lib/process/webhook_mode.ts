/** The mode that `--webhook-url` selects: reroll posts each change of a source to that URL, and writes no workload. */

import { Cluster, type ClusterParts } from "../cache/cluster.ts";
import { observationOf } from "../cache/observation.ts";
import type { SourceUpdate } from "../cache/sources.ts";
import type { Role } from "../controller/role.ts";
import { longDigestOf } from "../hash/digest.ts";
import { matchSource } from "../match/follow.ts";
import { policyOf } from "../match/policy.ts";
import type { WebhookCall } from "../notify/notifier.ts";
import type { Gauges, Report } from "../occurrence.ts";
import { META_INFO } from "../options/published.ts";
import type { Settings } from "../options/settings.ts";
import { sourceId } from "../source/id.ts";
import { publishable, type SourceRef } from "../source/source.ts";
import { enabledKinds } from "../workload/kinds.ts";

export class WebhookMode implements Role {
  readonly #cluster: Cluster;
  readonly #send: (call: WebhookCall) => void;
  readonly #report: Report;
  #settings: Settings;
  #leading = false;
  /**
   * The sources that changed while this replica stood by: since the leader last renewed the Lease, and in the renewal
   * period before that. The leader may have died before it sent either group, so a new leader sends both.
   */
  #sinceLastRenewal = new Map<string, SourceRef>();
  #beforeLastRenewal = new Map<string, SourceRef>();

  constructor(parts: ClusterParts, send: (call: WebhookCall) => void) {
    const { settings } = parts;
    const ignore = () => {};
    this.#settings = settings;
    this.#send = send;
    this.#report = parts.report;
    // The v1 format sends every change whether or not a workload follows the source, so it watches no workloads.
    this.#cluster = new Cluster(parts, settings.webhookFormat === "v2" ? enabledKinds(settings) : [], {
      sourceUpdated: (update) => this.#onSourceUpdate(update),
      workloadSeen: ignore,
      workloadGone: ignore,
      reconsider: ignore,
      policyConfirmed: ignore,
    });
  }

  run(): Promise<void> {
    return this.#cluster.run();
  }

  lead(): void {
    this.#leading = true;
    for (const source of new Map([...this.#beforeLastRenewal, ...this.#sinceLastRenewal]).values()) {
      void this.#call(source);
    }
    this.#beforeLastRenewal.clear();
    this.#sinceLastRenewal.clear();
  }

  standBy(): void {
    this.#leading = false;
  }

  otherLeaderRenewed(): void {
    this.#beforeLastRenewal = this.#sinceLastRenewal;
    this.#sinceLastRenewal = new Map();
  }

  finishWrites(): Promise<void> {
    return Promise.resolve();
  }

  configure(settings: Settings): void {
    this.#settings = settings;
  }

  problems(): string[] {
    return this.#cluster.problems();
  }

  gauges(): Gauges {
    const unused = {
      queueDepth: 0,
      followers: 0,
      recordsInMemory: 0,
      rolloutsInProgress: 0,
      rolloutsFailed: 0,
      staleByReason: new Map(),
      oldestStaleMs: 0,
    };
    return { ...unused, leading: this.#leading, sources: this.#cluster.sourceCount };
  }

  #onSourceUpdate(update: SourceUpdate): void {
    const { source, what } = update;
    const { reloadOnCreate, reloadOnDelete, ownNamespace } = this.#settings;
    const inScope = this.#cluster.namespaces.includes(source.namespace);
    this.#report(observationOf(update, inScope));
    // reroll rewrites its meta-info ConfigMap after an upgrade or a change of settings. That must not trigger a call.
    const isMetaInfo = source.kind === "ConfigMap" && source.namespace === ownNamespace && source.name === META_INFO;
    const triggersCall = what === "changed" || (what === "created" && reloadOnCreate) ||
      (what === "deleted" && reloadOnDelete);
    if (!triggersCall || !inScope || isMetaInfo) return;
    if (this.#leading) void this.#call(source);
    else this.#sinceLastRenewal.set(sourceId(source), source);
  }

  async #call({ kind, namespace, name }: SourceRef): Promise<void> {
    const settings = this.#settings;
    const ref = { kind, namespace, name };
    const source = this.#cluster.getSource(ref)?.source;
    const hash = source && !source.deleted ? longDigestOf(40, publishable(source, source.digest)) : "";
    await this.#cluster.refresh(namespace);
    const candidate = { ...ref, sourceAnnotations: source?.sourceAnnotations, recorded: false };
    const workloads = [...this.#cluster.workloads(namespace)]
      .filter(({ workload }) =>
        matchSource(workload, candidate, policyOf(workload, undefined, settings), settings).follows
      )
      .map(({ workload }) => ({ kind: workload.kindName, name: workload.name, namespace }));
    if (settings.webhookFormat === "v1" || workloads.length > 0) this.#send({ ...ref, hash, workloads });
  }
}
