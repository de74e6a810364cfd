/** Reads from `managedFields` who wrote the keys of a ConfigMap or Secret, and when. */

import type { ObjectMeta } from "../api/types.ts";
import { objectAt } from "../base/json.ts";

/** Server-side apply records a Secret's `stringData` under that name, although the server stores it as `data`. */
const DATA_FIELDS = ["f:data", "f:binaryData", "f:stringData"];

export type ManagedFields = NonNullable<ObjectMeta["managedFields"]>;

/** Not `localeCompare`, which loads megabytes of collation data. Timestamps in UTC sort as plain text. */
const compareTimes = (a = "", b = ""): number => Number(a > b) - Number(a < b);

/** The entries that own one of these keys, or any key if `keys` is undefined. The latest write comes last. */
export function ownersOf(entries: ManagedFields = [], keys: readonly string[] | undefined): ManagedFields {
  const owns = (owned: object | undefined) =>
    owned !== undefined &&
    (keys?.some((key) => Object.hasOwn(owned, `f:${key}`)) ?? Object.keys(owned).some((field) => field !== "."));
  return entries.filter(({ fieldsV1 }) => DATA_FIELDS.some((field) => owns(objectAt(fieldsV1, field))))
    .sort((a, b) => compareTimes(a.time, b.time));
}
