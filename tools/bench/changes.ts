import { setTimeout as sleep } from "node:timers/promises";
import type { Cluster } from "./cluster.ts";
import { concurrently } from "./concurrently.ts";
import { Ledger } from "./ledger.ts";
import { followersOf, freshData, type Source, sourcePath } from "./objects.ts";

/** How long no awaited roll may arrive before the rest count as missed. */
const PATIENCE_MS = 60_000;
const PAUSE_MS = 20;

/** Changes sources, times the rolls that follow, and keeps count of them. */
export class Changes implements Disposable {
  readonly ledger = new Ledger();
  readonly #cluster: Cluster;
  readonly #subscription: Disposable;
  readonly #bareWidth?: number;
  readonly #sendsAllWrites?: boolean;

  /** With `bareWidth` it writes the workloads too, that many at a time: the floor that no controller can beat. */
  constructor(cluster: Cluster, { bareWidth, sendsAllWrites }: { bareWidth?: number; sendsAllWrites?: boolean } = {}) {
    this.#cluster = cluster;
    this.#bareWidth = bareWidth;
    this.#sendsAllWrites = sendsAllWrites;
    this.#subscription = cluster.watch.onRoll((workload) => this.ledger.saw(workload));
  }

  /** Gives a source new data, and waits for no roll. */
  rewrite(source: Source): Promise<void> {
    return this.#cluster.client.write("PATCH", sourcePath(source), { data: freshData(source) });
  }

  /** The milliseconds from sending a change until the watch shows its last roll, or until patience runs out. */
  async time(source: Source): Promise<number> {
    const followers = followersOf(source);
    if (followers.length === 0) throw new Error(`Nothing follows ${sourcePath(source)}`);
    for (const workload of followers) this.ledger.expect(workload);

    const awaited = new Set(followers);
    const end = Promise.withResolvers<number>();
    const finish = () => end.resolve(performance.now());
    let timer = setTimeout(finish, PATIENCE_MS);
    using _ = this.#cluster.watch.onRoll((workload) => {
      if (!awaited.delete(workload)) return;
      if (awaited.size === 0) return finish();
      clearTimeout(timer);
      timer = setTimeout(finish, PATIENCE_MS);
    });
    try {
      const start = performance.now();
      await this.rewrite(source);
      if (this.#bareWidth) await concurrently(followers, this.#bareWidth, (workload) => this.#roll(workload));
      return await end.promise - start;
    } finally {
      clearTimeout(timer);
    }
  }

  /** Times one change after another, up to the first that is missed. */
  async timeEach(sources: Iterable<Source>): Promise<number[]> {
    const times = [];
    for (const source of sources) {
      const ms = await this.time(source);
      times.push(ms);
      if (ms >= PATIENCE_MS) break;
      // What a subject does after its write must not delay the next sample, and a slower one has more of it.
      await sleep(Math.min(Math.max(PAUSE_MS, ms), 1000));
    }
    return times;
  }

  /** Sends what reroll sends for a roll: one patch with guards, a record and a variable, and then an Event. */
  async #rollAsReroll(workload: string): Promise<void> {
    const [, namespace = "", name = ""] = /namespaces\/([^/]+)\/deployments\/(.+)/.exec(workload) ?? [];
    const { bareClient } = this.#cluster;
    const value = [{ name: "BARE_CLIENT", value: crypto.randomUUID() }];
    await bareClient.write("PATCH", workload, [
      ...["name", "name", "namespace"].map((field) => ({
        op: "test",
        path: `/metadata/${field}`,
        value: field === "name" ? name : namespace,
      })),
      { op: "add", path: "/metadata/annotations/bench~1record", value: crypto.randomUUID().repeat(11) },
      { op: "add", path: "/spec/template/spec/containers/0/env", value },
    ]);
    await bareClient.write("POST", `/api/v1/namespaces/${namespace}/events`, {
      metadata: { name: `${name}.${crypto.randomUUID()}` },
      involvedObject: { apiVersion: "apps/v1", kind: "Deployment", namespace, name },
      type: "Normal",
      reason: "Reloaded",
      message: `Rolled Deployment ${namespace}/${name}: Secret ${namespace}/secret-0000 changed (a, b, c, d)`,
    });
  }

  #roll(workload: string): Promise<void> {
    if (this.#sendsAllWrites) return this.#rollAsReroll(workload);
    const value = [{ name: "BARE_CLIENT", value: crypto.randomUUID() }];
    return this.#cluster.bareClient.write("PATCH", workload, [{
      op: "add",
      path: "/spec/template/spec/containers/0/env",
      value,
    }]);
  }

  [Symbol.dispose](): void {
    this.#subscription[Symbol.dispose]();
  }
}
