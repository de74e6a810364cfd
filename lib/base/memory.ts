const MAX_KEPT = 512;
const MAX_KEY_LENGTH = 256;

/** Returns one instance for all equal values that it has seen lately. For small, immutable ones that recur by the thousand. */
export function interner<T>(): (value: T) => T {
  const kept = new Map<string, T>();
  return (value) => {
    const key = JSON.stringify(value);
    if (key.length > MAX_KEY_LENGTH) return value;
    if (kept.size >= MAX_KEPT) kept.clear();
    return kept.getOrInsert(key, value);
  };
}

/** A copy for keeping. A piece that is cut from a string would keep the whole of that string alive. */
export function detach(text: string): string {
  return JSON.parse(JSON.stringify(text));
}

const EMPTY: readonly never[] = Object.freeze([]);

/** For lists that are cached by the thousand: no spare capacity, and one array for all that are empty. */
export function compact<T>(items: readonly T[]): readonly T[] {
  return items.length === 0 ? EMPTY : items.slice();
}
