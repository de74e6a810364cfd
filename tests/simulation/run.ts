/** Plays one history against the real controller on a virtual clock. */

import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import { VirtualClock } from "../support/virtual_clock.ts";
import type { History, Step } from "./history.ts";
import { Oracle, SOURCES } from "./oracle.ts";
import { type Environment, Replica } from "./replica.ts";
import { clone, type Json, same, Store, type Write } from "./store.ts";

const WORKLOADS = [["deployments", "web"], ["deployments", "api"], ["statefulsets", "db"]] as const;
/** Longer than the interval between lists of unwatched workloads, plus flap damping, plus a rollout. */
const REST_MS = 12 * 60_000;

export class Run {
  readonly oracle: Oracle;
  readonly trace: string[] = [];
  readonly #clock = new VirtualClock();
  readonly #store = new Store();
  readonly #environment: Environment;
  readonly #replicas: (Replica | undefined)[] = [undefined, undefined];
  /** For each workload, what `kubectl rollout undo` would bring back. */
  readonly #previous = new Map<string, Json>();
  /** For each workload, the generation at which it got its template. */
  readonly #templateGenerations = new Map<string, number>();

  constructor(readonly history: History) {
    const { keys, debounceMs, flapLimit, reloadStrategy, maxRollouts, reloadOnCreate, reloadOnDelete, polled } =
      history;
    const trace = (line: string) => this.trace.push(`${String(this.#clock.monotonic()).padStart(8)} ms  ${line}`);
    this.#store.listeners.add((write) => this.#written(write, trace));
    this.oracle = new Oracle(this.#store, {
      onlyKey: keys === "whole" ? undefined : "x",
      reloadOnCreate,
      reloadOnDelete,
      polled,
    });
    this.#environment = {
      clock: this.#clock,
      store: this.#store,
      polled,
      faults: [],
      trace,
      listed: (plural) => this.oracle.listed(plural, this.#live.some((replica) => !replica.synced)),
      settings: {
        ...DEFAULT_SETTINGS,
        ...{ debounceMs, flapLimit, reloadStrategy, maxRollouts, reloadOnCreate, reloadOnDelete },
        compare: keys === "consumed" ? "consumed" : "whole",
        ignoreKeys: keys === "ignore-keys" ? ["y"] : [],
        ignoredWorkloadTypes: ["DaemonSet", "Job", "CronJob", "DeploymentConfig"],
      },
    };
  }

  get #live(): Replica[] {
    return this.#replicas.filter((replica) => replica !== undefined);
  }

  /** Rejects with the first violation of a guarantee. */
  async play(): Promise<void> {
    const opening: Step[] = [
      ...[0, 1, 2].map((source) => ({ type: "create" as const, source, value: 0, thenMs: 0 })),
      { type: "deploy", workload: 0, uses: 5, thenMs: 0 },
      { type: "deploy", workload: 2, uses: 3, thenMs: 0 },
      ...(this.history.standby ? [0, 1] : [0]).map((replica) => ({
        type: "start" as const,
        replica,
        startMs: [1 as const],
        thenMs: 0 as const,
      })),
      { type: "rest", thenMs: 0 },
    ];
    try {
      for (const step of [...opening, ...this.history.steps, { type: "rest", thenMs: 0 } as const]) {
        this.#environment.trace(JSON.stringify(step));
        await this.#take(step);
        await this.#clock.advance(step.thenMs);
        if (this.oracle.violation) throw this.oracle.violation;
      }
    } finally {
      for (const replica of this.#live) replica.crash();
    }
  }

  /** Traces a write, and updates the workload's status as its Kubernetes controller would. */
  #written({ plural, before, after, writer, version }: Write, trace: (line: string) => void): void {
    const { name } = (after ?? before).metadata;
    const changed = after?.spec && !same(before?.spec.template, after.spec.template);
    trace(
      `  v${version} ${name} by ${writer}${changed ? ", new template" : ""} ${
        writer === "reroll" ? after.metadata.annotations["reroll.dev/seen"] : ""
      }`,
    );
    if (after?.spec && !changed && after.metadata.generation !== before.metadata.generation) {
      this.#observeGeneration(plural, name);
    }
    if (!changed) return;
    this.#templateGenerations.set(name, after.metadata.generation);
    if (before) this.#previous.set(name, before);
    else this.#previous.delete(name);
    this.#clock.after(this.history.rolloutMs, () =>
      this.#store.edit(plural, name, "status", (workload) => {
        if (workload.metadata.uid !== after.metadata.uid || !same(workload.spec.template, after.spec.template)) return;
        const pods = { replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1 };
        workload.status = {
          ...pods,
          observedGeneration: workload.metadata.generation,
          finishedTemplate: workload.spec.template,
        };
      }));
  }

  #observeGeneration(plural: string, name: string): void {
    this.#clock.after(10, () =>
      this.#store.edit(plural, name, "status", ({ metadata, spec, status }) => {
        if (same(status?.finishedTemplate, spec.template)) status.observedGeneration = metadata.generation;
      }));
  }

  #edit({ workload }: { workload: number }, change: (workload: Json) => void): void {
    const [plural, name] = WORKLOADS[workload]!;
    this.#store.edit(plural, name, "user", change);
  }

  async #take(step: Step): Promise<void> {
    const store = this.#store;
    const source = SOURCES["source" in step ? step.source : 0]!;
    const [plural, name] = WORKLOADS["workload" in step ? step.workload : 0]!;
    const replica = "replica" in step ? this.#replicas[step.replica] : undefined;
    switch (step.type) {
      case "edit":
        return store.edit(source.plural, source.name, "user", (object) => object.data[step.key] = `${step.value}`);
      case "label":
        return store.edit(
          source.plural,
          source.name,
          "user",
          (object) => object.metadata.labels = { at: `${store.version}` },
        );
      case "delete":
        return store.write(source.plural, source.name, undefined, "user");
      case "create":
        if (store.get(source.plural, source.name)) return;
        return store.write(source.plural, source.name, { metadata: {}, data: { x: `${step.value}`, y: "0" } }, "user");
      case "deploy":
        if (store.get(plural, name)) return this.#edit(step, (workload) => mount(workload, step.uses));
        return store.write(plural, name, mount(newWorkload(), step.uses), "user");
      case "undeploy":
        return store.write(plural, name, undefined, "user");
      case "release":
        return await this.#release(step);
      case "undo":
        return this.#edit(step, (workload) => {
          const previous = this.#previous.get(name);
          if (previous) workload.spec = clone(previous.spec);
          if (previous && plural === "deployments") {
            workload.metadata.annotations = clone(previous.metadata.annotations);
          }
        });
      case "strip":
        return this.#edit(step, ({ metadata, spec: { template } }) => {
          if (step.what === "record") return void delete metadata.annotations["reroll.dev/seen"];
          delete template.spec.containers[0].env;
          delete template.metadata.annotations;
        });
      case "hold":
        return this.#edit(step, ({ metadata }) => metadata.annotations["reroll.dev/hold"] = `${step.on}`);
      case "reschedule":
        return this.oracle.startPods(name);
      case "status":
        return store.edit(
          plural,
          name,
          "user",
          (workload) => workload.status = { ...workload.status, noise: store.version },
        );
      case "crash":
        replica?.crash();
        this.#replicas[step.replica] = undefined;
        return;
      case "start":
        return this.#start(step.replica, step.startMs);
      case "failover":
        return this.#elect(this.#live.find(({ leading }) => !leading) ?? this.#live[0]);
      case "overlap":
        return this.#live.forEach((replica) => this.#setLeading(replica, true));
      case "lag":
        if (replica) replica.feeds.get(step.feed)!.lagMs = step.ms;
        return;
      case "cut":
        return replica?.feeds.get(step.feed)?.relist(step.ms);
      case "fault":
        return void this.#environment.faults.push(step.fault);
      case "rest":
        return await this.#rest();
    }
  }

  #start(slot: number, startMs: readonly number[]): void {
    this.#replicas[slot]?.crash();
    const replica = this.#replicas[slot] = new Replica(this.#environment, `replica ${slot}`, startMs);
    this.oracle.replicaStarted();
    if (!this.#live.some(({ leading }) => leading)) replica.setLeading(true);
  }

  #elect(leader: Replica | undefined): void {
    for (const replica of this.#live) this.#setLeading(replica, replica === leader);
  }

  #setLeading(replica: Replica, leading: boolean): void {
    if (leading && !replica.leading) this.oracle.standbyTookOver();
    replica.setLeading(leading);
  }

  /** Sets a new image. If every replica can tell that this came after all changes so far, none of them may roll now. */
  async #release(step: { workload: number }): Promise<void> {
    const [plural, name] = WORKLOADS[step.workload]!;
    const before = this.#store.get(plural, name);
    const hasFinished = before?.status?.observedGeneration >= this.#templateGenerations.get(name)!;
    const isProvable = hasFinished && !this.history.polled &&
      this.#live.length > 0 &&
      this.#live.every((replica) => replica.caughtUp && replica.feeds.get(plural)!.lagMs < 1000);
    this.#edit(step, ({ spec }) => spec.template.spec.containers[0].image = `app:${this.#store.version}`);
    if (!isProvable) return;
    this.oracle.released(name);
    await this.#clock.advance(1000);
  }

  async #rest(): Promise<void> {
    this.#environment.faults.length = 0;
    if (this.#live.length === 0) this.#start(0, [1]);
    this.#elect(this.#live.find(({ leading }) => leading) ?? this.#live[0]);
    const feeds = this.#live.flatMap((replica) => [...replica.feeds.values()]);
    for (const feed of feeds) feed.lagMs = 5;
    await this.#clock.advance(60_000);
    for (const feed of feeds) feed.bookmark();
    await this.#clock.advance(REST_MS);
    this.oracle.atRest();
  }
}

function newWorkload(): Json {
  const template = { metadata: {}, spec: { containers: [{ name: "app", image: "app:1" }] } };
  return { metadata: { annotations: { "reloader.stakater.com/auto": "true" } }, spec: { template } };
}

/** Mounts the key `x` of each source whose bit is set. */
function mount(workload: Json, bits: number): Json {
  const used = SOURCES.filter((_, bit) => bits & (1 << bit));
  const items = [{ key: "x", path: "x" }];
  const { spec } = workload.spec.template;
  spec.volumes = used.map(({ plural, name }) =>
    plural === "secrets" ? { name, secret: { secretName: name, items } } : { name, configMap: { name, items } }
  );
  spec.containers[0].volumeMounts = used.map(({ name }) => ({ name }));
  return workload;
}
