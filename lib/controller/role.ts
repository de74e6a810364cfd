import type { Gauges } from "../occurrence.ts";
import type { Settings } from "../options/settings.ts";

/** What the process does with changes: roll workloads, or call a webhook. It starts as a standby. */
export interface Role {
  /** Keeps the caches current. Resolves once their signal has aborted. */
  run(): Promise<void>;
  lead(): void;
  /** Stops writing at once. */
  standBy(): void;
  otherLeaderRenewed(): void;
  /** Starts nothing more, and resolves once the writes in flight have ended. */
  finishWrites(): Promise<void>;
  configure(settings: Settings): void;
  /** What stands against readiness. */
  problems(): string[];
  gauges(): Gauges;
}
