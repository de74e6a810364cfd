import assert from "node:assert/strict";
import { Backoff } from "../../lib/controller/work_state.ts";

const HOUR_MS = 3_600_000;

/** How long `action` is deferred after each of `times` calls, each made as soon as the last delay is over. */
function delays(backoff: Backoff, action: "roll" | "save", times: number, happen: (now: number) => void): number[] {
  let now = 0;
  return Array.from({ length: times }, () => {
    happen(now);
    const delayMs = Math.max(0, (backoff.deferred[action]?.until ?? 0) - now);
    now += delayMs;
    return delayMs;
  });
}

Deno.test("a failed roll is retried without limit, at most 30 s apart, and a success starts afresh", () => {
  const backoff = new Backoff();
  const fail = (now: number) => backoff.failed("roll", now, "refused");
  const waits = delays(backoff, "roll", 2000, fail);
  assert.deepEqual([...waits.slice(0, 3), waits.at(-1)], [250, 500, 1000, 30_000]);
  backoff.succeeded("roll", 0);
  assert.deepEqual(delays(backoff, "roll", 1, fail), [250]);
});

Deno.test("an altered record is saved after a delay that doubles from a second to an hour, and delays no roll", () => {
  const backoff = new Backoff();
  const counts: number[] = [];
  const waits = delays(backoff, "save", 20, (now) => counts.push(backoff.recordAltered(now)));
  assert.deepEqual([...waits.slice(0, 3), waits.at(-1)], [1000, 2000, 4000, HOUR_MS]);
  assert.equal(counts.at(-1), 20);
  assert.equal(backoff.deferred.roll, undefined);
  assert.equal(backoff.recordAltered(100 * HOUR_MS), 1);
});

Deno.test("routine saves go at once three times, then down to once a minute, and delay no other save", () => {
  const backoff = new Backoff();
  let now = 0;
  const waits = Array.from({ length: 20 }, () => {
    backoff.succeeded("save", now);
    const delayMs = Math.max(0, backoff.routineSaveAt - now);
    now += delayMs;
    return delayMs;
  });
  assert.deepEqual([...waits.slice(0, 5), waits.at(-1)], [0, 0, 0, 1000, 2000, 60_000]);
  assert.equal(backoff.deferred.save, undefined);
});

Deno.test("a refused save is tried less and less often, and clearing one delay keeps the others", () => {
  const backoff = new Backoff();
  const waits = delays(backoff, "save", 20, (now) => backoff.failed("save", now, "forbidden", true));
  assert.deepEqual([waits[0], waits.at(-1)], [5000, 600_000]);
  backoff.defer("roll", 1);
  backoff.clear("save");
  assert.deepEqual([backoff.deferred.save, backoff.deferred.roll?.until], [undefined, 1]);
});
