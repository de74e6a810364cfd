/** Which keys of a source count for a workload, under `compare: consumed` and `ignore-keys`. */

import { rememberingRecent } from "../base/memory.ts";
import { digestOf } from "../hash/digest.ts";

/** A choice of keys. Only a change to a key that `counts` makes the workload stale. */
export interface Selection {
  /** Identifies the choice. The record stores it, to show whether a stored digest covers the same keys. */
  readonly tag: string;
  readonly counts: (key: string) => boolean;
}

/** A parsed `ignore-keys` list. An item is `KEY` for every source, or `SOURCE/KEY` for one. */
interface IgnoredKeys {
  readonly list: readonly string[];
  readonly everywhere: ReadonlySet<string>;
  readonly bySource: ReadonlyMap<string, ReadonlySet<string>>;
  /** The selection for any source that the list does not name. */
  readonly defaultSelection: Selection | undefined;
}

const tagOf = (how: string, keys: Iterable<string>): string => digestOf(how, [...keys].sort().join("/")).slice(0, 8);

/**
 * Workloads from one chart choose the same keys, and each choice is made again whenever its workload is evaluated. The
 * argument is the keys as JSON.
 */
const selectionOf = rememberingRecent((json): Selection => {
  const keys = new Set<string>(JSON.parse(json));
  return { tag: tagOf("only", keys), counts: (key) => keys.has(key) };
});

const only = (keys: readonly string[]): Selection => selectionOf(JSON.stringify(keys));

function except(keys: ReadonlySet<string>): Selection | undefined {
  return keys.size === 0 ? undefined : { tag: tagOf("except", keys), counts: (key) => !keys.has(key) };
}

function parseIgnoredKeys(list: readonly string[]): IgnoredKeys {
  const everywhere = new Set<string>();
  const bySource = new Map<string, Set<string>>();
  for (const item of list) {
    const slash = item.indexOf("/");
    if (slash < 0) everywhere.add(item);
    else bySource.getOrInsertComputed(item.slice(0, slash), () => new Set()).add(item.slice(slash + 1));
  }
  return { list, everywhere, bySource, defaultSelection: except(everywhere) };
}

/** The last list that was parsed. A workload's sources are matched one after another, all with the same list. */
let lastParsed = parseIgnoredKeys([]);

/** The `consumed` keys, or all keys if that is undefined, less those in `ignoreKeys`. Undefined if every key counts. */
export function selectKeys(
  source: string,
  consumed: readonly string[] | undefined,
  ignoreKeys: readonly string[],
): Selection | undefined {
  if (lastParsed.list !== ignoreKeys) lastParsed = parseIgnoredKeys(ignoreKeys);
  const { everywhere, bySource, defaultSelection } = lastParsed;
  const ignoredHere = bySource.get(source);
  if (consumed) return only(consumed.filter((key) => !everywhere.has(key) && !ignoredHere?.has(key)));
  return ignoredHere ? except(everywhere.union(ignoredHere)) : defaultSelection;
}
