/**
 * The annotation `reroll.dev/pins` of a pod template, such as `settings=settings-pin-0a1b…`. For each pair, an admission
 * policy points a new pod's references to the ConfigMap at its immutable copy.
 */
import { isDnsSubdomain } from "../api/names.ts";
import { textAt } from "../base/json.ts";
import { digestOf, longDigestOf } from "../hash/digest.ts";

export const PINS_ANNOTATION = "reroll.dev/pins";

/** The label of a copy. Its value is `ownerTag`. */
export const COPY_LABEL = "reroll.dev/copy-for";

/** By the name of a ConfigMap, the name of its copy. */
export type Pins = ReadonlyMap<string, string>;

const TAG_LENGTH = 10;
/** The policies in manifests/chart/pin have the same pattern. */
const COPY_SUFFIX = /-pin-([0-9a-f]{10})([0-9a-f]{10})$/;
const MAX_STEM_LENGTH = 253 - "-pin-".length - 2 * TAG_LENGTH;

const NO_PINS: Pins = new Map();

export const isCopyName = (name: string): boolean => COPY_SUFFIX.test(name);

export function pinsIn(templateOrPod: unknown): string | undefined {
  return textAt(templateOrPod, "metadata", "annotations", PINS_ANNOTATION);
}

/** Leaves out a malformed pair, as the admission policy does. */
export function parsePins(text: string | undefined): Pins {
  if (text === undefined) return NO_PINS;
  const pairs = text.split(",").map((pair) => pair.split("="));
  return new Map(
    pairs.filter((pair): pair is [string, string] =>
      pair.length === 2 && pair.every(isDnsSubdomain) && isCopyName(pair[1]!)
    ),
  );
}

/** The same pins always give the same text, so a pod template that goes back to them is its earlier revision again. */
export function formatPins(pins: Iterable<readonly [string, string]>): string | undefined {
  return Array.from(pins, (pair) => pair.join("=")).sort().join() || undefined;
}

/** The annotation changes the pod template by itself, so it also serves as the marker of a roll. */
export const pinsMarker = (text: string): string => digestOf(text);

/**
 * The name of a workload's copy of a ConfigMap. `whole` is the digest of all the data, and `counted` that of the keys
 * that count. With both in the name, the name alone shows whether a copy is still good enough.
 */
export function copyName(workloadUid: string, source: string, whole: string, counted: string): string {
  const tags = [whole, counted].map((digest) => longDigestOf(TAG_LENGTH, workloadUid, source, digest));
  return `${source.slice(0, MAX_STEM_LENGTH).replace(/[-.]+$/, "")}-pin-${tags.join("")}`;
}

/** The pin of an optional ConfigMap that does not exist. No such copy is created, so new pods do not find it either. */
export const absentCopyName = (workloadUid: string, source: string): string =>
  copyName(workloadUid, source, "absent", "absent");

/** Whether two copies agree on all their data, or on the keys that count. */
export function holdSameData(a: string | undefined, b: string | undefined): boolean {
  const [first, second] = [COPY_SUFFIX.exec(a ?? ""), COPY_SUFFIX.exec(b ?? "")];
  return first !== null && second !== null && (first[1] === second[1] || first[2] === second[2]);
}

/** It has no uid, so a workload that was deleted with `--cascade=orphan` and created again finds its old copies. */
export const ownerTag = (kindName: string, name: string): string => digestOf(kindName, name);
