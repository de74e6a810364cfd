/** What a delivery in place promises, beside what every delivery does. */
import { BAD, type Ref, SOURCES, WEB } from "../cluster/objects.ts";
import type { Setup } from "../history.ts";
import { altersRecord, type Journal } from "./journal.ts";

export const reloadsInPlace = ({ feature }: Setup, workload: Ref): boolean =>
  feature === "in-place" && workload === WEB;

export class Calls {
  readonly #counts = new Map<string, number>();
  /** The store's version when a pod last refused a change. */
  #refusedAt: number | undefined;
  /** Each fault can make reroll repeat a call, or begin a reload again. */
  faults = 0;

  constructor(readonly journal: Journal) {}

  /** Notes a call. Returns true if the pod has now had more than two for each change, apart from retries. */
  note(pod: string): boolean {
    const { journal } = this;
    const { store } = journal;
    const sources = SOURCES.filter(({ namespace }) => namespace === WEB.namespace);
    if (sources.some((source) => store.get(source)?.data.x === BAD)) this.#refusedAt = store.version;
    const count = (this.#counts.get(pod) ?? 0) + 1;
    this.#counts.set(pod, count);
    const undos = store.writesTo(WEB).filter(altersRecord).length;
    return count > 2 * (sources.flatMap((source) => journal.changesOf(source)).length + this.faults + undos);
  }

  /** Whether the app refused the bad value, and no change has called for another reload since. */
  get isRefused(): boolean {
    const refusedAt = this.#refusedAt ?? -1;
    const { journal } = this;
    return refusedAt >= 0 &&
      journal.sourcesOf(WEB).every((source) => journal.editsOf(source).every(({ version }) => version <= refusedAt));
  }
}
