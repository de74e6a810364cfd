import assert from "node:assert/strict";
import { pendingTimers, sleep, systemClock } from "../../lib/base/clock.ts";

Deno.test("a timer is counted until it fires or is cancelled, however often that is done", async () => {
  const cancel = systemClock.after(2 ** 32, () => assert.fail("fired early"));
  const slept = sleep(systemClock, 1);
  assert.equal(pendingTimers(), 2);
  await slept;
  assert.equal(pendingTimers(), 1);
  cancel();
  cancel();
  assert.equal(pendingTimers(), 0);
});
