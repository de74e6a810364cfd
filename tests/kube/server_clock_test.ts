import assert from "node:assert/strict";
import * as fc from "fast-check";
import { ServerClock } from "../../lib/kube/server_clock.ts";

const header = (ms: number) => new Date(ms).toUTCString();

Deno.test("the server's time is unknown until a reply has a date", () => {
  const clock = new ServerClock();
  clock.observe(null, 0, 1);
  clock.observe("yesterday", 0, 1);
  assert.equal(clock.latestAt(1), undefined);
});

Deno.test("the estimate is never behind the server, and ahead by at most a second and the fastest request", () => {
  const request = fc.record({ gap: fc.nat(5000), there: fc.nat(3000), back: fc.nat(3000) });
  const property = fc.property(fc.nat(2e9), fc.array(request, { minLength: 1 }), (offset, requests) => {
    const clock = new ServerClock();
    let now = 0;
    for (const { gap, there, back } of requests) {
      const sentAt = now + gap;
      now = sentAt + there + back;
      clock.observe(header(offset + sentAt + there), sentAt, now);
    }
    const error = clock.latestAt(now)! - (offset + now);
    assert.ok(error >= 0 && error <= 1000 + Math.min(...requests.map(({ there }) => there)), String(error));
  });
  fc.assert(property, { seed: 1 });
});

Deno.test("the estimate follows a server whose clock is set forward", () => {
  const clock = new ServerClock();
  clock.observe(header(0), 0, 0);
  clock.observe(header(60_000), 1000, 1000);
  assert.equal(clock.latestAt(1000), 61_000);
});
