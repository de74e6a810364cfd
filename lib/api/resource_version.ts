/** Resource versions are decimal integers of up to 128 bits: ordered by length, then as text, never as numbers. */

export type Version = string;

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
