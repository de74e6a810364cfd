/**
 * The API server keeps only about 75 s of a busy resource's changes. A list that takes longer, as under a low CPU limit,
 * would end at a version from which no watch can start, and so would every list after it. An early watch collects the
 * changes while such a list is still being read.
 */

import type { Version } from "../api/resource_version.ts";
import type { Emit, WatchEvent } from "./events.ts";
import { type ListRequest, watchOnce } from "./requests.ts";

const MAX_CHARACTERS = 16_000_000;
const WATCH_SECONDS = 3600;

export class EarlyWatch {
  /** Each is kept as JSON, which takes a third of the memory of the parsed object. */
  readonly #events: string[] = [];
  readonly #stop = new AbortController();
  #characters = 0;
  #version: Version;

  /** `from` is the version of the list. */
  constructor(list: ListRequest, from: Version) {
    this.#version = from;
    const request = { from, seconds: WATCH_SECONDS, stallMs: WATCH_SECONDS * 1000, onOpen() {}, onProgress() {} };
    // If this watch fails, the next one starts from the last event that it got, and reports any failure that lasts.
    watchOnce({ ...list, signal: this.#stop.signal }, request, (event) => this.#keep(event)).catch(() => {});
  }

  #keep(event: WatchEvent): void {
    if (this.#stop.signal.aborted) return;
    const text = JSON.stringify(event);
    this.#events.push(text);
    if ("object" in event) this.#version = event.object.metadata.resourceVersion;
    if ("version" in event) this.#version = event.version;
    this.#characters += text.length;
    if (this.#characters > MAX_CHARACTERS) this.stop();
  }

  stop(): void {
    this.#stop.abort();
  }

  /** Ends the watch and emits what it has collected. Returns the version from which to go on watching. */
  replay(emit: Emit): Version {
    this.stop();
    for (const text of this.#events.splice(0)) emit(JSON.parse(text));
    return this.#version;
  }
}
