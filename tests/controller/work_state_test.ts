import assert from "node:assert/strict";
import { Pacing } from "../../lib/controller/work_state.ts";

const HOUR_MS = 3_600_000;

/** How long `action` is deferred after each of `times` calls, each made as soon as the last delay is over. */
function delays(pacing: Pacing, action: "roll" | "save", times: number, happen: (now: number) => void): number[] {
  let now = 0;
  return Array.from({ length: times }, () => {
    happen(now);
    const delayMs = Math.max(0, (pacing.deferred[action]?.until ?? 0) - now);
    now += delayMs;
    return delayMs;
  });
}

Deno.test("a failed roll is retried without limit, at most 30 s apart, and a success starts afresh", () => {
  const pacing = new Pacing();
  const fail = (now: number) => pacing.failed("roll", now, "refused");
  const waits = delays(pacing, "roll", 2000, fail);
  assert.deepEqual([...waits.slice(0, 3), waits.at(-1)], [250, 500, 1000, 30_000]);
  pacing.succeeded("roll", 0);
  assert.deepEqual(delays(pacing, "roll", 1, fail), [250]);
});

Deno.test("an altered record is saved after a delay that doubles from a second to an hour, and delays no roll", () => {
  const pacing = new Pacing();
  const counts: number[] = [];
  const waits = delays(pacing, "save", 20, (now) => counts.push(pacing.recordAltered(now)));
  assert.deepEqual([...waits.slice(0, 3), waits.at(-1)], [1000, 2000, 4000, HOUR_MS]);
  assert.equal(counts.at(-1), 20);
  assert.equal(pacing.deferred.roll, undefined);
  assert.equal(pacing.recordAltered(100 * HOUR_MS), 1);
});

Deno.test("a record that keeps moving is saved at once three times, and then down to once a minute", () => {
  const pacing = new Pacing();
  const waits = delays(pacing, "save", 20, (now) => pacing.succeeded("save", now));
  assert.deepEqual([...waits.slice(0, 5), waits.at(-1)], [0, 0, 0, 1000, 2000, 60_000]);
});

Deno.test("a refused save is tried less and less often, and lifting one delay keeps the others", () => {
  const pacing = new Pacing();
  const waits = delays(pacing, "save", 20, (now) => pacing.failed("save", now, "forbidden", true));
  assert.deepEqual([waits[0], waits.at(-1)], [5000, 600_000]);
  pacing.defer("roll", 1);
  pacing.lift("save");
  assert.deepEqual([pacing.deferred.save, pacing.deferred.roll?.until], [undefined, 1]);
});
