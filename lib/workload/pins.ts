/**
 * The annotation `reroll.dev/pins` of a pod template, such as `settings=settings-pin-0a1b…`. For each pair, an admission
 * policy points a new pod's references to the ConfigMap at its immutable copy.
 */
import { isDnsSubdomain } from "../api/names.ts";
import { textAt } from "../base/json.ts";
import { rememberingRecent } from "../base/memory.ts";
import { digestOf } from "../hash/digest.ts";

export const PINS_ANNOTATION = "reroll.dev/pins";

/** By the name of a ConfigMap, the name of its copy. */
export type Pins = ReadonlyMap<string, string>;

/** The policies in manifests/chart/pin have the same pattern. */
const COPY_SUFFIX = /-pin-[0-9a-f]{20}$/;

const NO_PINS: Pins = new Map();

export const isCopyName = (name: string): boolean => COPY_SUFFIX.test(name);

/**
 * Returns `settings` for the copy `settings-pin-HASH`, and undefined for any other kind of name. The result names the
 * original ConfigMap, unless reroll had to shorten that name to make room for the suffix.
 */
export const stemOfCopy = (name: string): string | undefined =>
  isCopyName(name) ? name.replace(COPY_SUFFIX, "") : undefined;

export function pinsIn(templateOrPod: unknown): string | undefined {
  return textAt(templateOrPod, "metadata", "annotations", PINS_ANNOTATION);
}

/** Leaves out a malformed pair, as the admission policy does. */
export const parsePins = (text: string | undefined): Pins => text === undefined ? NO_PINS : parsePairs(text);

const parsePairs = rememberingRecent((text): Pins => {
  const pairs = text.split(",").map((pair) => pair.split("="));
  return new Map(
    pairs.filter((pair): pair is [string, string] =>
      pair.length === 2 && pair.every(isDnsSubdomain) && isCopyName(pair[1]!)
    ),
  );
});

/** The same pins always give the same text, so a pod template that goes back to them is its earlier revision again. */
export function formatPins(pins: Iterable<readonly [string, string]>): string | undefined {
  return Array.from(pins, (pair) => pair.join("=")).sort().join() || undefined;
}

/** The annotation changes the pod template by itself, so it also serves as the marker of a roll. */
export const pinsMarker = (text: string): string => digestOf(text);
