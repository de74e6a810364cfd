/** Gathers the incidents that one change causes into one alert. */
import type { Cancel, Clock } from "../base/clock.ts";
import type { Occurrence } from "../occurrence.ts";

export type IncidentOccurrence = Extract<Occurrence, { type: "incident" }>;

/** An alert goes out once no further workload has joined it for this long, and at the latest after the second time. */
const QUIET_MS = 2000;
const LONGEST_MS = 15_000;

interface Group {
  readonly incidents: [IncidentOccurrence, ...IncidentOccurrence[]];
  readonly since: number;
  cancel?: Cancel;
}

export class IncidentGroups {
  readonly #clock: Clock;
  readonly #send: (incidents: Group["incidents"]) => void;
  readonly #groups = new Map<string, Group>();

  constructor(clock: Clock, send: (incidents: Group["incidents"]) => void) {
    this.#clock = clock;
    this.#send = send;
  }

  add(incident: IncidentOccurrence): void {
    // The key has the data and not the namespace, so that the copies of a replicated source count as one change.
    const key = [incident.what, incident.data, ...incident.causes.map(({ kind, name }) => `${kind}/${name}`)].join();
    const now = this.#clock.monotonic();
    this.#groups.get(key)?.incidents.push(incident);
    const group = this.#groups.getOrInsert(key, { incidents: [incident], since: now });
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
    this.#send(group.incidents);
  }
}
