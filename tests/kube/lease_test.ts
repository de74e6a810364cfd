/** Tests the election's timing against scripted replies. `cluster_test.ts` tests conflicts on a real API server. */

import assert from "node:assert/strict";
import { ApiError, type Failure } from "../../lib/api/errors.ts";
import type { ApiRequest } from "../../lib/api/types.ts";
import { sleep } from "../../lib/base/clock.ts";
import { runElection } from "../../lib/kube/lease.ts";
import { VirtualClock } from "../support/virtual_clock.ts";

const lease = (spec: object) => ({ metadata: { name: "l", resourceVersion: "1" }, spec });
const fail = (failure: Failure) => Promise.reject(new ApiError(failure, failure));

/** Unless `answer` says otherwise, a write succeeds and a read gives `stored`. */
function campaign(stored: object, releaseOnCancel = true) {
  const clock = new VirtualClock();
  const stop = new AbortController();
  const log: string[] = [];
  const note = (what: string) => () => void log.push(`${clock.monotonic() / 1000} ${what}`);
  const view = {
    stored,
    methods: [] as string[],
    answer: (_: ApiRequest): Promise<unknown> | undefined => undefined,
  };
  const done = runElection({
    api: {
      async request(request) {
        view.methods.push(request.method);
        await view.answer(request);
        return (view.stored = request.body ?? view.stored) as never;
      },
    },
    ...{ clock, namespace: "n", name: "l", identity: "me", releaseOnCancel },
    ...{ leaseDurationMs: 15_000, renewDeadlineMs: 10_000, retryPeriodMs: 2_000 },
    onLeading: note("leading"),
    onStandby: note("standby"),
    onOtherLeaderRenewed: note("renewed"),
    onError: note("error"),
  }, stop.signal);
  const end = () => (stop.abort(), done);
  return Object.assign(view, { clock, log, end, spec: () => Object(view.stored).spec });
}

Deno.test("a Lease is taken when it has not changed for its own duration, whatever the time of day", async () => {
  const c = campaign(lease({ holderIdentity: "other", leaseDurationSeconds: 30, renewTime: "1999-01-01T00:00:00Z" }));
  await c.clock.advance(9000);
  c.stored = lease({ ...c.spec(), renewTime: "2999-01-01T00:00:00Z", leaseTransitions: 4 });
  await c.clock.advance(2000);
  c.clock.jump(3_600_000);
  await c.clock.advance(60_000);
  assert.deepEqual(c.log, ["10 renewed", "40 leading"]);
  assert.equal(c.spec().leaseTransitions, 5);
});

Deno.test("a released Lease is taken within one retry period", async () => {
  const c = campaign(lease({ holderIdentity: "other" }));
  await c.clock.advance(1);
  c.stored = lease({ holderIdentity: "" });
  await c.clock.advance(2000);
  assert.deepEqual(c.log, ["2 leading"]);
});

Deno.test("a deleted Lease is left to its holder until it would have expired", async () => {
  const c = campaign(lease({ holderIdentity: "other", leaseDurationSeconds: 15 }));
  await c.clock.advance(1);
  c.answer = ({ method }) => method === "GET" ? fail("not-found") : undefined;
  await c.clock.advance(17_000);
  assert.deepEqual(c.log, ["16 leading"]);
});

Deno.test("a leader renews with one write, stands by on time while a request hangs, and comes back", async () => {
  const c = campaign(lease({}));
  await c.clock.advance(5000);
  assert.deepEqual(c.methods, ["GET", "PUT", "PUT", "PUT"]);
  c.answer = () => sleep(c.clock, 30_000);
  await c.clock.advance(2000);
  c.answer = () => undefined;
  await c.clock.advance(27_000);
  assert.deepEqual(c.log, ["0 leading", "14 standby"]);
  await c.clock.advance(3000);
  assert.deepEqual(c.log.slice(2), ["36 leading"]);
});

Deno.test("a leader outlasts errors that end before its deadline", async () => {
  const c = campaign(lease({}));
  await c.clock.advance(1);
  c.answer = () => c.clock.monotonic() < 5000 ? fail("network") : undefined;
  await c.clock.advance(30_000);
  assert.deepEqual(c.log, ["0 leading", "2 error", "4 error"]);
});

Deno.test("a leader that finds another holder stands by at once, and releases nothing", async () => {
  const c = campaign(lease({}));
  await c.clock.advance(1);
  c.stored = lease({ holderIdentity: "other" });
  c.answer = ({ method }) => method === "PUT" ? fail("conflict") : undefined;
  await c.clock.advance(2000);
  c.answer = () => undefined;
  await c.end();
  assert.deepEqual(c.log, ["0 leading", "2 standby", "2 renewed"]);
  assert.equal(c.spec().holderIdentity, "other");
});

Deno.test("the Lease is released at the end only if that was asked for, and no timer is left", async () => {
  for (const release of [true, false]) {
    const c = campaign(lease({}), release);
    await c.clock.advance(1000);
    await c.end();
    assert.deepEqual([c.spec().holderIdentity, c.clock.pending], [release ? "" : "me", 0]);
    assert.deepEqual(c.log, ["0 leading", "1 standby"]);
  }
});
