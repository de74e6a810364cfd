/** Which namespaces are in scope, and the policy that each one's annotations set. */

import { failedWith } from "../api/errors.ts";
import { BEFORE_ALL, type Version } from "../api/resource_version.ts";
import { NAMESPACES } from "../api/resources.ts";
import type { KubeObject } from "../api/types.ts";
import { sleep } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import { readPolicyOverrides } from "../options/overrides.ts";
import type { Policy } from "../options/settings.ts";
import type { WatchEvent } from "../watch/events.ts";
import { type CacheContext, Feed } from "./feed.ts";

export interface Namespace {
  readonly uid: string;
  readonly overrides: Partial<Policy>;
  readonly problems: readonly string[];
  /** What changed there before this version, while it did not match the selector, rolls nothing. */
  readonly selectedAt: Version;
}

export interface Namespaces {
  readonly feeds: readonly Feed[];
  get(name: string): Namespace | undefined;
  includes(name: string): boolean;
  /** Whether its policy is known, or known to be out of reach. */
  isRead(name: string): boolean;
  /** A source has changed there, so its policy is about to matter. */
  expectRolls(name: string): void;
  run(): Promise<unknown>;
}

const COST = "policies set on a namespace, such as reroll.dev/hold, go unread";

function read({ metadata }: KubeObject, selectedAt: Version): Namespace {
  return { uid: metadata.uid, ...readPolicyOverrides(metadata.annotations), selectedAt };
}

const differ = (a: Namespace | undefined, b: Namespace | undefined): boolean => JSON.stringify(a) !== JSON.stringify(b);

/** For a controller of the whole cluster. */
export class WatchedNamespaces implements Namespaces {
  readonly feeds: readonly [Feed];
  readonly #context: CacheContext;
  readonly #changed: (name: string) => void;
  readonly #known = new Map<string, Namespace>();
  #listed = new Map<string, Namespace>();

  constructor(context: CacheContext, changed: (name: string) => void) {
    const labelSelector = context.settings.namespaceSelector || undefined;
    const cost = labelSelector ? "no namespace is known to match --namespace-selector, so nothing rolls" : COST;
    this.feeds = [new Feed({ resource: NAMESPACES, labelSelector, metadataOnly: true }, cost, context)];
    this.#context = context;
    this.#changed = changed;
  }

  get(name: string): Namespace | undefined {
    return this.#known.get(name);
  }

  includes(name: string): boolean {
    const { namespaceSelector, namespacesToIgnore } = this.#context.settings;
    return !namespacesToIgnore.includes(name) && (!namespaceSelector || this.#known.has(name));
  }

  isRead(): boolean {
    return this.feeds[0].answered;
  }

  expectRolls(): void {
    // The watch keeps it current.
  }

  run(): Promise<void> {
    return this.feeds[0].run((event) => this.#take(event));
  }

  #read(object: KubeObject): Namespace {
    const joins = this.#context.settings.namespaceSelector !== "" && this.feeds[0].synced;
    return read(
      object,
      this.get(object.metadata.name)?.selectedAt ?? (joins ? object.metadata.resourceVersion : BEFORE_ALL),
    );
  }

  #take(event: WatchEvent): void {
    if (event.type === "listStarted") this.#listed = new Map();
    if (event.type === "listed") this.#listed.set(event.object.metadata.name, this.#read(event.object));
    if (event.type === "listEnded") {
      for (const name of new Set([...this.#known.keys(), ...this.#listed.keys()])) {
        this.#set(name, this.#listed.get(name));
      }
      this.#listed = new Map();
    }
    if (event.type !== "applied" && event.type !== "deleted") return;
    const { name } = event.object.metadata;
    const happened = event.type === "deleted" ? "delete" : this.#known.has(name) ? "update" : "add";
    this.#context.report({
      type: "observed",
      resource: "namespaces",
      event: happened,
      outcome: "handled",
      scanned: [],
      matched: [],
    });
    this.#set(name, event.type === "applied" ? this.#read(event.object) : undefined);
  }

  #set(name: string, namespace: Namespace | undefined): void {
    if (!differ(this.get(name), namespace)) return;
    if (namespace) this.#known.set(name, namespace);
    else this.#known.delete(name);
    this.#changed(name);
  }
}

const READ_EVERY_MS = 10_000;
const READ_AFTER_REFUSAL_MS = 5 * 60_000;
const READ_AFTER_FAILURE_MS = 1000;

/** For a controller of named namespaces. A Role can grant a GET of its own namespace, but no list or watch of it. */
export class PolledNamespaces implements Namespaces {
  readonly feeds = [];
  readonly #context: CacheContext;
  readonly #changed: (name: string) => void;
  readonly #confirmed: () => void;
  readonly #known = new Map<string, Namespace>();
  readonly #unread: Set<string>;
  readonly #failing = new Set<string>();
  readonly #alarms = new Map<string, AbortController>();

  constructor(context: CacheContext, changed: (name: string) => void, confirmed: () => void) {
    this.#context = context;
    this.#changed = changed;
    this.#confirmed = confirmed;
    this.#unread = new Set(context.settings.namespaces);
  }

  get(name: string): Namespace | undefined {
    return this.#known.get(name);
  }

  includes(name: string): boolean {
    return this.#context.settings.namespaces.includes(name);
  }

  isRead(name: string): boolean {
    return !this.#unread.has(name);
  }

  /** A hold that was set just before the change must count for it. */
  expectRolls(name: string): void {
    if (!this.#known.has(name) || this.#unread.has(name)) return;
    this.#unread.add(name);
    this.#alarms.get(name)?.abort();
  }

  run(): Promise<unknown> {
    this.#context.signal.addEventListener("abort", () => this.#alarms.forEach((alarm) => alarm.abort()));
    return Promise.all(this.#context.settings.namespaces.map((name) => this.#follow(name)));
  }

  async #follow(name: string): Promise<void> {
    while (!this.#context.signal.aborted) {
      const alarm = new AbortController();
      this.#alarms.set(name, alarm);
      await sleep(this.#context.clock, await this.#read(name), alarm.signal);
    }
  }

  /** Resolves to the time until the next read. */
  async #read(name: string): Promise<number> {
    const { api, signal, report } = this.#context;
    const wasOwed = this.#unread.has(name);
    const before = this.get(name);
    let nextInMs = READ_EVERY_MS;
    try {
      this.#known.set(name, read(await api.request({ method: "GET", resource: NAMESPACES, name, signal }), BEFORE_ALL));
    } catch (error) {
      if (!failedWith(error, "forbidden", "not-found")) {
        // Rolls wait for this read, so its failure must not be silent.
        if (!signal.aborted && !this.#failing.has(name)) {
          report({ type: "listFailed", resource: NAMESPACES.plural, namespace: name, error: messageOf(error) });
        }
        this.#failing.add(name);
        return READ_AFTER_FAILURE_MS;
      }
      this.#known.delete(name);
      if (error.failure === "forbidden") {
        report({ type: "missingRight", right: `get namespace ${name}`, cost: COST });
        nextInMs = READ_AFTER_REFUSAL_MS;
      }
    }
    this.#failing.delete(name);
    if (wasOwed) this.#unread.delete(name);
    if (differ(before, this.get(name))) this.#changed(name);
    else if (wasOwed) this.#confirmed();
    return nextInMs;
  }
}
