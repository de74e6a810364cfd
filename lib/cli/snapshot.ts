/** The controller's own caches and knowledge, filled from the cluster as a standby would fill them. */

import { dataResourceOf, NAMESPACES, SOURCE_RESOURCES } from "../api/resources.ts";
import type { KubeObject } from "../api/types.ts";
import { sleep, systemClock } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import { namedSources } from "../match/follow.ts";
import type { Occurrence } from "../occurrence.ts";
import type { Settings } from "../options/settings.ts";
import { sourceId } from "../source/id.ts";
import { SOURCE_KINDS, type SourceRef } from "../source/source.ts";
import { Tracker } from "../tracker/tracker.ts";
import type { Emit, Target, Watcher } from "../watch/events.ts";
import { createWatcher, healthAfter } from "../watch/list_watch.ts";
import { kindsInForce } from "../workload/kinds.ts";
import { findSourceMistakes } from "../workload/mistakes.ts";
import { type Installation, whyOut } from "./installation.ts";
import { CommandError } from "./output.ts";
import type { Session } from "./session.ts";

const SYNC_POLL_MS = 10;
/** For someone who may list but not watch. */
const RELIST_MS = 2000;

/** Lists once and then says nothing, which also needs no right to watch. */
function listingOnce(watcher: Watcher): Watcher["watch"] {
  return (target, emit, signal) =>
    watcher.list(target, emit, signal).catch((error) => {
      const health = healthAfter(error);
      if (!signal.aborted) emit({ type: "health", health, error });
    });
}

export interface SnapshotOptions {
  /** None for the controller's whole scope. */
  readonly namespaces?: readonly string[] | undefined;
  /** Keeps watching. */
  readonly live?: boolean;
  /** Gives up on the first lists. */
  readonly signal?: AbortSignal | undefined;
}

export class Snapshot implements Disposable {
  readonly tracker: Tracker;
  readonly #stop = new AbortController();
  readonly #forbidden = new Set<Target>();
  readonly #failing = new Map<Target, string>();
  readonly #sourceMistakes = new Map<string, readonly string[]>();
  #failure: string | undefined;

  private constructor(session: Session, settings: Settings, live: boolean) {
    const real = createWatcher(session.api, systemClock, {
      unwatchableRelistMs: RELIST_MS,
      onEmitError: (error) => this.#failure ??= messageOf(error),
    });
    const watch = live ? real.watch : listingOnce(real);
    const watcher: Watcher = {
      ...real,
      watch: (target, emit, signal) => watch(target, this.#tap(target, emit), signal),
    };
    const report = (occurrence: Occurrence) => {
      if (occurrence.type === "listFailed") this.#failure ??= occurrence.error;
      if (occurrence.type === "missingRight" && /^\w+ namespace/.test(occurrence.right)) {
        session.notes.add(`You may not ${occurrence.right}, so here ${occurrence.cost}.`);
      }
    };
    const parts = { api: session.api, watcher, clock: systemClock, report, settings, signal: this.#stop.signal };
    this.tracker = new Tracker(parts, { touched() {}, dropped() {}, unblocked() {} });
    void this.tracker.cluster.run();
  }

  /** Resolves once everything has been listed, and with it each namespace that a workload takes a source from. */
  static async take(session: Session, installation: Installation, options: SnapshotOptions): Promise<Snapshot> {
    const { namespaces, live = false, signal } = options;
    const narrowed = namespaces && { namespaces, namespacesToIgnore: [], namespaceSelector: "" };
    const snapshot = new Snapshot(session, { ...installation.settings, ...narrowed }, live);
    await snapshot.#synced(signal);
    if (!namespaces) return snapshot;

    const homes = snapshot.tracker.all().flatMap(({ workload }) => namedSources(workload)).map((ref) => ref.namespace);
    const foreign = [];
    for (const name of new Set(homes).difference(new Set(namespaces))) {
      if (!await whyOut(session, installation, name)) foreign.push(name);
    }
    if (foreign.length === 0) return snapshot;
    snapshot[Symbol.dispose]();
    return Snapshot.take(session, installation, { ...options, namespaces: [...namespaces, ...foreign] });
  }

  /** Why the sources of this kind and namespace are not known, if they are not. */
  whyUnread({ kind, namespace }: Omit<SourceRef, "name">): string | undefined {
    const resource = dataResourceOf(kind);
    return this.#gaps((target) => target.resource === resource && (target.namespace ?? namespace) === namespace)[0];
  }

  /** Each reason that workloads may be missing from the answer. */
  workloadGaps(namespace?: string, plurals?: readonly string[]): string[] {
    const { settings } = this.tracker;
    const wanted = plurals ?? kindsInForce(settings).map(({ resource }) => resource.plural);
    return this.#gaps(({ resource, namespace: listed }) =>
      resource === NAMESPACES
        ? settings.namespaceSelector !== ""
        : wanted.includes(resource.plural) && (!namespace || !listed || listed === namespace)
    );
  }

  mistakesOf(source: SourceRef): readonly string[] {
    return this.#sourceMistakes.get(sourceId(source)) ?? [];
  }

  [Symbol.dispose](): void {
    this.#stop.abort();
  }

  #gaps(concerns: (target: Target) => boolean): string[] {
    const label = ({ resource, namespace }: Target) => `${resource.plural} in ${namespace ?? "all namespaces"}`;
    return [
      ...this.#forbidden.values().filter(concerns).map((target) => `you may not list ${label(target)}`),
      ...this.#failing.entries().filter(([target]) => concerns(target))
        .map(([target, error]) => `${label(target)} cannot be read (${error})`),
    ].sort();
  }

  #tap(target: Target, emit: Emit): Emit {
    return (event) => {
      if (event.type === "health" || event.type === "listEnded") {
        this.#forbidden.delete(target);
        this.#failing.delete(target);
      }
      if (event.type === "health" && event.health === "forbidden") this.#forbidden.add(target);
      if (event.type === "health" && event.health === "failing") this.#failing.set(target, messageOf(event.error));
      if (event.type === "listed") this.#noteMistakes(target, event.object);
      emit(event);
    };
  }

  #noteMistakes({ resource }: Target, object: KubeObject): void {
    const { namespace = "", name } = object.metadata;
    for (const kind of SOURCE_KINDS) {
      const mistakes = resource === SOURCE_RESOURCES[kind] ? findSourceMistakes(object, this.tracker.settings) : [];
      if (mistakes.length > 0) this.#sourceMistakes.set(sourceId({ kind, namespace, name }), mistakes);
    }
  }

  /** With a signal, failures are tried again until it aborts. Without one, the first that blocks the answer ends it. */
  async #synced(signal: AbortSignal | undefined): Promise<void> {
    const { cluster, settings } = this.tracker;
    const scopes = settings.namespaces.length > 0 ? settings.namespaces : [""];
    const isIn = (namespace: string) => cluster.sourcesSynced(namespace) && cluster.namespaces.isRead(namespace);
    while (!(cluster.workloadsSynced() && scopes.every(isIn) && this.tracker.isCaughtUp)) {
      const failure = this.#failure ?? this.#failing.entries().find(([{ resource }]) => resource.group === "")?.[1];
      if (signal ? signal.aborted : failure) {
        this[Symbol.dispose]();
        throw new CommandError(failure ?? "the cluster could not be read within --timeout");
      }
      await sleep(systemClock, SYNC_POLL_MS);
    }
  }
}
