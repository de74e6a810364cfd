/** The SecretProviderClasses of one scope: their versions from the pods' statuses, their annotations from themselves. */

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

interface Named {
  readonly namespace: string;
  readonly name: string;
}

export class ProviderClassCache implements SourceCache {
  readonly kind = "SecretProviderClass";
  readonly feeds: readonly [statuses: Feed, classes: Feed];
  readonly #context: CacheContext;
  readonly #updated: (update: SourceUpdate) => void;
  readonly #classes = new Namespaced<ProviderClass>();
  #statuses = new Namespaced<PodStatus>();
  #listedStatuses = new Namespaced<PodStatus>();
  #hasListed = false;
  #sourceAnnotations = new Namespaced<SourceAnnotations>();
  #listedMarks = new Namespaced<SourceAnnotations>();

  constructor(statuses: Target, context: CacheContext, updated: (update: SourceUpdate) => void) {
    const classes = { ...statuses, resource: SOURCE_RESOURCES.SecretProviderClass, metadataOnly: true };
    this.feeds = [
      new Feed(statuses, "rotations of CSI secrets roll nothing until it is granted", context),
      new Feed(classes, "each class counts as having no annotations", context),
    ];
    this.#context = context;
    this.#updated = updated;
  }

  get size(): number {
    return this.#classes.size;
  }

  /** A class that no pod mounts is unknown rather than absent: nothing tells what it holds. */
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
      statuses.run((event, before) => this.#takeStatus(event, before)),
      classes.run((event) => this.#takeClass(event)),
    ]);
  }

  #takeClass(event: WatchEvent): void {
    if (event.type === "listStarted") this.#listedMarks = new Namespaced();
    if (event.type === "listEnded") this.#sourceAnnotations = this.#listedMarks;
    if (!("object" in event)) return;
    const { namespace = "", name } = event.object.metadata;
    const sourceAnnotations = event.type === "listed" ? this.#listedMarks : this.#sourceAnnotations;
    if (event.type === "deleted") sourceAnnotations.delete(namespace, name);
    else sourceAnnotations.set(namespace, name, readSourceAnnotations(event.object, this.#context.settings));
    if (event.type !== "listed") this.#tell({ namespace, name }, undefined, this.feeds[0].version);
  }

  #takeStatus(event: WatchEvent, before: Version): void {
    if (event.type === "listStarted") this.#listedStatuses = new Namespaced();
    if (event.type === "listEnded") this.#takeList(before);
    if (!("object" in event)) return;
    const { namespace = "", name } = event.object.metadata;
    const statuses = event.type === "listed" ? this.#listedStatuses : this.#statuses;
    const from = statuses.get(namespace, name);
    const to = event.type === "deleted" ? undefined : readPodStatus(event.object);
    if (to) statuses.set(namespace, name, to);
    else statuses.delete(namespace, name);
    if (event.type === "listed") return;

    const rotated = this.#rotate(from, to, "watch");
    for (const className of new Set([from?.className, to?.className])) {
      if (className === undefined) continue;
      const members = this.#statuses.values(namespace).filter((status) => status.className === className);
      this.#regroup({ namespace, name: className }, [...members]);
      this.#tell({ namespace, name: className }, rotated ? "changed" : undefined, before);
    }
  }

  #takeList(before: Version): void {
    const previous = this.#statuses;
    this.#statuses = this.#listedStatuses;
    const inOrder = [...this.#statuses.values()].sort((a, b) => isNewer(a.version, b.version) ? 1 : -1);
    const rotated = inOrder.filter((to) => this.#rotate(previous.get(to.namespace, to.name), to, "list"));
    const groups = Map.groupBy(inOrder, ({ namespace, className }) => `${namespace}/${className}`);
    for (const { source } of [...this.#classes.values()]) {
      if (!groups.has(`${source.namespace}/${source.name}`)) this.#regroup(source, []);
    }
    for (const members of groups.values()) {
      const [first] = members;
      if (first) this.#regroup({ namespace: first.namespace, name: first.className }, members);
    }
    this.#hasListed = true;
    for (const { namespace, className } of rotated) this.#tell({ namespace, name: className }, "changed", before);
  }

  #rotate(from: PodStatus | undefined, to: PodStatus | undefined, by: Arrival["by"]): boolean {
    if (!from || !to) return false;
    const before = this.#classes.get(to.namespace, to.className);
    const after = before &&
      rotate(before, from, to, { by, sequence: this.#context.sequence(), at: this.#context.clock.now() });
    if (after) this.#classes.set(to.namespace, to.className, after);
    return after !== undefined;
  }

  #regroup({ namespace, name }: Named, members: readonly PodStatus[]): void {
    const after = withStatuses(
      this.#classes.get(namespace, name),
      members,
      this.feeds[0].version,
      this.#context.sequence(),
      !this.#hasListed,
    );
    if (after) this.#classes.set(namespace, name, after);
    else this.#classes.delete(namespace, name);
  }

  #tell({ namespace, name }: Named, what: SourceUpdate["what"], baseline: Version): void {
    this.#updated({ source: { kind: this.kind, namespace, name }, what, baseline });
  }
}
