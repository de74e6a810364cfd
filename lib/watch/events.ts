/** What a list and watch tells its consumer. `list_watch.ts` produces it. */

import type { Version } from "../api/resource_version.ts";
import type { FeedHealth, KubeObject, Resource } from "../api/types.ts";

export interface Target {
  readonly resource: Resource;
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
  readonly metadataOnly?: boolean;
}

export type WatchEvent =
  /** Sent before a list's first request. A list that fails gets no `listEnded`; the next one starts afresh. */
  | { readonly type: "listStarted" }
  | { readonly type: "listed"; readonly object: KubeObject }
  /** Whatever was not `listed` since `listStarted` is gone. */
  | { readonly type: "listEnded"; readonly version: Version }
  | { readonly type: "applied" | "deleted"; readonly object: KubeObject }
  | { readonly type: "bookmark"; readonly version: Version }
  /** Sent for every failed attempt, and for every watch that opens. */
  | { readonly type: "health"; readonly health: FeedHealth; readonly error?: Error };

/** Called synchronously, in order. It must not keep a source's object. */
export type Emit = (event: WatchEvent) => void;

export interface Watcher {
  /** Lists, then watches, and recovers from everything. Resolves once the signal aborts; never rejects. */
  watch(target: Target, emit: Emit, signal: AbortSignal): Promise<void>;
  /** One consistent, paged list, from `listStarted` to `listEnded`. Rejects with an `ApiError`. */
  list(target: Target, emit: Emit, signal?: AbortSignal): Promise<void>;
}
