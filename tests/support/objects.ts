import { isDeepStrictEqual } from "node:util";
import { type Cluster, eventually, type Json } from "./cluster.ts";
import { History } from "./history.ts";

/** A handle on one object. Every method asks the API server. */
export class KubeObject {
  readonly path: string;

  constructor(protected readonly cluster: Cluster, collection: string, readonly name: string) {
    this.path = `${collection}/${name}`;
  }

  get(): Promise<Json> {
    return this.cluster.request("GET", this.path);
  }

  /** A merge patch, or an array as a JSON Patch. */
  patch(patch: unknown): Promise<Json> {
    return this.cluster.request("PATCH", this.path, patch);
  }

  patchStatus(status: object): Promise<Json> {
    return this.cluster.request("PATCH", `${this.path}/status`, { status });
  }

  annotate(annotations: Record<string, string | null>): Promise<Json> {
    return this.patch({ metadata: { annotations } });
  }

  label(labels: Record<string, string | null>): Promise<Json> {
    return this.patch({ metadata: { labels } });
  }

  delete(): Promise<Json> {
    return this.cluster.request("DELETE", this.path);
  }

  /** The Events about this object so far: all of them, or those with one reason. */
  async events(reason?: string): Promise<Json[]> {
    const { uid, namespace } = (await this.get()).metadata;
    const path = `/api/v1/namespaces/${namespace}/events?fieldSelector=involvedObject.uid=${uid}`;
    const { items } = await this.cluster.request("GET", path);
    return items.filter((event: Json) => reason === undefined || event.reason === reason);
  }

  /**
   * Waits for an Event with this reason, and returns the latest. The Event for a failed rollout can take minutes: the
   * kubelet delays each restart of a container, and reroll may list the pods only every 30 s.
   */
  event(reason: string): Promise<Json> {
    return eventually(async () => {
      const events = await this.events();
      const event = events.findLast((event) => event.reason === reason);
      if (event) return event;
      throw new Error(`${this.name} has no Event ${reason}, only [${events.map((event) => event.reason)}]`);
    }, { timeoutMs: 180_000 });
  }
}

export type SourceKind = "ConfigMap" | "Secret";

export class Source extends KubeObject {
  constructor(cluster: Cluster, namespace: string, readonly kind: SourceKind, name: string) {
    super(cluster, `/api/v1/namespaces/${namespace}/${kind.toLowerCase()}s`, name);
  }

  /** Sets keys, as plain text for a Secret too. `null` removes one. */
  set(data: Record<string, string | null>): Promise<Json> {
    return this.patch({ data: encodeData(this.kind, data) });
  }

  /** Gives `key` a value that it has never had. */
  change(key = "key"): Promise<Json> {
    return this.set({ [key]: crypto.randomUUID() });
  }
}

export function encodeData(kind: SourceKind, data: Record<string, string | null>): Record<string, string | null> {
  if (kind === "ConfigMap") return data;
  const encode = (text: string | null) => text && new TextEncoder().encode(text).toBase64();
  return Object.fromEntries(Object.entries(data).map(([key, text]) => [key, encode(text)]));
}

export type WorkloadKind = "Deployment" | "StatefulSet" | "DaemonSet";

/** The status that each kind's controller writes once `count` pods are up to date and available. */
const FINISHED: Record<WorkloadKind, (count: number, revision: string) => object> = {
  Deployment: (count) => ({ replicas: count, updatedReplicas: count, readyReplicas: count, availableReplicas: count }),
  StatefulSet: (count, revision) => ({
    ...FINISHED.Deployment(count, revision),
    currentReplicas: count,
    currentRevision: revision,
    updateRevision: revision,
  }),
  DaemonSet: (count) => ({
    desiredNumberScheduled: count,
    currentNumberScheduled: count,
    updatedNumberScheduled: count,
    numberReady: count,
    numberAvailable: count,
  }),
};

export class Workload extends KubeObject {
  constructor(cluster: Cluster, namespace: string, readonly kind: WorkloadKind, name: string) {
    super(cluster, `/apis/apps/v1/namespaces/${namespace}/${kind.toLowerCase()}s`, name);
  }

  async template(): Promise<Json> {
    return (await this.get()).spec.template;
  }

  /** The markers of either strategy in the template, by the name of the variable or annotation. */
  async markers(): Promise<Record<string, string>> {
    const { metadata, spec } = await this.template();
    const variables = [...spec.initContainers ?? [], ...spec.containers].flatMap((container) => container.env ?? []);
    const entries = [
      ...variables.map(({ name, value }) => [name, value]),
      ...Object.entries(metadata.annotations ?? {}),
    ];
    return Object.fromEntries(entries.filter(([name]) => /^STAKATER_|\/last-reloaded-from$/.test(name)));
  }

  /** The record, parsed, or `undefined` before adoption. */
  async record(): Promise<Json> {
    const text = (await this.get()).metadata.annotations?.["reroll.dev/seen"];
    return text && JSON.parse(text);
  }

  /** Waits for the record, and returns it. */
  adopted(): Promise<Json> {
    return eventually(async () => await this.record() ?? Promise.reject(new Error(`${this.name} has no record`)));
  }

  /** Every stored version until now, oldest first. */
  async versions(): Promise<Json[]> {
    return (await workloadHistory(this.cluster, this.kind)).upTo(await this.get());
  }

  /** How often the template has changed until now, whoever changed it. */
  async rolls(): Promise<number> {
    const templates = (await this.versions()).map(({ spec }) => spec.template);
    return templates.filter((template, index) => index > 0 && !isDeepStrictEqual(template, templates[index - 1]))
      .length;
  }

  /** Waits for `count` rolls in all, and fails if there are more. Only a barrier shows that none will follow. */
  async rolled(count = 1): Promise<void> {
    let rolls = 0;
    const mismatch = () => new Error(`${this.kind} ${this.name} has rolled ${rolls} times, not ${count}`);
    await eventually(async () => (rolls = await this.rolls()) >= count || Promise.reject(mismatch()));
    if (rolls !== count) throw mismatch();
  }

  /** Writes the status of a finished rollout. No controller or kubelet is there to do it. */
  async finishRollout(): Promise<Json> {
    const { metadata: { generation }, spec } = await this.get();
    const status = { observedGeneration: generation, ...FINISHED[this.kind](spec.replicas ?? 1, `rev-${generation}`) };
    return this.patchStatus(status);
  }
}

export function workloadHistory(cluster: Cluster, kind: WorkloadKind): Promise<History> {
  return History.of(cluster, `/apis/apps/v1/${kind.toLowerCase()}s`);
}
