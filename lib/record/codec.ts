/** Reads and writes the values in a record. A tenant can write any record, so each value is checked as it is read. */

import { isObject, listAt } from "../base/json.ts";

/** A value does not have the form that reroll writes. */
export class Unreadable extends Error {}

export interface Codec<T> {
  /** Throws `Unreadable`. */
  read(json: unknown): T;
  write(value: T): unknown;
}

export function required<T>(value: T | undefined): T {
  if (value === undefined) throw new Unreadable();
  return value;
}

/** A value that is written as it is. `accept` returns undefined to refuse one. */
function plain<T>(accept: (json: unknown) => T | undefined): Codec<T> {
  return { read: (json) => required(accept(json)), write: (value) => value };
}

export const matching = (form: RegExp): Codec<string> =>
  plain((json) => typeof json === "string" && form.test(json) ? json : undefined);

export const oneOf = <T extends string>(values: readonly T[]): Codec<T> =>
  plain((json) => values.find((value) => value === json));

export const TOKEN = matching(/^[\w:.+-]{1,64}$/);
export const SOURCE_ID = matching(/^[a-z]{1,16}(\/[-a-z0-9.]{1,253}){1,2}$/);
export const TEXT = plain((json) => typeof json === "string" ? json : undefined);

export const shortSentence = (text: string): string => text.slice(0, 500).toWellFormed();
export const SENTENCE: Codec<string> = { read: (json) => shortSentence(TEXT.read(json)), write: shortSentence };

/** A whole number from 0 to the last millisecond that a `Date` can hold, so that it is also safe as a time. */
export const COUNT = plain((json) =>
  typeof json === "number" && Number.isInteger(json) && json >= 0 && json <= 8.64e15 ? json : undefined
);

export function optional<T>(codec: Codec<T>): Codec<T | undefined> {
  return {
    read: (json) => json === undefined ? undefined : codec.read(json),
    write: (value) => value === undefined ? undefined : codec.write(value),
  };
}

/** It is written only if it is true. */
export const FLAG: Codec<boolean | undefined> = {
  read: (json) => json === undefined ? undefined : required(typeof json === "boolean" ? json : undefined),
  write: (value) => value || undefined,
};

/** For a field that is kept only in memory. */
export const NOT_STORED: Codec<never> = { read: () => undefined as never, write: () => undefined };

export function listOf<T>(item: Codec<T>, maxLength: number): Codec<readonly T[]> {
  return {
    read: (json) => required(Array.isArray(json) && json.length <= maxLength ? listAt(json) : undefined).map(item.read),
    write: (values) => values.slice(0, maxLength).map(item.write),
  };
}

/** An object whose fields are stored under their own names, in this order. Unknown fields are passed over. */
export function fields<T>(codecs: { readonly [Key in keyof Required<T>]: Codec<T[Key]> }): Codec<T> {
  const members = (Object.keys(codecs) as (keyof T & string)[]).map((key) => ({ key, codec: codecs[key] }));
  return {
    read(json) {
      if (!isObject(json)) throw new Unreadable();
      const value: Partial<T> = {};
      for (const { key, codec } of members) {
        const member = codec.read(json[key]);
        if (member !== undefined) value[key] = member;
      }
      return value as T;
    },
    write(value) {
      const json: Record<string, unknown> = {};
      for (const { key, codec } of members) {
        const member = value[key];
        if (member !== undefined) json[key] = codec.write(member);
      }
      return json;
    },
  };
}
