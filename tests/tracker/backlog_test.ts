import assert from "node:assert/strict";
import { Backlog } from "../../lib/tracker/backlog.ts";
import { VirtualClock } from "../support/virtual_clock.ts";

function setUp(items: number) {
  const clock = new VirtualClock();
  const seen: (number | "drained")[] = [];
  const backlog = new Backlog<number>(clock, (item) => seen.push(item), () => seen.push("drained"));
  for (let item = 0; item < items; item++) backlog.add(item);
  return { clock, seen, backlog };
}

Deno.test("what is added together is handled once, afterwards, without a timer", async () => {
  const { seen, backlog } = setUp(2);
  backlog.add(0);
  assert.deepEqual(seen, []);
  await Promise.resolve();
  backlog.add(0);
  await Promise.resolve();
  assert.deepEqual(seen, [0, 1, "drained", 0, "drained"]);
});

Deno.test("a long backlog lets other work in, and is drained only at its end", async () => {
  const { clock, seen, backlog } = setUp(1000);
  await Promise.resolve();
  assert.ok(seen.length > 0 && backlog.size > 0);
  await clock.advance(0);
  assert.deepEqual(seen, [...Array(1000).keys(), "drained"]);
});

Deno.test("a prioritized item goes first, once, and only if it was waiting", async () => {
  const { seen, backlog } = setUp(3);
  backlog.prioritize(2);
  backlog.prioritize(7);
  await Promise.resolve();
  assert.deepEqual(seen, [2, 0, 1, "drained"]);
});

Deno.test("a stopped backlog handles nothing more, and leaves no timer", async () => {
  const { clock, seen, backlog } = setUp(1000);
  await Promise.resolve();
  const handled = seen.length;
  backlog.stop();
  backlog.add(0);
  assert.equal(clock.pending, 0);
  await clock.advance(0);
  assert.equal(seen.length, handled);
});
