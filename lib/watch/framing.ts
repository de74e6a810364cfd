/**
 * Splits the reply to a list or a watch into objects as its bytes arrive, so that only one object is in memory at a
 * time. The work is linear in the size of the reply, wherever the chunks end. No error quotes the reply, which could
 * hold a Secret.
 */

import { ApiError } from "../api/errors.ts";
import { objectsToPairs } from "./pairs.ts";

/** The API server accepts objects of up to 3 MiB. As JSON, one can be six times that if every byte is escaped. */
export const LARGEST_OBJECT_BYTES = 32 * 1024 * 1024;

const NEWLINE = 0x0a;
const SPACE = 0x20;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;

const decoder = new TextDecoder();

export function malformed(problem: string): ApiError {
  return new ApiError("server", `The API server's reply ${problem}`);
}

function parse(json: Uint8Array): unknown {
  try {
    return JSON.parse(decoder.decode(json));
  } catch {
    throw malformed("is not complete, valid JSON");
  }
}

/** Collects the bytes of a JSON value that spans several chunks. It reuses its buffer, to create little garbage. */
class PartialValue {
  #buffer = new Uint8Array();
  #length = 0;

  get isEmpty(): boolean {
    return this.#length === 0;
  }

  add(bytes: Uint8Array): void {
    const length = this.#length + bytes.length;
    if (length > LARGEST_OBJECT_BYTES) throw malformed(`has an object of over ${LARGEST_OBJECT_BYTES >> 20} MiB`);
    if (length > this.#buffer.length) {
      const larger = new Uint8Array(Math.max(length, 2 * this.#buffer.length));
      larger.set(this.#buffer.subarray(0, this.#length));
      this.#buffer = larger;
    }
    this.#buffer.set(bytes, this.#length);
    this.#length = length;
  }

  /** The whole value. It is valid only until the next call of `add`. */
  finish(last: Uint8Array = new Uint8Array()): Uint8Array {
    if (this.isEmpty) return last;
    this.add(last);
    const whole = this.#buffer.subarray(0, this.#length);
    this.#length = 0;
    return whole;
  }
}

/** Splits the reply to a watch, which has one JSON value on each line. */
export class LineSplitter {
  readonly #line = new PartialValue();
  readonly #onValue: (value: unknown) => void;

  constructor(onValue: (value: unknown) => void) {
    this.#onValue = onValue;
  }

  push(chunk: Uint8Array): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const line = this.#line.finish(chunk.subarray(start, end));
      if (line.some((byte) => byte > SPACE)) this.#onValue(parse(line));
      start = end + 1;
    }
    this.#line.add(chunk.subarray(start));
  }

  end(): void {
    if (!this.#line.isEmpty) throw new ApiError("network", "The watch ended in the middle of an event");
  }
}

/** The nesting depth at which a list's items begin: inside the list object, and inside its `items` array. */
const ITEM_DEPTH = 2;
const PLACEHOLDER = new TextEncoder().encode("0");

/**
 * Splits one page of a list into its items. The scan only finds where each item begins and ends; `JSON.parse` does all
 * validation. It parses each item as soon as that is complete, and at the end the envelope: the rest of the page, with
 * a 0 in place of every item.
 */
export class ListSplitter {
  readonly #envelope = new PartialValue();
  readonly #item = new PartialValue();
  readonly #onItem: (item: unknown) => void;
  readonly #asPairs: readonly string[] | undefined;
  #count = 0;
  #depth = 0;
  #inArray = false;
  #inItem = false;
  #inString = false;
  /** The last chunk ended between a backslash and what it escapes. */
  #escaping = false;

  /** `asPairs` is as in `Target`. */
  constructor(onItem: (item: unknown) => void, asPairs?: readonly string[]) {
    this.#onItem = onItem;
    this.#asPairs = asPairs;
  }

  push(chunk: Uint8Array): void {
    let start = 0;
    let at = this.#inString ? this.#skipString(chunk, 0) : 0;
    while (at < chunk.length) {
      const byte = chunk[at++];
      if (byte === QUOTE) {
        at = this.#skipString(chunk, at);
      } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
        if (this.#depth === ITEM_DEPTH - 1) this.#inArray = byte === OPEN_BRACKET;
        if (this.#depth++ === ITEM_DEPTH && this.#inArray) {
          this.#envelope.add(chunk.subarray(start, at - 1));
          this.#envelope.add(PLACEHOLDER);
          this.#inItem = true;
          start = at - 1;
        }
      } else if ((byte === CLOSE_BRACE || byte === CLOSE_BRACKET) && --this.#depth === ITEM_DEPTH && this.#inItem) {
        this.#inItem = false;
        this.#count++;
        const item = this.#item.finish(chunk.subarray(start, at));
        if (this.#asPairs) objectsToPairs(item, this.#asPairs);
        this.#onItem(parse(item));
        start = at;
      }
    }
    (this.#inItem ? this.#item : this.#envelope).add(chunk.subarray(start));
  }

  /**
   * Returns the list's `metadata`. Throws if the page was incomplete, or if the values that were passed to `onItem`
   * were not exactly its `items`.
   */
  end(): unknown {
    const list = parse(this.#envelope.finish()) as { items?: unknown; metadata?: unknown } | null;
    const items = list?.items === null ? [] : list?.items;
    if (!Array.isArray(items) || items.length !== this.#count) throw malformed("is not a list of objects");
    return list?.metadata;
  }

  /**
   * Returns the position after the string's closing quote, or the chunk's end if the string goes on. Most bytes of a
   * list are inside strings, so this jumps from quote to quote with `indexOf`.
   */
  #skipString(chunk: Uint8Array, from: number): number {
    this.#inString = true;
    if (from === chunk.length) return from;
    if (this.#escaping) from++;
    for (;;) {
      const quote = chunk.indexOf(QUOTE, from);
      const end = quote < 0 ? chunk.length : quote;
      let backslashes = 0;
      while (end - backslashes > from && chunk[end - backslashes - 1] === BACKSLASH) backslashes++;
      const escaped = backslashes % 2 === 1;
      this.#escaping = escaped && quote < 0;
      if (quote < 0) return end;
      if (!escaped) {
        this.#inString = false;
        return quote + 1;
      }
      from = quote + 1;
    }
  }
}
