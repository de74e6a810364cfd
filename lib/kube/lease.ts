/**
 * Leader election on a Lease. It follows client-go's rules, so reroll and a Go controller can compete for one Lease.
 * There is no fencing: two replicas can briefly both act as leader, so every write of a leader must be safe then.
 */

import type { V1Lease, V1LeaseSpec } from "@kubernetes/client-node";
import { failedWith, ignoringFailures } from "../api/errors.ts";
import { LEASES } from "../api/resources.ts";
import type { Api, ApiRequest, AsJson } from "../api/types.ts";
import { type Cancel, type Clock, sleep } from "../base/clock.ts";

/** The API server may still apply a renewal that was aborted at shutdown. The first release then gets a conflict. */
const RELEASE_ATTEMPTS = 2;
/** Kept short so that it does not delay shutdown. A Lease that is not released expires by itself. */
const RELEASE_TIMEOUT_MS = 2_000;

/** The Lease to compete for, the timings (named as in client-go), and the callbacks for changes of leadership. */
export interface ElectionOptions {
  readonly api: Api;
  readonly clock: Clock;
  readonly namespace: string;
  readonly name: string;
  readonly identity: string;
  readonly leaseDurationMs: number;
  readonly renewDeadlineMs: number;
  readonly retryPeriodMs: number;
  readonly releaseOnCancel: boolean;
  onLeading(): void;
  /** Called once after each `onLeading`, when leadership ends, also at shutdown. It is not called at the start. */
  onStandby(): void;
  /** Called when another holder has written the Lease between two reads, which proves that it was alive then. */
  onOtherLeaderRenewed(): void;
  onError(error: unknown): void;
}

/** Tries to acquire or renew the Lease until the signal aborts. Then releases it, if `releaseOnCancel` is set. */
export function runElection(options: ElectionOptions, signal: AbortSignal): Promise<void> {
  return new LeaderElector(options).run(signal);
}

type Lease = AsJson<V1Lease>;
type LeaseSpec = AsJson<V1LeaseSpec>;
type Limits = Pick<ApiRequest, "signal" | "timeoutMs">;

/** This replica's part in the election. */
class LeaderElector {
  readonly #options: ElectionOptions;
  /**
   * The Lease as last read or written, and the local monotonic time at which its spec was seen to change. Expiry is
   * measured from that time. The times in the Lease are never used, since the holder's clock may differ.
   */
  #seen: { readonly lease: Lease; readonly changedAt: number } | undefined;
  /** Cancels the timer that ends leadership at the renew deadline. It is set exactly while this replica leads. */
  #cancelDeadline: Cancel | undefined;
  #mayHoldLease = false;

  constructor(options: ElectionOptions) {
    this.#options = options;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, renewDeadlineMs, retryPeriodMs, releaseOnCancel } = this.#options;
    // With half the deadline as its timeout, a request that hangs leaves time for a second one.
    const limits = { signal, timeoutMs: renewDeadlineMs / 2 };
    while (!signal.aborted) {
      const startedAt = clock.monotonic();
      try {
        await this.#tryAcquireOrRenew(limits);
      } catch (error) {
        if (!signal.aborted) this.#options.onError(error);
      }
      await sleep(clock, startedAt + retryPeriodMs - clock.monotonic(), signal);
    }
    this.#standBy();
    if (releaseOnCancel && this.#mayHoldLease) await this.#release().catch((error) => this.#options.onError(error));
  }

  async #tryAcquireOrRenew(limits: Limits): Promise<void> {
    // The leader has the Lease's resourceVersion from its last write, so it renews without reading first.
    if (this.#cancelDeadline && await this.#claim(this.#seen?.lease, limits)) return;

    const lease = await this.#read(limits);
    const changed = lease !== undefined && this.#observe(lease);
    if (this.#isHeldByOther()) {
      this.#standBy();
      if (changed) this.#options.onOtherLeaderRenewed();
      // Wait for expiry even if the Lease was deleted: its holder may not have noticed, and may still be leading.
      if (!this.#hasExpired()) return;
    }
    await this.#claim(lease, limits);
  }

  /** Remembers the Lease. Returns true if its spec differs from the last one seen, and false the first time. */
  #observe(lease: Lease): boolean {
    const before = this.#seen;
    const same = before !== undefined && JSON.stringify(before.lease.spec) === JSON.stringify(lease.spec);
    this.#seen = { lease, changedAt: same ? before.changedAt : this.#options.clock.monotonic() };
    return before !== undefined && !same;
  }

  #isHeldByOther(): boolean {
    const holder = this.#seen?.lease.spec?.holderIdentity;
    return Boolean(holder) && holder !== this.#options.identity;
  }

  #hasExpired(): boolean {
    if (!this.#seen) return true;
    const { clock, leaseDurationMs } = this.#options;
    const seconds = this.#seen.lease.spec?.leaseDurationSeconds;
    return clock.monotonic() - this.#seen.changedAt >= (seconds ? seconds * 1000 : leaseDurationMs);
  }

  /** Takes, renews or creates the Lease. Returns false if someone else wrote or deleted it first. */
  async #claim(lease: Lease | undefined, limits: Limits): Promise<boolean> {
    const { clock, identity, name, leaseDurationMs, renewDeadlineMs } = this.#options;
    const now = microTime(clock);
    const before = lease?.spec;
    const takeover: LeaseSpec = { acquireTime: now, leaseTransitions: lease ? (before?.leaseTransitions ?? 0) + 1 : 0 };
    const spec: LeaseSpec = {
      ...before,
      ...before?.holderIdentity === identity ? {} : takeover,
      holderIdentity: identity,
      leaseDurationSeconds: Math.ceil(leaseDurationMs / 1000),
      renewTime: now,
    };
    // The deadline counts from before the write. Other replicas count from when they see it, which is later.
    const leadUntil = clock.monotonic() + renewDeadlineMs;
    this.#mayHoldLease = true;
    try {
      this.#observe(await this.#write({ metadata: lease?.metadata ?? { name }, spec }, limits));
    } catch (error) {
      // A create fails as "not-found" only if the namespace is missing. That is thrown, so that it gets logged.
      if (failedWith(error, "conflict") || lease && failedWith(error, "not-found")) return false;
      throw error;
    }
    if (!limits.signal?.aborted) this.#lead(leadUntil - clock.monotonic());
    return true;
  }

  /** Leads for `forMs` from now. A separate timer ends the leadership, so it ends on time even if a request hangs. */
  #lead(forMs: number): void {
    if (forMs <= 0) return;
    const wasLeading = this.#cancelDeadline !== undefined;
    this.#cancelDeadline?.();
    this.#cancelDeadline = this.#options.clock.after(forMs, () => this.#standBy());
    if (!wasLeading) this.#options.onLeading();
  }

  #standBy(): void {
    if (!this.#cancelDeadline) return;
    this.#cancelDeadline();
    this.#cancelDeadline = undefined;
    this.#options.onStandby();
  }

  async #release(): Promise<void> {
    const { clock, identity } = this.#options;
    const limits = { timeoutMs: RELEASE_TIMEOUT_MS };
    for (let attempt = 1; attempt <= RELEASE_ATTEMPTS; attempt++) {
      const lease = await this.#read(limits);
      if (lease?.spec?.holderIdentity !== identity) return;
      const spec: LeaseSpec = {
        ...lease.spec,
        holderIdentity: "",
        leaseDurationSeconds: 1,
        renewTime: microTime(clock),
      };
      if (await ignoringFailures(this.#write({ metadata: lease.metadata, spec }, limits), "conflict")) return;
    }
  }

  #read(limits: Limits): Promise<Lease | undefined> {
    const { api, namespace, name } = this.#options;
    return ignoringFailures(
      api.request<Lease>({ method: "GET", resource: LEASES, namespace, name, ...limits }),
      "not-found",
    );
  }

  /** Creates or updates the Lease. An update carries the resourceVersion last seen, so only one candidate can win. */
  #write(lease: Lease, limits: Limits): Promise<Lease> {
    const { api, namespace, name } = this.#options;
    const body: Lease = { apiVersion: `${LEASES.group}/${LEASES.version}`, kind: "Lease", ...lease };
    const verb = lease.metadata?.resourceVersion ? { method: "PUT" as const, name } : { method: "POST" as const };
    return api.request<Lease>({ ...verb, resource: LEASES, namespace, body, ...limits });
  }
}

/** The current time as a MicroTime, for which the API server requires exactly six fractional digits. */
function microTime(clock: Clock): string {
  return new Date(clock.now()).toISOString().replace("Z", "000Z");
}
