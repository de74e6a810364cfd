/**
 * Checks reroll's guarantees. It tracks which data each generation of pods started with, using only the store's writes
 * and no code of the controller. It forgives stale pods only under a limit that docs/guarantees.md states.
 */

import { type Json, same, type Store, type Write } from "./store.ts";

export const SOURCES = [
  { plural: "configmaps", name: "a", id: "cm/a" },
  { plural: "configmaps", name: "b", id: "cm/b" },
  { plural: "secrets", name: "c", id: "secret/c" },
] as const;
export type Source = (typeof SOURCES)[number];

export interface Rules {
  /** The one key that counts, under `ignore-keys` or `compare: consumed`. */
  onlyKey: string | undefined;
  reloadOnCreate: boolean;
  reloadOnDelete: boolean;
  /** Workloads may be listed, but not watched. */
  polled: boolean;
}

/** The pods that started at one time from one pod template. */
interface Pods {
  template: string;
  /** For each source, the index in its history of the data that the pods got. No entry until the source exists. */
  got: Map<Source, number>;
}

/** What the oracle tracks for one workload. A "rest" is a step that ends all faults and lets reroll catch up. */
interface TrackedWorkload {
  plural: string;
  name: string;
  pods: Pods[];
  /** Every source that the workload has followed since the last rest. */
  followed: Set<Source>;
  /** For each source, how many of its changes can no longer justify a roll. */
  accounted: Map<Source, number>;
  rolls: number;
  /** Undos, releases and re-created Secrets since the last rest. Each may cost a roll if a replica was down for it. */
  ambiguousWrites: number;
  /** Undos that restored an old record. Each may cost a roll if a standby that cannot watch workloads took over. */
  undos: number;
  /** The user's rollouts that were undone half-way. The changes that they were to deliver need a roll again. */
  takenBack: number;
  /**
   * "skipped": a list may have hidden a change A → B → A from the leader. "pending": no roll followed by the next rest,
   * so a standby that saw the change may still roll for it when it takes over.
   */
  roundTrip: "none" | "skipped" | "pending";
}

export class Violation extends Error {}

const follows = (workload: Json, { name }: Source): boolean =>
  workload.spec.template.spec.volumes.some((volume: Json) => volume.name === name);

const recordOf = (workload: Json): string => workload.metadata.annotations?.["reroll.dev/seen"] ?? "";

export class Oracle {
  violation: Violation | undefined;
  rolls = 0;
  /** How many times a stale generation of pods was forgiven. */
  forgiven = 0;
  /** For each source, every value that its keys that count have had, in order. */
  readonly #history = new Map<Source, string[]>(SOURCES.map((source) => [source, []]));
  readonly #changes = new Map<Source, number>();
  #changesAtRest = new Map<Source, number>();
  readonly #workloads = new Map<string, TrackedWorkload>();
  #startsSinceRest = 0;
  #takeoversSinceRest = 0;

  constructor(readonly store: Store, readonly rules: Rules) {
    store.listeners.add((write) =>
      write.plural === "configmaps" || write.plural === "secrets"
        ? this.#sourceWritten(write)
        : this.#workloadWritten(write)
    );
  }

  #now(source: Source): number | undefined {
    return this.store.get(source.plural, source.name) ? this.#history.get(source)!.length - 1 : undefined;
  }

  #sourceWritten({ before, after }: Write): void {
    const source = SOURCES.find(({ name }) => name === (after ?? before).metadata.name)!;
    const history = this.#history.get(source)!;
    const { onlyKey, reloadOnCreate, reloadOnDelete } = this.rules;
    const data = after && JSON.stringify(onlyKey ? after.data[onlyKey] : after.data);
    const changed = after && history.length > 0 && history.at(-1) !== data;
    if (after && history.at(-1) !== data) history.push(data);
    if (changed || (!before && reloadOnCreate) || (!after && reloadOnDelete)) {
      this.#changes.set(source, (this.#changes.get(source) ?? 0) + 1);
    }
    if (before || !after) return;
    for (const tracked of this.#workloads.values()) {
      if (source.plural === "secrets") tracked.ambiguousWrites++;
      for (const pods of tracked.pods) if (!pods.got.has(source)) pods.got.set(source, history.length - 1);
      // A source that was absent at adoption and appears is adopted.
      if (!this.#isRecorded(tracked, source)) this.#forgive(tracked, source);
    }
  }

  #workloadWritten({ plural, before, after, writer }: Write): void {
    const { name } = (after ?? before).metadata;
    if (!after) return void this.#workloads.delete(name);
    const tracked = this.#workloads.getOrInsertComputed(name, () => ({
      plural,
      name,
      pods: [],
      followed: new Set(),
      accounted: new Map(this.#changesAtRest),
      rolls: 0,
      ambiguousWrites: 0,
      undos: 0,
      takenBack: 0,
      roundTrip: "none",
    }));
    for (const source of SOURCES) if (follows(after, source)) tracked.followed.add(source);
    const template = JSON.stringify(after.spec.template);
    if (writer === "status" && after.status.observedGeneration === after.metadata.generation) {
      tracked.pods = tracked.pods.filter((pods) => pods.template === template);
    }
    const reannotated = writer === "user" && before && !same(before.metadata.annotations, after.metadata.annotations);
    if (reannotated) tracked.ambiguousWrites++;
    if (same(before?.spec.template, after.spec.template)) return;

    if (reannotated && recordOf(before) !== recordOf(after)) tracked.undos++;
    if (writer === "reroll") this.#rolled(tracked);
    else tracked.ambiguousWrites++;
    const survivors = tracked.pods.filter((pods) => pods.template === template);
    // If the user undoes a rollout half-way, reroll may only report the surviving pods. Count them as the newest pods.
    if (writer === "user" && survivors.length > 0) {
      tracked.takenBack++;
      for (const pods of survivors) pods.got = new Map(tracked.pods.at(-1)!.got);
    }
    this.startPods(name);
  }

  /** Starts pods on the sources' current data, as when a rollout begins or a pod is rescheduled. */
  startPods(name: string): void {
    const tracked = this.#workloads.get(name);
    if (!tracked) return;
    const got = new Map(
      SOURCES.flatMap((source) => this.#now(source) === undefined ? [] : [[source, this.#now(source)!] as const]),
    );
    tracked.pods.push({ template: JSON.stringify(this.store.get(tracked.plural, name).spec.template), got });
  }

  #rolled(tracked: TrackedWorkload): void {
    this.rolls++;
    const changes = [...tracked.followed].reduce(
      (sum, source) => sum + (this.#changes.get(source) ?? 0) - (tracked.accounted.get(source) ?? 0),
      0,
    );
    const afterTakeover = (this.rules.polled ? tracked.undos : 0) + (tracked.roundTrip === "pending" ? 1 : 0);
    const allowed = changes + tracked.takenBack + Math.min(tracked.ambiguousWrites, this.#startsSinceRest) +
      Math.min(afterTakeover, this.#takeoversSinceRest);
    if (++tracked.rolls > allowed) {
      this.violation ??= new Violation(`${tracked.name} was rolled ${tracked.rolls} times for ${changes} changes`);
    }
  }

  #isRecorded({ plural, name }: TrackedWorkload, { id }: Source): boolean {
    return recordOf(this.store.get(plural, name)).includes(`"${id}":{"d"`);
  }

  #isStale({ got }: Pods, source: Source): boolean {
    const history = this.#history.get(source)!;
    return got.has(source) && history[got.get(source)!] !== history.at(-1);
  }

  #forgive(tracked: TrackedWorkload, source: Source, which = (_pods: Pods) => true): void {
    for (const pods of tracked.pods.filter((pods) => this.#isStale(pods, source) && which(pods))) {
      pods.got.set(source, this.#history.get(source)!.length - 1);
      this.forgiven++;
    }
  }

  replicaStarted(): void {
    this.#startsSinceRest++;
  }

  standbyTookOver(): void {
    this.#takeoversSinceRest++;
  }

  /** A replica has listed a resource, and so missed the events before. `first` is true while a replica is starting. */
  listed(plural: string, first: boolean): void {
    for (const tracked of this.#workloads.values()) {
      for (const source of SOURCES) {
        const history = this.#history.get(source)!;
        // A workload that has no record when reroll returns is adopted.
        if ((first || source.plural === plural) && !this.#isRecorded(tracked, source)) this.#forgive(tracked, source);
        // While reroll is down or cut off, it cannot see A → B → A.
        if (source.plural === plural) {
          this.#forgive(tracked, source, ({ got }) => history.indexOf(history.at(-1)!) < got.get(source)!);
          const isUnaccounted = this.#changes.get(source) !== tracked.accounted.get(source);
          const isAsPodsGot = tracked.followed.has(source) && !tracked.pods.some((pods) => this.#isStale(pods, source));
          const hasReturned = history.indexOf(history.at(-1)!) < history.length - 1;
          if (isUnaccounted && isAsPodsGot && hasReturned && tracked.roundTrip === "none") {
            tracked.roundTrip = "skipped";
          }
        }
      }
    }
  }

  /** The user has replaced every pod, provably after all changes so far. None of those changes may cause a roll now. */
  released(name: string): void {
    const tracked = this.#workloads.get(name)!;
    if (SOURCES.some((source) => tracked.followed.has(source) && this.#now(source) === undefined)) return;
    Object.assign(tracked, { accounted: new Map(this.#changes), rolls: 0, takenBack: 0 });
  }

  /** Checks, long after the last fault, that every workload that can roll has current pods and a record. */
  atRest(): void {
    let anyGated = false;
    for (const tracked of this.#workloads.values()) {
      const workload = this.store.get(tracked.plural, tracked.name);
      const sources = SOURCES.filter((source) => follows(workload, source));
      const isHeld = workload.metadata.annotations["reroll.dev/hold"] === "true";
      const lacksSource = sources.some((source) => this.#now(source) === undefined);
      const stale = sources.find((source) => tracked.pods.some((pods) => this.#isStale(pods, source)));
      if (stale && !isHeld && !lacksSource) {
        this.violation ??= new Violation(`${tracked.name} is at rest with pods on old data of ${stale.id}`);
      }
      // The oracle forgives a workload without a record at a restart, so it must also check that records are kept.
      const unrecorded = sources.find((source) =>
        this.#now(source) !== undefined && !this.#isRecorded(tracked, source)
      );
      if (unrecorded && !isHeld && !lacksSource) {
        this.violation ??= new Violation(`${tracked.name} is at rest with no record of ${unrecorded.id}`);
      }
      if (isHeld || lacksSource) {
        anyGated = true;
        continue;
      }
      tracked.roundTrip = tracked.roundTrip !== "none" && tracked.rolls === 0 ? "pending" : "none";
      const accounted = new Map(this.#changes);
      Object.assign(tracked, {
        followed: new Set(sources),
        accounted,
        rolls: 0,
        ambiguousWrites: 0,
        undos: 0,
        takenBack: 0,
      });
    }
    this.#changesAtRest = new Map(this.#changes);
    if (!anyGated) this.#startsSinceRest = this.#takeoversSinceRest = 0;
  }
}
