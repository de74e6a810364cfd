import type { Gauges } from "../occurrence.ts";
import type { Settings } from "../options/settings.ts";

/**
 * What the process does when a source changes: `Controller` rolls workloads, and webhook mode calls a URL instead. A
 * role starts as a standby, and writes nothing until `lead` is called.
 */
export interface Role {
  /** Runs the watches that fill the caches. Resolves once the signal that the role was created with has aborted. */
  run(): Promise<void>;
  /** This replica has become the leader, and may write. */
  lead(): void;
  /** This replica is no longer the leader. Stops writing at once, without waiting for requests in flight. */
  standBy(): void;
  /** Another replica has renewed the Lease, which shows that the leader is alive. */
  otherLeaderRenewed(): void;
  /** For shutdown: starts no new write, and resolves once the writes in flight have ended. */
  finishWrites(): Promise<void>;
  /** Applies settings that have changed while the process runs. */
  configure(settings: Settings): void;
  /** The reasons why the readiness probe should fail. Empty when the role is ready. */
  problems(): string[];
  /** The namespaces whose policy the role has never been allowed to read. "*" stands for all. */
  unreadNamespaces(): string[];
  gauges(): Gauges;
}
