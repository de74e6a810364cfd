/** `--webhook-url`: each change is sent there, and no workload is written. */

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
import { kindsInForce } from "../workload/kinds.ts";

export class WebhookMode implements Role {
  readonly #cluster: Cluster;
  readonly #send: (call: WebhookCall) => void;
  readonly #report: Report;
  #settings: Settings;
  #leading = false;
  /** What a standby has seen since the leader last showed life, and in the period before: it may have died on either. */
  #unsure = new Map<string, SourceRef>();
  #earlier = new Map<string, SourceRef>();

  constructor(parts: ClusterParts, send: (call: WebhookCall) => void) {
    const { settings } = parts;
    const ignore = () => {};
    this.#settings = settings;
    this.#send = send;
    this.#report = parts.report;
    // v1 sends every change, so it needs to know of no workload.
    this.#cluster = new Cluster(parts, settings.webhookFormat === "v2" ? kindsInForce(settings) : [], {
      sourceUpdated: (update) => this.#take(update),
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
    for (const source of new Map([...this.#earlier, ...this.#unsure]).values()) void this.#call(source);
    this.#earlier.clear();
    this.#unsure.clear();
  }

  standBy(): void {
    this.#leading = false;
  }

  otherLeaderRenewed(): void {
    this.#earlier = this.#unsure;
    this.#unsure = new Map();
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
    const nothing = {
      queueDepth: 0,
      followers: 0,
      recordsInMemory: 0,
      rolloutsInProgress: 0,
      staleByReason: new Map(),
      oldestStaleMs: 0,
    };
    return { ...nothing, leading: this.#leading, sources: this.#cluster.sourceCount };
  }

  #take(update: SourceUpdate): void {
    const { source, what } = update;
    const { reloadOnCreate, reloadOnDelete, ownNamespace } = this.#settings;
    const inScope = this.#cluster.namespaces.includes(source.namespace);
    this.#report(observationOf(update, inScope));
    // An upgrade or a changed setting rewrites the meta-info, and neither may restart anything.
    const isOwn = source.kind === "ConfigMap" && source.namespace === ownNamespace && source.name === META_INFO;
    const counts = what === "changed" || (what === "created" && reloadOnCreate) ||
      (what === "deleted" && reloadOnDelete);
    if (!counts || !inScope || isOwn) return;
    if (this.#leading) void this.#call(source);
    else this.#unsure.set(sourceId(source), source);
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
