import assert from "node:assert/strict";
import { type CacheContext, Feed } from "../../lib/cache/feed.ts";
import type { Emit } from "../../lib/watch/events.ts";
import { VirtualClock } from "../support/virtual_clock.ts";

Deno.test("a feed that lists again and again without a lasting watch is not ready", async () => {
  const clock = new VirtualClock();
  let emit!: Emit;
  const watcher = { watch: (_: unknown, given: Emit) => void (emit = given) };
  const context = { clock, watcher, sequence: () => 0, report() {}, feedChanged() {} } as unknown as CacheContext;
  const feed = new Feed({ resource: { group: "", version: "v1", plural: "secrets" } }, "", context);
  void feed.run(() => {});
  async function list(listMs: number, watchMs: number) {
    emit({ type: "listStarted" });
    await clock.advance(listMs);
    const problem = feed.problem();
    emit({ type: "listEnded", version: "1" });
    emit({ type: "health", health: "watching" });
    await clock.advance(watchMs);
    return problem;
  }
  await list(40_000, 10);
  assert.match((await list(40_000, 60_000))!, /without reaching a watch/);
  assert.equal(await list(40_000, 10), undefined);
});
