/** The names and the label of the immutable copies that pinned pods read, and how a workload tells their data apart. */

import { digester, digestOf } from "../hash/digest.ts";
import type { PinRecord } from "../record/pins.ts";
import { type SourceId, sourceId } from "../source/id.ts";
import { parsePins } from "../workload/pins.ts";

/** The label of a copy. Its value is a digest of the ConfigMap's name, which may be too long for a label. */
export const COPY_LABEL = "reroll.dev/copy-for";

export const copyLabelOf = (source: string): string => digestOf(source);

const HASH_LENGTH = 20;
const HALF = HASH_LENGTH / 2;
const hashOf = digester(HASH_LENGTH);
const halfHashOf = digester(HALF);
const MAX_STEM_LENGTH = 253 - "-pin-".length - HASH_LENGTH;

/** Stands for the digest of a ConfigMap that does not exist. No such copy is created, so new pods do not find it either. */
export const ABSENT = "absent";

/** The workloads of a namespace share the copy of a ConfigMap's data. `digest` is that of all its data. */
export function copyName(source: string, digest: string): string {
  const stem = source.slice(0, MAX_STEM_LENGTH).replace(/[-.]+$/, "");
  return `${stem}-pin-${hashOf(source, digest)}`;
}

export const hashIn = (copy: string): string => copy.slice(-HASH_LENGTH);

/** Describes a ConfigMap's data for one workload: a hash of all its keys, and then one of the keys that count. */
export function describeData(workloadUid: string, source: string, whole: string, counted = whole): string {
  return [whole, counted].map((digest) => halfHashOf(workloadUid, source, digest)).join("");
}

/** `describeData` for a copy. A copy that the record does not describe is told apart by its name. */
export function dataOf(pins: PinRecord | undefined, copy: string): string {
  const prefix = `${hashIn(copy)}:`;
  return pins?.data?.find((item) => item.startsWith(prefix))?.slice(prefix.length) ?? hashIn(copy);
}

export const agreeOnAllKeys = (a: string, b: string): boolean => a.slice(0, HALF) === b.slice(0, HALF);

/** Whether two results of `describeData` agree on all keys, or on those that count. */
export function holdSameData(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && b !== undefined && (agreeOnAllKeys(a, b) || a.slice(HALF) === b.slice(HALF));
}

/** Whether `copy` is meant to hold exactly the data with this digest. */
export function isCopyOf(workloadUid: string, [source, copy]: readonly [string, string], digest: string): boolean {
  return copy === copyName(source, digest) || agreeOnAllKeys(hashIn(copy), describeData(workloadUid, source, digest));
}

/** The record with these copies described too, and without the copies that it no longer names. */
export function withData(pins: PinRecord, described: ReadonlyMap<string, string>): PinRecord {
  const named = [pins.current, pins.good?.pins, ...pins.rejected.map(({ pins }) => pins)]
    .flatMap((text) => [...parsePins(text).values()]);
  const data = [...new Set(named)].map((copy) => [hashIn(copy), described.get(copy) ?? dataOf(pins, copy)])
    .filter(([hash, data]) => hash !== data).map((pair) => pair.join(":"));
  return { ...pins, data: data.length > 0 ? data : undefined };
}

export const idOfConfigMap = (name: string): SourceId => sourceId({ kind: "ConfigMap", namespace: "", name }, "");
