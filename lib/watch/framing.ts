/**
 * Cuts replies into objects as their bytes arrive, so that only one object is in memory at a time.
 * Each byte is looked at a fixed number of times, wherever the chunks end. No error quotes the bytes.
 */

import { ApiError } from "../api/errors.ts";

/** An object of 3 MiB, the most that the server accepts, is six times that if every byte needs an escape. */
export const LARGEST_OBJECT_BYTES = 32 * 1024 * 1024;

const NEWLINE = 0x0a;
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

function parse(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw malformed("is not complete, valid JSON");
  }
}

/** The start of a value whose end is in a later chunk. Its buffer is reused, to leave little garbage. */
class Unfinished {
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

  finish(last: Uint8Array = new Uint8Array()): string {
    if (this.isEmpty) return decoder.decode(last);
    this.add(last);
    const whole = this.#buffer.subarray(0, this.#length);
    this.#length = 0;
    return decoder.decode(whole);
  }
}

/** A watch: one JSON value on each line. */
export class LineSplitter {
  readonly #line = new Unfinished();
  readonly #onValue: (value: unknown) => void;

  constructor(onValue: (value: unknown) => void) {
    this.#onValue = onValue;
  }

  push(chunk: Uint8Array): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const line = this.#line.finish(chunk.subarray(start, end));
      if (line.trim() !== "") this.#onValue(parse(line));
      start = end + 1;
    }
    this.#line.add(chunk.subarray(start));
  }

  end(): void {
    if (!this.#line.isEmpty) throw new ApiError("network", "The watch ended in the middle of an event");
  }
}

/** An item is an object within an array within the list. */
const ITEM_DEPTH = 2;
const PLACEHOLDER = new TextEncoder().encode("0");

/**
 * A page of a list. The scan only finds where items begin and end, and leaves all judgement to `JSON.parse`:
 * of each item, and at the end of the envelope, which is the page with a 0 in place of every item.
 */
export class ListSplitter {
  readonly #envelope = new Unfinished();
  readonly #item = new Unfinished();
  readonly #onItem: (item: unknown) => void;
  #count = 0;
  #depth = 0;
  #inArray = false;
  #inItem = false;
  #inString = false;
  /** The last chunk ended between a backslash and what it escapes. */
  #escaping = false;

  constructor(onItem: (item: unknown) => void) {
    this.#onItem = onItem;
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
        this.#onItem(parse(this.#item.finish(chunk.subarray(start, at))));
        start = at;
      }
    }
    (this.#inItem ? this.#item : this.#envelope).add(chunk.subarray(start));
  }

  /** The list's `metadata`. Throws unless the page was whole, and all that was passed on was its `items`. */
  end(): unknown {
    const list = parse(this.#envelope.finish()) as { items?: unknown; metadata?: unknown } | null;
    const items = list?.items === null ? [] : list?.items;
    if (!Array.isArray(items) || items.length !== this.#count) throw malformed("is not a list of objects");
    return list?.metadata;
  }

  /** The position after the closing quote, or the chunk's end. Most bytes are in strings, so it leaps between quotes. */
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
