/** The real controller, behind a network that lags, loses replies and cuts its watches. */

import { ApiError } from "../../../lib/api/errors.ts";
import type { Api, ApiRequest } from "../../../lib/api/types.ts";
import { sleep } from "../../../lib/base/clock.ts";
import { Controller } from "../../../lib/controller/controller.ts";
import type { Settings } from "../../../lib/options/settings.ts";
import type { Emit, Target, Watcher } from "../../../lib/watch/events.ts";
import type { Json } from "../cluster/objects.ts";
import { isCall, replyWith } from "../cluster/app_answers.ts";
import { answer } from "../cluster/server.ts";
import { Feed } from "./feed.ts";
import { LATENCY_MS, type Network, type Receiver, SLOW_REPLY_MS } from "./network.ts";

/** Everything up to `version` of one resource reached the replica at the time `at`. */
interface Arrival {
  readonly namespace: string | undefined;
  readonly version: number;
  readonly at: number;
}

export class Replica implements Api, Watcher, Receiver {
  readonly controller: Controller;
  readonly feeds: Feed[] = [];
  leading = false;
  #requests = 0;
  readonly #arrivals = new Map<string, Arrival[]>();
  readonly #life = new AbortController();

  /** `startMs` are the times that its feeds take for their first lists. */
  constructor(
    readonly network: Network,
    settings: Settings,
    readonly startMs: readonly number[],
    readonly usualLagMs: (plural: string) => number,
    trace: (line: string) => void,
  ) {
    const { signal } = this.#life;
    const report = ({ type, object, reason, error }: Json) => {
      if (type === "rolled" && !signal.aborted) network.observer.reportedRoll(this, object.name);
      if (reason === "RecordAltered") network.observer.reportedAlteredRecord();
      if (object && !signal.aborted) trace(`${type} ${object.name} ${reason ?? error ?? ""}`);
    };
    const { clock, prometheus } = network.cluster;
    const readAlerts = () => sleep(clock, LATENCY_MS).then(() => prometheus.read());
    this.controller = new Controller({ api: this, watcher: this, clock, report, settings, signal, readAlerts });
    void this.controller.run();
  }

  /** True if the replica has received every event and has no request in flight. */
  get caughtUp(): boolean {
    return this.#requests === 0 && this.feeds.every((feed) => feed.pending === 0);
  }

  get isAwaitingReply(): boolean {
    return this.#requests > 0;
  }

  feedsOf(plural: string): Feed[] {
    return this.feeds.filter(({ target }) => target.resource.plural === plural);
  }

  position(plural: string, namespace: string, agoMs = 0): number {
    const latest = this.network.cluster.clock.monotonic() - agoMs;
    return this.#arrivals.get(plural)
      ?.findLast((arrival) => arrival.at <= latest && (arrival.namespace ?? namespace) === namespace)?.version ?? 0;
  }

  #arrived(plural: string, namespace: string | undefined, version: number): void {
    this.#arrivals.getOrInsert(plural, []).push({ namespace, version, at: this.network.cluster.clock.monotonic() });
  }

  setLeading(leading: boolean): void {
    if (leading === this.leading) return;
    this.leading = leading;
    if (leading) this.controller.lead();
    else this.controller.standBy();
  }

  crash(): void {
    this.setLeading(false);
    this.#life.abort("crashed");
  }

  /** The end of the server's present second, which is as much as a `Date` header tells. */
  serverTime(): number {
    return Math.floor(this.network.cluster.store.now() / 1000) * 1000 + 1000;
  }

  watch(target: Target, emit: Emit, signal: AbortSignal): Promise<void> {
    const { resource: { plural }, namespace } = target;
    const feed = new Feed(target, this.network, {
      emit,
      listing: () => this.network.observer.listing(this, plural, namespace),
      reached: (version) => this.#arrived(plural, namespace, version),
    });
    feed.lagMs = this.usualLagMs(plural);
    feed.relist(this.startMs[this.feeds.length % this.startMs.length]!);
    this.feeds.push(feed);
    return new Promise((resolve) => signal.addEventListener("abort", () => resolve(feed.stop())));
  }

  /** The items are read shortly after the request, and reach the controller only after the feed's lag. */
  async list({ resource: { plural }, namespace }: Target, emit: Emit): Promise<void> {
    const { clock, store } = this.network.cluster;
    this.#requests++;
    emit({ type: "listStarted" });
    await sleep(clock, LATENCY_MS);
    const [objects, version] = [store.list(plural, namespace), store.version];
    const isAllowed = this.network.allows("GET", plural);
    await sleep(clock, this.feedsOf(plural)[0]!.lagMs);
    this.#requests--;
    if (this.#life.signal.aborted) throw new ApiError("aborted", "crashed");
    if (!isAllowed) throw new ApiError("forbidden", `cannot list ${plural}`);
    this.#arrived(plural, namespace, version);
    for (const object of objects) emit({ type: "listed", object });
    emit({ type: "listEnded", version: `${version}` });
  }

  /** A request that was sent cannot be cancelled: the server applies it even if the replica has crashed by then. */
  async request<Reply>(request: ApiRequest): Promise<Reply> {
    const { network } = this;
    const { clock, store } = network.cluster;
    const { method, resource: { plural }, signal } = request;
    if (signal?.aborted) throw new ApiError("aborted", "not leading");
    const isWrite = method !== "GET" && !request.query?.dryRun;
    const fault = isWrite ? network.faults.shift() : undefined;
    const applied = isWrite ? network.observer.sending(this, request, fault) : undefined;
    let version = 0;
    this.#requests += 2;
    const landing = sleep(clock, fault === "lands-late" ? 3000 : LATENCY_MS).then(() => {
      this.#requests--;
      if (fault === "refused") return new ApiError("server", "injected");
      const isAllowed = network.allows(method, plural) &&
        (request.subresource !== "status" || network.allows(method, "status"));
      if (!isAllowed) return new ApiError("forbidden", `cannot ${method} ${plural}`);
      try {
        version = store.version;
        const reply = isCall(request)
          ? replyWith(network.cluster.callPod(request.name!.split(":")[0]!), request)
          : request.subresource === "eviction"
          ? network.cluster.evict(request.name!) ?? {}
          : answer(store, request);
        applied?.();
        return reply;
      } catch (error) {
        if (error instanceof ApiError) return error;
        throw error;
      }
    });
    try {
      const reply = fault === "lands-late" ? new ApiError("network", "timed out") : await landing;
      await sleep(clock, fault === "slow-reply" ? SLOW_REPLY_MS : LATENCY_MS, signal);
      if (signal?.aborted) throw new ApiError("aborted", "not leading");
      if (fault === "reply-lost") throw new ApiError("network", "reset");
      if (reply instanceof Error) throw reply;
      if (plural === "namespaces") this.#arrived(plural, request.name, version);
      return reply;
    } catch (error) {
      if (plural === "pods" && request.name) network.observer.missedPod(request.name.split(":")[0]!);
      throw error;
    } finally {
      this.#requests--;
    }
  }
}
