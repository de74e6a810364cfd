import { isNewer, type Version } from "../api/resource_version.ts";
import { SOURCE_RESOURCES } from "../api/resources.ts";
import { type PodStatus, type ProviderClass, readPodStatus, rotate, withStatuses } from "../source/csi.ts";
import type { Arrival } from "../source/history.ts";
import {
  type CachedSource,
  NO_SOURCE_ANNOTATIONS,
  readSourceAnnotations,
  type SourceAnnotations,
} from "../source/source.ts";
import type { Target, WatchEvent } from "../watch/events.ts";
import { type CacheContext, Feed } from "./feed.ts";
import { Namespaced } from "./namespaced.ts";
import type { SourceCache, SourceUpdate } from "./sources.ts";

interface NamespacedName {
  readonly namespace: string;
  readonly name: string;
}

/**
 * The SecretProviderClasses of one namespace, or of the whole cluster. It needs two feeds: the mounted secret versions
 * come from the SecretProviderClassPodStatuses, and the annotations from the classes themselves.
 */
export class ProviderClassCache implements SourceCache {
  readonly kind = "SecretProviderClass";
  readonly feeds: readonly [statuses: Feed, classes: Feed];
  readonly #context: CacheContext;
  readonly #updated: (update: SourceUpdate) => void;
  readonly #classes = new Namespaced<ProviderClass>();
  #statuses = new Namespaced<PodStatus>();
  /** Collects the list in progress, and replaces `#statuses` when that ends. `#listedAnnotations` does likewise. */
  #listedStatuses = new Namespaced<PodStatus>();
  #hasListed = false;
  #sourceAnnotations = new Namespaced<SourceAnnotations>();
  #listedAnnotations = new Namespaced<SourceAnnotations>();

  constructor(statuses: Target, context: CacheContext, updated: (update: SourceUpdate) => void) {
    const classes = { ...statuses, resource: SOURCE_RESOURCES.SecretProviderClass, metadataOnly: true };
    this.feeds = [
      new Feed(statuses, "rotations of CSI secrets roll nothing until this right is granted", context),
      new Feed(classes, "annotations on SecretProviderClasses are ignored", context),
    ];
    this.#context = context;
    this.#updated = updated;
  }

  get size(): number {
    return this.#classes.size;
  }

  /** Returns `undefined` (unknown, not absent) for a class that no pod mounts, since no status reports its data. */
  getSource(namespace: string, name: string): CachedSource | undefined {
    const source = this.#classes.get(namespace, name)?.source;
    const [{ version, listedSequence }] = this.feeds;
    const sourceAnnotations = this.#sourceAnnotations.get(namespace, name) ?? NO_SOURCE_ANNOTATIONS;
    return source && { source: { ...source, sourceAnnotations }, feedVersion: version, feedSequence: listedSequence };
  }

  names(namespace: string): Iterable<string> {
    return this.#classes.names(namespace);
  }

  run(): Promise<unknown> {
    const [statuses, classes] = this.feeds;
    return Promise.all([
      statuses.run((event, before) => this.#handleStatusEvent(event, before)),
      classes.run((event) => this.#handleClassEvent(event)),
    ]);
  }

  #handleClassEvent(event: WatchEvent): void {
    if (event.type === "listStarted") this.#listedAnnotations = new Namespaced();
    if (event.type === "listEnded") this.#sourceAnnotations = this.#listedAnnotations;
    if (!("object" in event)) return;
    const { namespace = "", name } = event.object.metadata;
    const sourceAnnotations = event.type === "listed" ? this.#listedAnnotations : this.#sourceAnnotations;
    if (event.type === "deleted") sourceAnnotations.delete(namespace, name);
    else sourceAnnotations.set(namespace, name, readSourceAnnotations(event.object, this.#context.settings));
    if (event.type !== "listed") this.#notify({ namespace, name }, undefined, this.feeds[0].version);
  }

  #handleStatusEvent(event: WatchEvent, before: Version): void {
    if (event.type === "listStarted") this.#listedStatuses = new Namespaced();
    if (event.type === "listEnded") this.#applyList(before);
    if (!("object" in event)) return;
    const { namespace = "", name } = event.object.metadata;
    const statuses = event.type === "listed" ? this.#listedStatuses : this.#statuses;
    const from = statuses.get(namespace, name);
    const to = event.type === "deleted" ? undefined : readPodStatus(event.object);
    if (to) statuses.set(namespace, name, to);
    else statuses.delete(namespace, name);
    if (event.type === "listed") return;

    const rotated = this.#applyRotation(from, to, "watch");
    for (const className of new Set([from?.className, to?.className])) {
      if (className === undefined) continue;
      const podStatuses = this.#statuses.values(namespace).filter((status) => status.className === className);
      this.#rebuildClass({ namespace, name: className }, [...podStatuses]);
      this.#notify({ namespace, name: className }, rotated ? "changed" : undefined, before);
    }
  }

  #applyList(before: Version): void {
    const previous = this.#statuses;
    this.#statuses = this.#listedStatuses;
    const inOrder = [...this.#statuses.values()].sort((a, b) => isNewer(a.version, b.version) ? 1 : -1);
    const rotated = inOrder.filter((to) => this.#applyRotation(previous.get(to.namespace, to.name), to, "list"));
    const groups = Map.groupBy(inOrder, ({ namespace, className }) => `${namespace}/${className}`);
    for (const { source } of [...this.#classes.values()]) {
      if (!groups.has(`${source.namespace}/${source.name}`)) this.#rebuildClass(source, []);
    }
    for (const podStatuses of groups.values()) {
      const [first] = podStatuses;
      if (first) this.#rebuildClass({ namespace: first.namespace, name: first.className }, podStatuses);
    }
    this.#hasListed = true;
    for (const { namespace, className } of rotated) this.#notify({ namespace, name: className }, "changed", before);
  }

  /** Applies one pod's change of status to its class. Returns true if it was the first report of a rotation. */
  #applyRotation(from: PodStatus | undefined, to: PodStatus | undefined, by: Arrival["by"]): boolean {
    if (!from || !to) return false;
    const before = this.#classes.get(to.namespace, to.className);
    const after = before &&
      rotate(before, from, to, { by, sequence: this.#context.sequence(), at: this.#context.clock.now() });
    if (after) this.#classes.set(to.namespace, to.className, after);
    return after !== undefined;
  }

  /** Recomputes a class from the statuses of the pods that mount it, and drops the class if there are none. */
  #rebuildClass({ namespace, name }: NamespacedName, podStatuses: readonly PodStatus[]): void {
    const after = withStatuses(
      this.#classes.get(namespace, name),
      podStatuses,
      this.feeds[0].version,
      this.#context.sequence(),
      !this.#hasListed,
    );
    if (after) this.#classes.set(namespace, name, after);
    else this.#classes.delete(namespace, name);
  }

  #notify({ namespace, name }: NamespacedName, what: SourceUpdate["what"], baseline: Version): void {
    this.#updated({ source: { kind: this.kind, namespace, name }, what, baseline });
  }
}
