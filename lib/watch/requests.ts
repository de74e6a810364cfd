/**
 * The three requests of a list-and-watch: list, read the current resourceVersion, and watch. Each function makes one
 * attempt, and rejects with an `ApiError`.
 */

import type { Version } from "../api/resource_version.ts";
import { errorOfEvent } from "../api/status.ts";
import type { ApiRequest, KubeObject, StreamingApi } from "../api/types.ts";
import { sleep, systemClock } from "../base/clock.ts";
import { limitGarbage } from "../garbage.ts";
import type { Emit, Target } from "./events.ts";
import { LineSplitter, ListSplitter, malformed } from "./framing.ts";

/**
 * The size to aim for in each page of a list. reroll holds only one item at a time, but the API server holds the whole
 * page and must send it within a minute. Each page's `limit` comes from the average item size of the last page.
 */
const PAGE_BYTES = 8 * 1024 * 1024;
const FIRST_PAGE_ITEMS = 50;
const MAX_PAGE_ITEMS = 500;

/** What all requests of one list-and-watch have in common. */
export interface ListRequest {
  readonly api: StreamingApi;
  readonly target: Target;
  readonly signal: AbortSignal | undefined;
  /** reroll reads the reply to a list in chunks of up to 64 KiB, and aborts the request if one takes this long to arrive. */
  readonly listStallMs: number;
  /**
   * After reroll has parsed a list or a watch for this long in real time, it pauses, so that it can answer health
   * probes and send writes.
   */
  readonly timeSliceMs: number;
}

function requestFor({ target, signal }: ListRequest, timeoutMs: number, query: ApiRequest["query"]): ApiRequest {
  const { resource, namespace, metadataOnly } = target;
  const selectors = {
    labelSelector: target.labelSelector || undefined,
    fieldSelector: target.fieldSelector || undefined,
  };
  return { method: "GET", resource, namespace, metadataOnly, query: { ...selectors, ...query }, timeoutMs, signal };
}

function versionIn(metadata: unknown): Version {
  const version = (metadata as { resourceVersion?: unknown } | null | undefined)?.resourceVersion;
  if (typeof version !== "string" || version === "") throw malformed("lacks a resourceVersion");
  return version;
}

function checkedObject(value: unknown): KubeObject {
  const object = value as KubeObject | null | undefined;
  if (typeof object?.metadata?.name !== "string") throw malformed("has an object without a name");
  versionIn(object.metadata);
  return object;
}

/**
 * Passes each chunk to `take`, and yields to the event loop now and then, which reading buffered chunks would never do.
 * It uses the system clock, because it limits real CPU time.
 */
async function consume(
  { api, timeSliceMs }: ListRequest,
  request: ApiRequest,
  take: (chunk: Uint8Array) => void,
): Promise<void> {
  let busyMs = 0;
  for await (const chunk of api.stream(request)) {
    const startedAt = systemClock.monotonic();
    take(chunk);
    limitGarbage();
    busyMs += systemClock.monotonic() - startedAt;
    if (busyMs < timeSliceMs) continue;
    busyMs = 0;
    await sleep(systemClock, 0);
  }
}

/**
 * Lists every page, and returns the list's resourceVersion. The request sets no `resourceVersion`: with one, the API
 * server could answer from an outdated watch cache and ignore `limit`. `beforeNextPage` gets that version as soon as
 * it is known.
 */
export async function listAll(
  list: ListRequest,
  emit: Emit,
  beforeNextPage?: (version: Version) => void,
): Promise<Version> {
  emit({ type: "listStarted" });
  let limit = FIRST_PAGE_ITEMS;
  let token: string | undefined;
  for (;;) {
    let items = 0;
    let bytes = 0;
    const page = new ListSplitter((item) => {
      items++;
      emit({ type: "listed", object: checkedObject(item) });
    }, list.target);
    const request = requestFor(list, list.listStallMs, { limit: String(limit), continue: token });
    await consume(list, request, (chunk) => {
      bytes += chunk.length;
      page.push(chunk);
    });

    const metadata = page.end();
    const version = versionIn(metadata);
    const next = (metadata as { continue?: string }).continue;
    if (!next) {
      emit({ type: "listEnded", version });
      return version;
    }
    if (next === token) throw malformed("repeats its continue token");
    token = next;
    beforeNextPage?.(version);
    if (items > 0) limit = Math.min(MAX_PAGE_ITEMS, Math.ceil(PAGE_BYTES * items / bytes));
  }
}

/**
 * Reads the collection's current resourceVersion, by listing one item. The field selector is kept, because the right to
 * list may depend on it. The label selector is dropped, because it would only make the server scan for a match.
 */
export async function currentVersion(list: ListRequest): Promise<Version> {
  const request = requestFor(list, list.listStallMs, { limit: "1", labelSelector: undefined });
  const reply = await list.api.request<{ metadata?: unknown }>({ ...request, metadataOnly: true });
  return versionIn(reply.metadata);
}

/** The parameters and callbacks of one watch request. */
export interface WatchRequest {
  readonly from: Version;
  /** The server is asked to end the watch after this long. */
  readonly seconds: number;
  /** The watch fails if the server sends nothing for this long. */
  readonly stallMs: number;
  onOpen(): void;
  /** Called after each event: every event up to this resourceVersion has been emitted. */
  onProgress(version: Version): void;
}

/** Makes one watch request and emits its events. Resolves when the server ends the watch. */
export async function watchOnce(list: ListRequest, watch: WatchRequest, emit: Emit): Promise<void> {
  const lines = new LineSplitter((line) => {
    const { type, object } = (line ?? {}) as { type?: unknown; object?: { metadata?: unknown } };
    if (type === "ERROR") throw errorOfEvent(`Watching ${list.target.resource.plural}`, object);
    const version = versionIn(object?.metadata);
    if (type === "BOOKMARK") emit({ type: "bookmark", version });
    else if (type === "ADDED" || type === "MODIFIED") emit({ type: "applied", object: checkedObject(object) });
    else if (type === "DELETED") emit({ type: "deleted", object: checkedObject(object) });
    else throw malformed("has an event of an unknown type");
    watch.onProgress(version);
  });
  const request = requestFor(list, watch.stallMs, {
    watch: "true",
    resourceVersion: watch.from,
    allowWatchBookmarks: "true",
    timeoutSeconds: String(watch.seconds),
  });
  let open = false;
  await consume(list, { ...request, isWatch: true }, (chunk) => {
    if (!open) watch.onOpen();
    open = true;
    lines.push(chunk);
  });
  lines.end();
}
