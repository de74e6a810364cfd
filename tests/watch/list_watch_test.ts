/** Tests which request a list-and-watch makes next, and when. `cluster_test.ts` tests it on a real API server. */

import assert from "node:assert/strict";
import { ApiError, type Failure } from "../../lib/api/errors.ts";
import type { ApiRequest, StreamingApi } from "../../lib/api/types.ts";
import { sleep } from "../../lib/base/clock.ts";
import type { WatchEvent } from "../../lib/watch/events.ts";
import { createWatcher, type WatcherOptions } from "../../lib/watch/list_watch.ts";
import { VirtualClock } from "../support/virtual_clock.ts";

/** A scripted reply, as a list of steps: an error is thrown, a number is a pause, and anything else is sent. */
type Outcome = (Error | number | object)[];

const item = (resourceVersion: string) => ({ metadata: { name: "a", resourceVersion } });
const page = (resourceVersion: string, next?: string, items: object[] = []): Outcome => [
  { metadata: { resourceVersion, continue: next }, items },
];
const failure = (kind: Failure, retryAfterMs?: number) => new ApiError(kind, kind, { retryAfterMs });
const errorEvent = (object: object) => ({ type: "ERROR", object });

/** Runs a list-and-watch against the scripted replies. Returns its events, and its requests as "SECOND STEP". */
async function play(outcomes: Outcome[], options: Partial<WatcherOptions> = {}, consume = (_: WatchEvent) => {}) {
  const clock = new VirtualClock();
  const stop = new AbortController();
  const requests: ApiRequest[] = [];
  const steps: string[] = [];
  const events: WatchEvent[] = [];
  function next(request: ApiRequest, step: string) {
    requests.push(request);
    steps.push(`${clock.monotonic() / 1000} ${step}`);
    if (outcomes.length === 0) stop.abort();
    return outcomes.shift() ?? [failure("aborted")];
  }
  const api: StreamingApi = {
    request(request) {
      const [part] = next(request, "verify");
      return part instanceof Error ? Promise.reject(part) : Promise.resolve(part as never);
    },
    async *stream(request) {
      const query = request.query!;
      for (const part of next(request, query.watch ? `watch ${query.resourceVersion}` : query.continue ?? "list")) {
        if (part instanceof Error) throw part;
        yield new TextEncoder().encode(typeof part === "number" ? "" : JSON.stringify(part) + "\n");
        if (typeof part === "number") await sleep(clock, part);
      }
    },
  };
  const target = { resource: { group: "", version: "v1", plural: "secrets" } };
  // The watcher must not pause in real time, because the loop below would advance the virtual clock meanwhile.
  const done = createWatcher(api, clock, { random: () => 0, timeSliceMs: Infinity, ...options }).watch(
    target,
    (event) => {
      events.push(event);
      consume(event);
    },
    stop.signal,
  );
  while (!stop.signal.aborted) await clock.advance(1000);
  await done;
  assert.equal(clock.pending, 0);
  const health = events.flatMap((event) => event.type === "health" ? [event.health] : []);
  return { steps, requests, events, health };
}

Deno.test("a watch that ends on time resumes from its last event or bookmark, with no other request", async () => {
  const { steps, health } = await play([
    page("5"),
    [{ type: "ADDED", object: item("6") }, 75_000],
    [{ type: "BOOKMARK", object: { metadata: { resourceVersion: "9" } } }, 75_000],
  ]);
  assert.deepEqual(steps, ["0 list", "0 watch 5", "75 watch 6", "150 watch 9"]);
  assert.deepEqual(health, ["watching", "watching"]);
});

Deno.test("a silent watch is given up within 90 s, and never before the server would end it", async () => {
  for (const chance of [0, 0.999]) {
    const { timeoutMs, query } = (await play([page("5")], { random: () => chance })).requests[1]!;
    assert.ok(timeoutMs! <= 90_000 && timeoutMs! > Number(query!.timeoutSeconds) * 1000);
  }
});

Deno.test("a broken watch resumes once the server is seen to have its resourceVersion", async () => {
  const { steps, health } = await play([page("9"), [30_000, failure("network")], page("10")]);
  assert.deepEqual(steps, ["0 list", "0 watch 9", "31 verify", "31 watch 9"]);
  assert.deepEqual(health, ["watching", "failing"]);
});

Deno.test("a server that may have been restored meanwhile is listed again, whatever its version", async () => {
  const after = async (...outcomes: Outcome[]) => (await play([page("9"), ...outcomes])).steps.slice(2);
  assert.deepEqual(await after([0, failure("network")], [failure("network")]), ["1 verify", "3 list"], "it was down");
  assert.deepEqual(await after([85_000, failure("network")]), ["86 list"], "it was silent");
  assert.deepEqual(await after([failure("throttled", 9000)]), ["9 list"], "it was not asked for a while");
});

Deno.test("a server whose version went back is listed again, even if the watch ended without an error", async () => {
  assert.deepEqual((await play([page("10"), [5000], page("9")])).steps, ["0 list", "0 watch 10", "5 verify", "5 list"]);
});

Deno.test("either form of 410, and a version that is too large, bring a list at once and no report", async () => {
  const tooLarge = { code: 504, details: { causes: [{ reason: "ResourceVersionTooLarge" }] } };
  for (const outcome of [failure("expired"), errorEvent({ code: 410 }), errorEvent(tooLarge)]) {
    const { steps, health } = await play([page("5"), [outcome]]);
    assert.deepEqual(steps, ["0 list", "0 watch 5", "0 list"]);
    assert.ok(!health.includes("failing"));
  }
});

Deno.test("a server that expires every watch is not listed in a tight loop", async () => {
  const round = () => [page("5"), [errorEvent({ code: 410 })]];
  const { steps } = await play([...round(), ...round(), ...round()]);
  assert.deepEqual(steps.filter((step) => step.endsWith("list")), ["0 list", "0 list", "2 list", "6 list"]);
});

Deno.test("watches that end at once back off", async () => {
  const { steps } = await play([page("5"), [0], page("5"), [0], page("5")]);
  assert.deepEqual(steps.filter((step) => step.includes("watch")), ["0 watch 5", "1 watch 5", "3 watch 5"]);
});

Deno.test("an event that cannot be understood is skipped by listing again", async () => {
  for (const event of [{ type: "ADDED", object: {} }, { type: "NEW", object: item("6") }, errorEvent({ code: 500 })]) {
    assert.deepEqual((await play([page("5"), [event]])).steps, ["0 list", "0 watch 5", "1 list"]);
  }
});

Deno.test("a list that fails is never ended, and starts afresh", async () => {
  const { steps, events } = await play([page("5", "more", [item("1")]), [failure("expired")], page("7")]);
  assert.deepEqual(steps, ["0 list", "0 more", "0 list", "0 watch 7"]);
  assert.deepEqual(events.map(({ type }) => type), ["listStarted", "listed", "listStarted", "listEnded"]);
});

Deno.test("pages grow for small items and shrink for large ones", async () => {
  const large = { ...item("1"), data: "x".repeat(1024 * 1024) };
  const { requests } = await play([page("5", "a", [item("1")]), page("5", "b", [large])]);
  assert.deepEqual(requests.map(({ query }) => query!.limit), ["50", "500", "8"]);
});

Deno.test("every failed list is reported, and retried after 1 s doubling to 30 s", async () => {
  for (
    const [kind, expected] of [["forbidden", "forbidden"], ["not-found", "absent"], ["server", "failing"]] as const
  ) {
    const { steps, health } = await play(Array(7).fill([failure(kind)]));
    assert.deepEqual(steps.map((step) => parseInt(step)), [0, 1, 3, 7, 15, 31, 61, 91]);
    assert.deepEqual(health, Array(7).fill(expected));
  }
});

Deno.test("backoff has jitter, honours Retry-After up to its limit, and is reset by a stable watch", async () => {
  assert.equal((await play([[failure("server")]], { random: () => 0.75 })).steps[1], "0.75 list");
  const { steps } = await play([
    [failure("throttled", 9000)],
    [failure("throttled", 1e9)],
    page("5"),
    [20_000, failure("network")],
  ]);
  assert.deepEqual(steps, ["0 list", "9 list", "39 list", "39 watch 5", "60 verify"]);
});

Deno.test("what may be listed and not watched is listed every five minutes", async () => {
  const { steps, health } = await play([page("5"), [failure("forbidden")], page("6"), [failure("forbidden")]]);
  assert.deepEqual(steps, ["0 list", "0 watch 5", "300 list", "300 watch 6", "600 list"]);
  assert.deepEqual(health, ["unwatchable", "unwatchable"]);
});

Deno.test("a watch that was allowed before is tried again soon after a 403", async () => {
  const refused = [failure("forbidden")];
  const { steps } = await play([page("5"), [75_000], refused, page("6"), refused, page("7"), refused]);
  assert.deepEqual(steps.slice(3), ["75 list", "75 watch 6", "76 list", "76 watch 7", "78 list"]);
});

Deno.test("rights that are revoked later are reported as forbidden, not as unwatchable", async () => {
  const { health } = await play([page("5"), [75_000], [failure("forbidden")], [failure("forbidden")]]);
  assert.deepEqual(health, ["watching", "forbidden"]);
});

Deno.test("a consumer that throws is reported, and gets the next event", async () => {
  const errors: unknown[] = [];
  const { events } = await play([page("5", undefined, [item("1"), item("2")])], {
    onEmitError: (error) => errors.push(error),
  }, (event) => assert.notEqual(event.type, "listed"));
  assert.equal(errors.length, 2);
  assert.deepEqual(events.map(({ type }) => type), ["listStarted", "listed", "listed", "listEnded"]);
});

Deno.test("a slow list is watched from its own version while it is read, and those events follow it", async () => {
  const { steps, events } = await play([
    [11_000, ...page("5", "more")],
    [{ type: "MODIFIED", object: item("6") }],
    [200_000, ...page("5")],
  ]);
  assert.deepEqual(steps, ["0 list", "11 watch 5", "11 more", "211 watch 6"]);
  assert.deepEqual(events.map(({ type }) => type), ["listStarted", "listEnded", "applied"]);
});
