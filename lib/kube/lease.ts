/**
 * Leader election on a Lease, by the same rules as client-go, so that the two can share one.
 * There is no fencing: two leaders can overlap briefly, and whatever a leader writes has to allow for that.
 */

import { failedWith, tolerating } from "../api/errors.ts";
import { LEASES } from "../api/resources.ts";
import type { Api, ApiRequest, ObjectMeta } from "../api/types.ts";
import { type Cancel, type Clock, sleep } from "../base/clock.ts";

/** A renewal that was aborted on its way may still land, and make the first try at releasing conflict. */
const RELEASE_ATTEMPTS = 2;
/** Shutting down must not wait long for a courtesy: an unreleased Lease expires by itself. */
const RELEASE_TIMEOUT_MS = 2_000;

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
  /** Ends each `onLeading`, at shutdown too. A candidate starts as a standby without being told. */
  onStandby(): void;
  /** Another holder has written the Lease since it was last read, so it was alive in between. */
  onOtherLeaderRenewed(): void;
  onError(error: unknown): void;
}

interface LeaseSpec {
  readonly holderIdentity?: string;
  readonly leaseDurationSeconds?: number;
  readonly acquireTime?: string;
  readonly renewTime?: string;
  readonly leaseTransitions?: number;
}

interface Lease {
  readonly metadata: Partial<ObjectMeta>;
  readonly spec?: LeaseSpec;
}

/** Campaigns, leads and campaigns again until the signal aborts; then releases the Lease, if asked to. */
export function runElection(options: ElectionOptions, signal: AbortSignal): Promise<void> {
  return new Candidate(options).run(signal);
}

type Limits = Pick<ApiRequest, "signal" | "timeoutMs">;

class Candidate {
  readonly #options: ElectionOptions;
  /** The Lease as last seen, and when its spec last changed by our own clock. The times within it are never trusted. */
  #seen: { readonly lease: Lease; readonly changedAt: number } | undefined;
  /** Set while leading. */
  #cancelDeadline: Cancel | undefined;
  #hasClaimed = false;

  constructor(options: ElectionOptions) {
    this.#options = options;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock, renewDeadlineMs, retryPeriodMs, releaseOnCancel } = this.#options;
    // A request that hangs leaves time for another before the deadline.
    const limits = { signal, timeoutMs: renewDeadlineMs / 2 };
    while (!signal.aborted) {
      const startedAt = clock.monotonic();
      try {
        await this.#campaign(limits);
      } catch (error) {
        if (!signal.aborted) this.#options.onError(error);
      }
      await sleep(clock, startedAt + retryPeriodMs - clock.monotonic(), signal);
    }
    this.#standBy();
    if (releaseOnCancel && this.#hasClaimed) await this.#release().catch((error) => this.#options.onError(error));
  }

  async #campaign(limits: Limits): Promise<void> {
    // A leader knows the Lease's version, and needs no read.
    if (this.#cancelDeadline && await this.#claim(this.#seen?.lease, limits)) return;

    const lease = await this.#read(limits);
    const changed = lease !== undefined && this.#observe(lease);
    if (this.#isHeldByOther()) {
      this.#standBy();
      if (changed) this.#options.onOtherLeaderRenewed();
      // A Lease that was deleted is waited out too, since its holder may not have noticed yet.
      if (!this.#hasExpired()) return;
    }
    await this.#claim(lease, limits);
  }

  /** Returns whether the spec differs from one seen before. */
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
    const takeover = { acquireTime: now, leaseTransitions: lease ? (before?.leaseTransitions ?? 0) + 1 : 0 };
    const spec = {
      ...before,
      ...before?.holderIdentity === identity ? {} : takeover,
      holderIdentity: identity,
      leaseDurationSeconds: Math.ceil(leaseDurationMs / 1000),
      renewTime: now,
    };
    // Others start counting when they see the write, which is no sooner than now.
    const leadUntil = clock.monotonic() + renewDeadlineMs;
    this.#hasClaimed = true;
    try {
      this.#observe(await this.#write({ metadata: lease?.metadata ?? { name }, spec }, limits));
    } catch (error) {
      // Creating fails as "not-found" when the namespace is missing, which the operator must hear of.
      if (failedWith(error, "conflict") || lease && failedWith(error, "not-found")) return false;
      throw error;
    }
    if (!limits.signal?.aborted) this.#lead(leadUntil - clock.monotonic());
    return true;
  }

  /** The deadline is a timer of its own, so that it keeps time while a request hangs. */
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
      const spec = { ...lease.spec, holderIdentity: "", leaseDurationSeconds: 1, renewTime: microTime(clock) };
      if (await tolerating(this.#write({ metadata: lease.metadata, spec }, limits), "conflict")) return;
    }
  }

  #read(limits: Limits): Promise<Lease | undefined> {
    const { api, namespace, name } = this.#options;
    return tolerating(api.request<Lease>({ method: "GET", resource: LEASES, namespace, name, ...limits }), "not-found");
  }

  /** An update carries the version that was read, so of two candidates only one succeeds. */
  #write(lease: Lease, limits: Limits): Promise<Lease> {
    const { api, namespace, name } = this.#options;
    const body = { apiVersion: `${LEASES.group}/${LEASES.version}`, kind: "Lease", ...lease };
    const verb = lease.metadata.resourceVersion ? { method: "PUT" as const, name } : { method: "POST" as const };
    return api.request<Lease>({ ...verb, resource: LEASES, namespace, body, ...limits });
  }
}

/** The server insists on six fractional digits. */
function microTime(clock: Clock): string {
  return new Date(clock.now()).toISOString().replace("Z", "000Z");
}
