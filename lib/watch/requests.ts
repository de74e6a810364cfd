/** The three requests that a feed makes. Each is one attempt, and rejects with an `ApiError`. */

import type { Version } from "../api/resource_version.ts";
import { errorOfEvent } from "../api/status.ts";
import type { ApiRequest, KubeObject, StreamingApi } from "../api/types.ts";
import { sleep, systemClock } from "../base/clock.ts";
import type { Emit, Target } from "./events.ts";
import { LineSplitter, ListSplitter, malformed } from "./framing.ts";

/**
 * We hold one item at a time, but the server holds a page, and must deliver it within a minute.
 * So pages are sized to about `PAGE_BYTES`, going by the items of the page before.
 */
const PAGE_BYTES = 8 * 1024 * 1024;
const FIRST_PAGE_ITEMS = 50;
const MOST_PAGE_ITEMS = 500;
/** After this much work without a pause, probes and writes get their turn. */
const TIME_SLICE_MS = 10;

export interface ListRequest {
  readonly api: StreamingApi;
  readonly target: Target;
  readonly signal: AbortSignal | undefined;
  /** The longest silence during a list. */
  readonly listStallMs: number;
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

/** Chunks that are waiting arrive without a turn of the event loop. The pause is about the processor, so it is real. */
async function consume(chunks: AsyncIterable<Uint8Array>, take: (chunk: Uint8Array) => void): Promise<void> {
  let busyMs = 0;
  for await (const chunk of chunks) {
    const startedAt = systemClock.monotonic();
    take(chunk);
    busyMs += systemClock.monotonic() - startedAt;
    if (busyMs < TIME_SLICE_MS) continue;
    busyMs = 0;
    await sleep(systemClock, 0);
  }
}

/** No version is asked for: with one, a cache that may be stale would answer, and ignore the limit. */
export async function listAll(list: ListRequest, emit: Emit): Promise<Version> {
  emit({ type: "listStarted" });
  let limit = FIRST_PAGE_ITEMS;
  let token: string | undefined;
  for (;;) {
    let items = 0;
    let bytes = 0;
    const page = new ListSplitter((item) => {
      items++;
      emit({ type: "listed", object: checkedObject(item) });
    });
    const request = requestFor(list, list.listStallMs, { limit: String(limit), continue: token });
    await consume(list.api.stream(request), (chunk) => {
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
    if (items > 0) limit = Math.min(MOST_PAGE_ITEMS, Math.ceil(PAGE_BYTES * items / bytes));
  }
}

/** The field selector stays, since the right to list may depend on it. A label selector would only cost a scan. */
export async function currentVersion(list: ListRequest): Promise<Version> {
  const request = requestFor(list, list.listStallMs, { limit: "1", labelSelector: undefined });
  const reply = await list.api.request<{ metadata?: unknown }>({ ...request, metadataOnly: true });
  return versionIn(reply.metadata);
}

export interface WatchRequest {
  readonly from: Version;
  readonly seconds: number;
  readonly stallMs: number;
  onOpen(): void;
  /** Everything up to this version has been emitted. */
  onProgress(version: Version): void;
}

/** Resolves when the server ends the watch. */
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
  await consume(list.api.stream(request), (chunk) => {
    if (!open) watch.onOpen();
    open = true;
    lines.push(chunk);
  });
  lines.end();
}
