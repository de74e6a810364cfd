/**
 * Splits the reply to a list or a watch into objects as its bytes arrive, so that only one object is in memory at a
 * time. The work is linear in the size of the reply, wherever the chunks end. No error quotes the reply, which could
 * hold a Secret.
 */

import { ApiError } from "../api/errors.ts";
import type { KubeObject } from "../api/types.ts";
import type { ListedForm } from "./events.ts";

/** The API server accepts objects of up to 3 MiB. As JSON, one can be six times that if every byte is escaped. */
export const LARGEST_OBJECT_BYTES = 32 * 1024 * 1024;

const NEWLINE = 0x0a;
const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const BACKSLASH = 0x5c;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;

const decoder = new TextDecoder();

export function malformed(problem: string): ApiError {
  return new ApiError("server", `The API server's reply ${problem}`);
}

function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    throw malformed("is not complete, valid JSON");
  }
}

/** The bytes that have arrived and are not parsed yet. It reuses its buffer, to create little garbage. */
class Unparsed {
  #buffer = new Uint8Array();
  #length = 0;

  /** A view of the shared buffer. `add` and `drop` overwrite that buffer, so the caller must not keep the view. */
  get bytes(): Uint8Array {
    return this.#buffer.subarray(0, this.#length);
  }

  add(bytes: Uint8Array): void {
    const length = this.#length + bytes.length;
    if (length > LARGEST_OBJECT_BYTES) throw malformed(`has an object of over ${LARGEST_OBJECT_BYTES >> 20} MiB`);
    if (length > this.#buffer.length) {
      const larger = new Uint8Array(Math.max(length, 2 * this.#buffer.length));
      larger.set(this.bytes);
      this.#buffer = larger;
    }
    this.#buffer.set(bytes, this.#length);
    this.#length = length;
  }

  /** Removes the first `count` bytes. */
  drop(count: number): void {
    if (count > 0) this.#buffer.copyWithin(0, count, this.#length);
    this.#length -= count;
  }
}

/** Splits the reply to a watch, which has one JSON value on each line. */
export class LineSplitter {
  readonly #unparsed = new Unparsed();
  readonly #onValue: (value: unknown) => void;

  constructor(onValue: (value: unknown) => void) {
    this.#onValue = onValue;
  }

  push(chunk: Uint8Array): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      this.#unparsed.add(chunk.subarray(start, end));
      const line = this.#unparsed.bytes;
      if (line.some((byte) => byte > SPACE)) this.#onValue(parse(decoder.decode(line)));
      this.#unparsed.drop(line.length);
      start = end + 1;
    }
    this.#unparsed.add(chunk.subarray(start));
  }

  end(): void {
    if (this.#unparsed.bytes.length > 0) throw new ApiError("network", "The watch ended in the middle of an event");
  }
}

/** The depth of a JSON value is the number of objects and arrays around it. In `{"items":[ITEM]}`, ITEM has depth 2. */
const ITEM_DEPTH = 2;
/** How many objects and arrays enclose a top-level field of a listed object, such as `data` or `metadata`. */
const FIELD_DEPTH = 3;
/** How many objects and arrays enclose a field of a listed object's `metadata`, such as `managedFields`. */
const METADATA_FIELD_DEPTH = 4;
/** `indexOf` searches faster than a loop does, but costs as much to call as a loop over this many bytes. */
const SHORT_STRING_BYTES = 48;

/**
 * Returns the position of the quote that closes a JSON string, given the position `from` inside that string. Returns
 * `json.length` if reroll has not received that quote yet.
 */
function endOfString(json: Uint8Array, from: number): number {
  for (let at = from;; at++) {
    const loopEnd = Math.min(at + SHORT_STRING_BYTES, json.length);
    while (at < loopEnd && json[at] !== QUOTE) at++;
    if (at === loopEnd) at = json.indexOf(QUOTE, at);
    if (at < 0) return json.length;
    let backslashes = 0;
    while (json[at - backslashes - 1] === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
}

/** Whether `"FIELD":` comes directly before position `at`. The API server puts no spaces into its JSON. */
function isValueOf(field: string, json: Uint8Array, at: number): boolean {
  const start = at - `${field}":`.length;
  for (let index = 0; index < field.length; index++) if (json[start + index] !== field.charCodeAt(index)) return false;
  return json[start - 1] === QUOTE && json[start - 2] !== BACKSLASH;
}

/**
 * Splits one page of a list into its items. The scan finds where each item begins and ends, and applies the
 * `ListedForm`. It validates nothing: `JSON.parse` validates what the scan passes on. It parses each item as soon as
 * that is complete, and at the end the envelope: the rest of the page, with a 0 in place of every item.
 */
export class ListSplitter {
  readonly #unparsed = new Unparsed();
  readonly #onItem: (item: unknown) => void;
  readonly #form: ListedForm;
  #envelope = "";
  #count = 0;
  /** How many of the unparsed bytes have been scanned. The fields below describe that position. */
  #scanned = 0;
  #depth = 0;
  #inArray = false;
  #inString = false;
  #inPairs = false;
  #inMetadata = false;
  /** The byte offsets of `managedFields` in the item being scanned. Each is 0 until the scan has reached it. */
  #managedStart = 0;
  #managedEnd = 0;

  constructor(onItem: (item: unknown) => void, form: ListedForm = {}) {
    this.#onItem = onItem;
    this.#form = form;
  }

  push(chunk: Uint8Array): void {
    this.#unparsed.add(chunk);
    const json = this.#unparsed.bytes;
    // The first byte that is neither parsed nor in the envelope. Within an item, that is the item's first byte.
    let start = 0;
    for (let at = this.#toBracket(json, this.#scanned); at < json.length; at = this.#toBracket(json, at + 1)) {
      const opens = json[at] === OPEN_BRACE || json[at] === OPEN_BRACKET;
      const depth = opens ? this.#depth++ : --this.#depth;
      if (depth < ITEM_DEPTH) this.#inArray = json[at] === OPEN_BRACKET;
      else if (!this.#inArray) continue;
      else if (depth > ITEM_DEPTH) this.#noteField(json, at, depth, opens, start);
      else if (opens) {
        this.#envelope += `${decoder.decode(json.subarray(start, at))}0`;
        start = at;
      } else {
        this.#emit(json.subarray(start, at + 1));
        start = at + 1;
      }
    }
    this.#unparsed.drop(start);
    this.#scanned = json.length - start;
  }

  /**
   * Returns the list's `metadata`. Throws if the page was incomplete, or if the values that were passed to `onItem`
   * were not exactly its `items`.
   */
  end(): unknown {
    const envelope = this.#envelope + decoder.decode(this.#unparsed.bytes);
    const list = parse(envelope) as { items?: unknown; metadata?: unknown } | null;
    const items = list?.items === null ? [] : list?.items;
    if (!Array.isArray(items) || items.length !== this.#count) throw malformed("is not a list of objects");
    return list?.metadata;
  }

  /**
   * Returns the position of the next brace or bracket that `push` must handle, or at least `json.length` if there is
   * none. `push` needs none that lies deeper than the fields of an item's `metadata`, so for those this method only
   * updates `#depth`. Within a field of `asPairs`, it stops at every one, and replaces each colon with a comma.
   */
  #toBracket(json: Uint8Array, from: number): number {
    const inPairs = this.#inPairs;
    let depth = this.#depth;
    let at = this.#inString ? endOfString(json, from) + 1 : from;
    for (; at < json.length; at++) {
      const byte = json[at];
      if (byte === QUOTE) at = endOfString(json, at + 1);
      else if (byte === COLON) {
        if (inPairs) json[at] = COMMA;
      } else if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
        if (inPairs || depth <= METADATA_FIELD_DEPTH) break;
        depth++;
      } else if (byte === CLOSE_BRACE || byte === CLOSE_BRACKET) {
        if (inPairs || depth - 1 <= METADATA_FIELD_DEPTH) break;
        depth--;
      }
    }
    this.#depth = depth;
    // If the received bytes end inside a string, `endOfString` has returned `json.length`, and `at` is one past that.
    // The scan of the next chunk must then begin by looking for that string's closing quote.
    this.#inString = at > json.length;
    return at;
  }

  /** Applies the `ListedForm` to a brace or bracket within the item that begins at `itemStart`. */
  #noteField(json: Uint8Array, at: number, depth: number, opens: boolean, itemStart: number): void {
    if (depth === FIELD_DEPTH && opens) this.#enterField(json, at);
    if (this.#inPairs) {
      json[at] = opens ? OPEN_BRACKET : CLOSE_BRACKET;
      this.#inPairs = opens || depth > FIELD_DEPTH;
    } else if (this.#inMetadata && depth === METADATA_FIELD_DEPTH && this.#managedEnd === 0) {
      if (opens && isValueOf("managedFields", json, at)) this.#managedStart = at - itemStart;
      if (!opens && this.#managedStart > 0) this.#managedEnd = at + 1 - itemStart;
    }
  }

  /** Notes which field of the item opens at `at`. In `#noteField`, V8 would allocate for this closure on every call. */
  #enterField(json: Uint8Array, at: number): void {
    const isObjectOf = (field: string) => json[at] === OPEN_BRACE && isValueOf(field, json, at);
    this.#inPairs = this.#form.asPairs?.some(isObjectOf) ?? false;
    this.#inMetadata = isObjectOf("metadata");
  }

  #emit(item: Uint8Array): void {
    const { needsManagedFields } = this.#form;
    const [before, after] = [item.subarray(0, this.#managedStart), item.subarray(this.#managedEnd)];
    const trimmed = needsManagedFields && this.#managedEnd > 0
      ? parse(`${decoder.decode(before)}[]${decoder.decode(after)}`) as KubeObject
      : undefined;
    this.#managedStart = this.#managedEnd = 0;
    this.#count++;
    this.#onItem(trimmed && !needsManagedFields?.(trimmed) ? trimmed : parse(decoder.decode(item)));
  }
}
