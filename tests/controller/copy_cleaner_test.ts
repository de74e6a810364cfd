/** When the passes run. tests/node/pins/clean_up.ts shows what they delete. */
import assert from "node:assert/strict";
import { CopyCleaner } from "../../lib/controller/copy_cleaner.ts";
import { VirtualClock } from "../support/virtual_clock.ts";

const LIST_MS = 100;

/** One pinned workload in each namespace. `lists` has the namespace and the time of each pass. */
function setUp(namespaces: number) {
  const clock = new VirtualClock();
  const states = Array.from({ length: namespaces }, (_, index) => ({
    workload: { namespace: `team-${index}`, template: { pins: "" } },
    sources: new Map(),
    pins: { rejected: [] },
  }));
  const tracker = {
    settings: { enablePins: true },
    isCaughtUp: true,
    attempts: new Map(),
    cluster: { namespaces: { includes: () => true }, workloadsSynced: () => true },
    statesIn: (name: string) => states.filter(({ workload }) => workload.namespace === name),
  };
  const lists: { namespace: string; at: number }[] = [];
  const request = ({ namespace }) => {
    lists.push({ namespace, at: clock.monotonic() });
    return new Promise((resolve) => clock.after(LIST_MS, () => resolve({ metadata: {}, items: [] })));
  };
  const replica = { isLeading: true };
  const api = () => replica.isLeading ? { request } : undefined;
  const cleaner = new CopyCleaner({ tracker, clock, api, report: assert.fail });
  const lead = (isLeading: boolean) => {
    replica.isLeading = isLeading;
    if (isLeading) states.forEach((state) => cleaner.note(state));
    else cleaner.stop();
  };
  lead(true);
  return { clock, lists, lead };
}

Deno.test("after a start, every namespace gets a pass, four at a time", async () => {
  const { clock, lists } = setUp(20);
  await clock.advance(3000);
  assert.equal(new Set(lists.map(({ namespace }) => namespace)).size, 20);
  assert.deepEqual([...Map.groupBy(lists, ({ at }) => at).values().map(({ length }) => length)], [4, 4, 4, 4, 4]);
});

Deno.test("the passes after a change become rare, and go on every ten minutes", async () => {
  const { clock, lists } = setUp(1);
  await clock.advance(30 * 60_000);
  assert.deepEqual(lists.map(({ at }) => Math.round(at / 1000)), [2, 4, 9, 17, 35, 70, 141, 281, 563, 1126, 1726]);
});

Deno.test("a pass that waits for its turn sends nothing once the replica stands by, and runs in its next term", async () => {
  const { clock, lists, lead } = setUp(6);
  await clock.advance(2000);
  lead(false);
  await clock.advance(60_000);
  assert.equal(lists.length, 4);
  lead(true);
  await clock.advance(3000);
  assert.equal(new Set(lists.slice(4).map(({ namespace }) => namespace)).size, 6);
});
