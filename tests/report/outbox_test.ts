import assert from "node:assert/strict";
import { sleep } from "../../lib/base/clock.ts";
import { Outbox } from "../../lib/report/outbox.ts";
import { VirtualClock } from "../support/virtual_clock.ts";

/** Each item takes a second to send, but one called "hangs" takes a minute. */
function slowOutbox(capacity: number, concurrency: number, concurrentAfterMs?: number) {
  const clock = new VirtualClock();
  const started: string[] = [];
  const dropped: string[] = [];
  const outbox = new Outbox<string>({
    capacity,
    concurrency,
    concurrentAfterMs,
    clock,
    send(item, signal) {
      started.push(item);
      return sleep(clock, item === "hangs" ? 60_000 : 1000, signal);
    },
    onDrop: (item) => dropped.push(item),
  });
  const add = (...items: string[]) => items.forEach((item) => outbox.add(item[0]!, item));
  return { clock, outbox, add, started, dropped };
}

Deno.test("a noisy namespace loses only its own oldest, and the others keep their turn", async () => {
  const { clock, add, started, dropped } = slowOutbox(5, 1);
  add("a1", "a2", "a3", "a4", "a5", "b1", "c1", "a6");
  await clock.advance(10_000);
  assert.deepEqual(dropped, ["a1", "a2", "a3"]);
  assert.deepEqual(started, ["a4", "b1", "c1", "a5", "a6"]);
});

Deno.test("adding sends nothing on the caller's stack, and only a few are sent at once", async () => {
  const { clock, add, started } = slowOutbox(10, 2);
  add("a1", "a2", "a3");
  assert.equal(started.length, 0);
  await clock.advance(999);
  assert.deepEqual(started, ["a1", "a2"]);
  await clock.advance(1);
  assert.deepEqual(started, ["a1", "a2", "a3"]);
});

Deno.test("a flush sends what it can in its time, drops the rest and leaves no timer", async () => {
  const { clock, outbox, add, started, dropped } = slowOutbox(10, 1);
  add("a1", "a2", "a3");
  const flushed = outbox.flush(1500);
  await clock.advance(1500);
  await flushed;
  assert.deepEqual([started, dropped, clock.pending], [["a1", "a2"], ["a3"], 0]);
});

Deno.test("with concurrentAfterMs, items go one at a time until that has passed, and again after a pause", async () => {
  const { clock, add, started } = slowOutbox(10, 3, 1500);
  for (const round of [1, 2]) {
    started.length = 0;
    add("a1", "a2", "a3", "a4", "a5");
    await clock.advance(1499);
    assert.deepEqual(started, ["a1", "a2"], `round ${round}`);
    await clock.advance(1);
    assert.deepEqual(started, ["a1", "a2", "a3", "a4"], `round ${round}`);
    await clock.advance(1500);
    assert.deepEqual([started.length, clock.pending], [5, 0]);
  }
});

Deno.test("a flush does not wait for concurrentAfterMs", async () => {
  const { clock, outbox, add, started, dropped } = slowOutbox(10, 3, 1500);
  add("a1", "a2", "a3");
  const flushed = outbox.flush(1200);
  await clock.advance(1000);
  await flushed;
  assert.deepEqual([started.length, dropped, clock.pending], [3, [], 0]);
});

Deno.test("an item that hangs delays later ones by concurrentAfterMs, even after that has passed once", async () => {
  const { clock, add, started } = slowOutbox(10, 3, 1500);
  add("a1", "hangs");
  await clock.advance(5000);
  add("b1", "b2");
  await clock.advance(1500);
  assert.deepEqual(started, ["a1", "hangs", "b1", "b2"]);
});
