/** The interface between a list-and-watch and its consumer. `list_watch.ts` implements it. */

import type { Version } from "../api/resource_version.ts";
import type { FeedHealth, KubeObject, Resource } from "../api/types.ts";

/**
 * Makes the objects of a list quicker to parse. V8 interns the name of each property that `JSON.parse` creates, and
 * builds a hidden class for it, which takes most of the time of a list.
 */
export interface ListedForm {
  /** A field of the object itself that has one of these names may hold `[key, value, key, …]` in place of an object. */
  readonly asPairs?: readonly string[];
  /** If this function returns false for a listed object, the watcher may empty that object's `managedFields`. */
  readonly needsManagedFields?: (object: KubeObject) => boolean;
}

/** What to list and watch. Without `namespace`, it covers the whole cluster. */
export interface Target extends ListedForm {
  readonly resource: Resource;
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  readonly metadataOnly?: boolean;
}

/** What a consumer receives: the objects of each list, the events of each watch, and reports of health. */
export type WatchEvent =
  /** Sent before a list's first request. If the list fails, no `listEnded` follows, and the next list starts over. */
  | { readonly type: "listStarted" }
  | { readonly type: "listed"; readonly object: KubeObject }
  /** The list is complete. An object that was not `listed` since `listStarted` no longer exists. */
  | { readonly type: "listEnded"; readonly version: Version }
  /** From a watch. `applied` stands for both ADDED and MODIFIED. */
  | { readonly type: "applied" | "deleted"; readonly object: KubeObject }
  | { readonly type: "bookmark"; readonly version: Version }
  /** Sent when a watch opens and when a request fails, even if the health is the same as before. */
  | { readonly type: "health"; readonly health: FeedHealth; readonly error?: Error };

/**
 * Receives the events synchronously and in order. It must not keep a ConfigMap or Secret object, so that their values
 * do not stay in memory.
 */
export type Emit = (event: WatchEvent) => void;

export interface Watcher {
  /** Lists, then watches, and retries after every failure. Resolves once the signal aborts, and never rejects. */
  watch(target: Target, emit: Emit, signal: AbortSignal): Promise<void>;
  /** Makes one consistent, paged list, and emits `listStarted` to `listEnded`. Rejects with an `ApiError`. */
  list(target: Target, emit: Emit, signal?: AbortSignal): Promise<void>;
}
