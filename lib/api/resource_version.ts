/**
 * Compares resourceVersions. They are decimal integers of up to 128 bits, too large for a JavaScript number, so they
 * are compared by length and then as text.
 */

/** A `resourceVersion`. */
export type Version = string;

/** Older than the resourceVersion of any object. */
export const BEFORE_ALL: Version = "0";

export function isNewer(a: Version, b: Version): boolean {
  return a.length === b.length ? a > b : a.length > b.length;
}

export function newest(a: Version, b: Version): Version {
  return isNewer(a, b) ? a : b;
}

export function oldest(a: Version, b: Version): Version {
  return isNewer(a, b) ? b : a;
}
