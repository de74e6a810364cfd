/** What stages promise. */
import { API, DB, type Ref, same, WEB } from "../cluster/objects.ts";
import type { Journal, Roll } from "./journal.ts";
import { findLimit, OLD_POD_LIMITS } from "./limits.ts";

/** The workloads that exist, are of an earlier stage, and follow a source of the name of one of this workload's. */
export function earlierThan(journal: Journal, workload: Ref): Ref[] {
  const earlier = workload === WEB ? [DB] : workload.namespace === "two" ? [WEB, API, DB] : [];
  const names = journal.sourcesOf(workload).map(({ name }) => name);
  return journal.setup.feature === "stages"
    ? earlier.filter((other) => journal.sourcesOf(other).some(({ name }) => names.includes(name)))
    : [];
}

/** Whether an earlier stage had a pod without the very data that this roll delivers, and the sender had to know. */
export function overtakesEarlierStage(journal: Journal, roll: Roll): boolean {
  const { store } = journal;
  const isKnown = (source: Ref) => store.writesTo(source).at(-1)!.version <= roll.knew[source.plural]!;
  const restedAt = journal.restBefore(store.version);
  const isUntouched = (other: Ref) =>
    store.writesTo(other).every(({ writer, version }) => writer !== "user" || version <= restedAt);
  // Another namespace does not wait for a workload that its own annotations delay, or that waits for such a one.
  const hasOwnDelay = (other: Ref) =>
    /hold|mode|window|debounce/.test(Object.keys(store.get(other)?.metadata.annotations ?? {}).join());
  // docs/safe-delivery.md states the limit: a kind that reroll has never been allowed to list is not waited for.
  const counts = (other: Ref) =>
    roll.sender.position(other.plural, other.namespace) > 0 &&
    roll.sender.position("namespaces", other.namespace) > 0 &&
    isUntouched(other) &&
    (other.namespace === roll.workload.namespace || (isUntouched(DB) && ![other, DB].some(hasOwnDelay)));
  return journal.waitingEdits(roll).some(({ ref: own }) =>
    isKnown(own) &&
    earlierThan(journal, roll.workload).filter(counts).some((other) =>
      journal.oldPods(other).some((old) =>
        old.source.name === own.name && isKnown(old.source) && same(store.get(old.source).data, store.get(own)?.data) &&
        !findLimit(OLD_POD_LIMITS, journal, other, old)
      )
    )
  );
}
