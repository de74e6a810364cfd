import assert from "node:assert/strict";
import { Queue } from "../../lib/controller/queue.ts";
import { Backlog } from "../../lib/tracker/backlog.ts";
import { VirtualClock } from "../support/virtual_clock.ts";

const [BAD, GOOD] = [{ name: "bad" }, { name: "good" }];

function setUp() {
  const seen: string[] = [];
  const handle = (item: typeof BAD) => {
    if (item === BAD) throw new Error("broken");
    seen.push(item.name);
  };
  const onError = ({ name }: typeof BAD, error: unknown) => void seen.push(`${name}: ${error}`);
  return { clock: new VirtualClock(), seen, handle, onError };
}

Deno.test("a backlog goes on past an item that throws, and reports it once", async () => {
  const { clock, seen, handle, onError } = setUp();
  const backlog = new Backlog(clock, handle, () => seen.push("drained"), onError);
  for (let round = 0; round < 2; round++) {
    for (const item of [BAD, GOOD]) backlog.add(item);
    await clock.advance(0);
  }
  assert.deepEqual(seen, ["bad: Error: broken", "good", "drained", "good", "drained"]);
});

Deno.test("a backlog of slow items lets other work in after each", async () => {
  const { clock, seen, handle } = setUp();
  const slow = { now: () => 0, monotonic: () => seen.length * 1000, after: clock.after.bind(clock) };
  const backlog = new Backlog(slow, handle);
  for (const name of ["first", "second"]) backlog.add({ name });
  await Promise.resolve();
  assert.deepEqual(seen, ["first"]);
  await clock.advance(0);
  assert.deepEqual(seen, ["first", "second"]);
});

Deno.test("work that throws frees its place, is reported once, and is tried again only after a delay", async () => {
  const { clock, seen, handle, onError } = setUp();
  let turns = 0;
  const queue: Queue<typeof BAD> = new Queue(
    clock,
    (item) => {
      if (item === BAD) turns++;
      return Promise.resolve(handle(item));
    },
    (item) => item === BAD && queue.place(BAD, "a", "saves"),
    onError,
  );
  for (const item of [BAD, GOOD]) queue.place(item, "a", "saves");
  await clock.advance(1000);
  assert.equal(turns, 1);
  await clock.advance(30_000);
  assert.deepEqual([turns, seen.sort()], [2, ["bad: Error: broken", "good"]]);
  await queue.clear();
  assert.equal(clock.pending, 0);
});

Deno.test("the queue goes on when the callback for a finished item throws", async () => {
  const { clock, seen, handle, onError } = setUp();
  const queue = new Queue(clock, () => Promise.resolve(), handle, onError);
  for (const item of [BAD, GOOD]) queue.place(item, "a", "saves");
  await clock.advance(0);
  assert.deepEqual(seen, ["bad: Error: broken", "good"]);
});
