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
