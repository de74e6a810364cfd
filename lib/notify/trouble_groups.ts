/** Gathers the troubles that one change causes into one alert. */
import type { Cancel, Clock } from "../base/clock.ts";
import type { Occurrence } from "../occurrence.ts";

export type Trouble = Extract<Occurrence, { type: "trouble" }>;

/** An alert goes out once no further workload has joined it for this long, and at the latest after the second time. */
const QUIET_MS = 2000;
const LONGEST_MS = 15_000;

interface Group {
  readonly troubles: [Trouble, ...Trouble[]];
  readonly since: number;
  cancel?: Cancel;
}

export class TroubleGroups {
  readonly #clock: Clock;
  readonly #send: (troubles: Group["troubles"]) => void;
  readonly #groups = new Map<string, Group>();

  constructor(clock: Clock, send: (troubles: Group["troubles"]) => void) {
    this.#clock = clock;
    this.#send = send;
  }

  add(trouble: Trouble): void {
    // The key has the data and not the namespace, so that the copies of a replicated source count as one change.
    const key = [trouble.what, trouble.data, ...trouble.causes.map(({ kind, name }) => `${kind}/${name}`)].join();
    const now = this.#clock.monotonic();
    this.#groups.get(key)?.troubles.push(trouble);
    const group = this.#groups.getOrInsert(key, { troubles: [trouble], since: now });
    group.cancel?.();
    group.cancel = this.#clock.after(Math.min(QUIET_MS, group.since + LONGEST_MS - now), () => this.#close(key));
  }

  flush(): void {
    for (const key of this.#groups.keys()) this.#close(key);
  }

  #close(key: string): void {
    const group = this.#groups.get(key);
    if (!group) return;
    group.cancel?.();
    this.#groups.delete(key);
    this.#send(group.troubles);
  }
}
