/** Shares equal values and repeated results. Each function here keeps only a small, fixed amount of memory. */

const MAX_REMEMBERED_VALUES = 512;
const MAX_KEY_LENGTH = 400;

/** One shared empty list saves an array for each field of each workload. */
export const NO_ITEMS: readonly never[] = Object.freeze([]);

export const sharedIfEmpty = <T>(items: readonly T[]): readonly T[] => items.length > 0 ? items : NO_ITEMS;

function remember<T>(values: Map<string, T>, key: string, value: T): T {
  if (values.size >= MAX_REMEMBERED_VALUES) values.clear();
  values.set(key, value);
  return value;
}

/**
 * Creates a function that returns one shared instance for equal values that it was given recently. This saves memory
 * for small immutable values that recur thousands of times, such as a reference to a shared Secret.
 */
export function interner<T>(): (value: T) => T {
  const instances = new Map<string, T>();
  return (value) => {
    const key = JSON.stringify(value);
    if (key.length > MAX_KEY_LENGTH) return value;
    return instances.get(key) ?? remember(instances, key, value);
  };
}

/** Copies a string that will be cached. In V8, a substring or a concatenation keeps the originals in memory. */
export function detach(text: string): string {
  return text.length < 2 ? text : [text.slice(0, 1), text.slice(1)].join("");
}

/** Wraps a pure function, so that it computes its result only once for a short text that it was given recently. */
export function rememberingRecent<Result>(compute: (text: string) => Result): (text: string) => Result {
  const results = new Map<string, Result>();
  return (text) => {
    if (text.length > MAX_KEY_LENGTH) return compute(text);
    return results.get(text) ?? remember(results, text, compute(text));
  };
}

/** Wraps a pure function, so that calls in a row with the same argument compute it once. It keeps only one result. */
export function rememberingLast<Argument, Result>(
  compute: (argument: Argument) => Result,
): (argument: Argument) => Result {
  let last: { readonly argument: Argument; readonly result: Result } | undefined;
  return (argument) => {
    if (!last || last.argument !== argument) last = { argument, result: compute(argument) };
    return last.result;
  };
}
