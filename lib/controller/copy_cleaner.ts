/** Deletes the copies that nothing names any more. It takes one pass for each namespace, and none beside a roll there. */

import { failedWith } from "../api/errors.ts";
import type { Api, ObjectMeta } from "../api/types.ts";
import type { Cancel, Clock } from "../base/clock.ts";
import { Limiter } from "../base/limiter.ts";
import { messageOf } from "../base/text.ts";
import type { Report } from "../occurrence.ts";
import { addOwners, deleteCopy, isOwnedBy, listCopies, unnamedCopies } from "../patch/copies.ts";
import { neededCopies } from "../pins/actions.ts";
import { wantsPins } from "../pins/wanted.ts";
import type { WorkloadState } from "../record/state.ts";
import type { Tracker } from "../tracker/tracker.ts";
import { parsePins } from "../workload/pins.ts";
import type { Template } from "../workload/template.ts";
import { CANNOT_ADD_OWNERS } from "./copy_maker.ts";

/** Revisions are pruned and old pods end soon after a roll. So the passes are frequent at first, and then rare. */
const SHORTEST_GAP_MS = 2000;
const LONGEST_GAP_MS = 10 * 60_000;
/**
 * In how many namespaces reroll looks for unused copies at the same time. After a start it has to look in every namespace
 * with a pinned workload, and each request in flight needs the memory of its own connection to the API server.
 */
const PASSES_AT_A_TIME = 4;
/** A roll whose reply was lost can still land for this long. */
const UNCONFIRMED_MS = 60_000;

interface Namespace {
  /** When a pod template with pins last changed. */
  changedAt: number;
  cancelTimer?: Cancel | undefined;
  /** reroll is cleaning up this namespace's copies, or has queued that work behind other namespaces. */
  isInPass?: boolean;
  /** How many rolls are in flight, and how many have ever begun. */
  rolling: number;
  rolls: number;
  /** The DELETE that is in flight. */
  deleting?: Promise<unknown> | undefined;
}

interface CleanerParts {
  readonly tracker: Tracker;
  readonly clock: Clock;
  readonly report: Report;
  /** The client of the present term as leader. Undefined if this replica may not write now. */
  api(): Api | undefined;
}

export class CopyCleaner {
  readonly #parts: CleanerParts;
  readonly #namespaces = new Map<string, Namespace>();
  readonly #passes = new Limiter(PASSES_AT_A_TIME);
  #seen = new WeakSet<Template>();

  constructor(parts: CleanerParts) {
    this.#parts = parts;
  }

  /** Call this whenever a workload may have changed, and with `isGone` once it has gone. */
  note({ workload: { namespace, template }, pins }: WorkloadState, isGone = false): void {
    if (!pins || !this.#parts.tracker.settings.enablePins || (this.#seen.has(template) && !isGone)) return;
    this.#seen.add(template);
    this.#changed(namespace);
  }

  /** Runs a step that may make a pod template name a copy. */
  async beside<T>(name: string, step: () => Promise<T>): Promise<T> {
    const namespace = this.#namespace(name);
    namespace.rolling++;
    namespace.rolls++;
    try {
      if (namespace.deleting) await Promise.allSettled([namespace.deleting]);
      return await step();
    } finally {
      namespace.rolling--;
      this.#changed(name);
    }
  }

  stop(): void {
    for (const namespace of this.#namespaces.values()) namespace.cancelTimer?.();
    this.#seen = new WeakSet();
  }

  #namespace(name: string): Namespace {
    return this.#namespaces.getOrInsertComputed(name, () => ({ changedAt: 0, rolling: 0, rolls: 0 }));
  }

  /** Each change puts the pass off, so that a change which reaches many workloads costs one pass. */
  #changed(name: string): void {
    this.#namespace(name).changedAt = this.#parts.clock.now();
    this.#schedule(name);
  }

  #schedule(name: string): void {
    const { clock } = this.#parts;
    const namespace = this.#namespace(name);
    namespace.cancelTimer?.();
    if (namespace.isInPass || !this.#parts.api()) return;
    const gapMs = Math.min(Math.max(clock.now() - namespace.changedAt, SHORTEST_GAP_MS), LONGEST_GAP_MS);
    namespace.cancelTimer = clock.after(gapMs, () => {
      namespace.isInPass = true;
      void this.#passes.run(() => this.#run(name, namespace));
    });
  }

  async #run(name: string, namespace: Namespace): Promise<void> {
    const { tracker, report } = this.#parts;
    const api = this.#parts.api();
    if (!api) return void (namespace.isInPass = false);
    const { rolls } = namespace;
    let hasCopies = tracker.cluster.namespaces.includes(name);
    try {
      if (hasCopies) hasCopies = await this.#pass(api, name, namespace);
    } catch (error) {
      if (!failedWith(error, "aborted")) {
        report({ type: "listFailed", resource: "copies of ConfigMaps", namespace: name, error: messageOf(error) });
      }
    }
    namespace.isInPass = false;
    if (hasCopies || namespace.rolling > 0 || namespace.rolls !== rolls) this.#schedule(name);
    else this.#namespaces.delete(name);
  }

  /** Resolves to false if the namespace needs no further pass. */
  async #pass(api: Api, name: string, namespace: Namespace): Promise<boolean> {
    const { tracker, clock } = this.#parts;
    const { rolls } = namespace;
    const isQuiet = () =>
      namespace.rolling === 0 && namespace.rolls === rolls &&
      !tracker.attempts.entries().some(([{ workload }, attempts]) =>
        workload.namespace === name && attempts.some(({ at }) => clock.now() < at + UNCONFIRMED_MS)
      );
    if (!isQuiet() || !tracker.isCaughtUp || !tracker.cluster.workloadsSynced(name)) return true;
    const needed = () => new Set(Iterator.from(tracker.statesIn(name)).flatMap(neededCopies));
    const copies = new Map((await listCopies(api, name)).map((copy) => [copy.name, copy]));
    const neededBefore = needed();
    const unnamed = await unnamedCopies(api, name, [...copies.values().filter(({ name }) => !neededBefore.has(name))]);
    const neededNow = needed();
    for (const copy of unnamed.filter(({ name }) => !neededNow.has(name))) {
      if (!isQuiet()) return true;
      await (namespace.deleting = deleteCopy(api, copy)).finally(() => namespace.deleting = undefined);
      copies.delete(copy.name);
    }
    if (!isQuiet()) return true;
    const states = [...tracker.statesIn(name)].filter(({ pins }) => pins);
    for (const state of states) this.#follow(state, copies);
    await this.#addMissingOwners(api, states, copies);
    return copies.size > 0 || states.some(({ workload }) => workload.template.pins !== undefined);
  }

  #follow(state: WorkloadState, copies: ReadonlyMap<string, ObjectMeta>): void {
    const { tracker } = this.#parts;
    const { workload, copyCheck } = state;
    const isPinned = workload.template.pins !== undefined ||
      wantsPins(workload, tracker.policyOf(workload), tracker.settings);
    if (!isPinned && !copies.values().some((copy) => isOwnedBy(copy, workload))) state.pins = undefined;
    // Under a label selector, no watch shows that a copy has gone.
    else if (
      copyCheck &&
      parsePins(workload.template.pins).values().some((copy) => !copies.has(copy) && !copyCheck.problems.has(copy))
    ) {
      state.copyCheck = undefined;
    } else return;
    tracker.resync(state);
  }

  /** A workload that was restored or cloned with its pins names copies that it does not own. */
  async #addMissingOwners(
    api: Api,
    states: readonly WorkloadState[],
    copies: ReadonlyMap<string, ObjectMeta>,
  ): Promise<void> {
    const uses = states.flatMap(({ workload }) =>
      workload.terminating ? [] : Array.from(parsePins(workload.template.pins).values(), (copy) => ({ copy, workload }))
    );
    for (const [name, users] of Map.groupBy(uses, ({ copy }) => copy)) {
      const copy = copies.get(name);
      if (!copy) continue;
      await addOwners(api, copy, users.map(({ workload }) => workload)).catch((error) => {
        if (!failedWith(error, "forbidden")) throw error;
        this.#parts.report(CANNOT_ADD_OWNERS);
      });
    }
  }
}
