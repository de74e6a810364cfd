import assert from "node:assert/strict";
import { ApiError, type Failure } from "../../lib/api/errors.ts";
import { NAMESPACES } from "../../lib/api/resources.ts";
import type { Api } from "../../lib/api/types.ts";
import type { CacheContext } from "../../lib/cache/feed.ts";
import { PolledNamespaces } from "../../lib/cache/namespaces.ts";
import { confirmingRefusals } from "../../lib/cache/refusals.ts";
import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import type { Emit, Watcher } from "../../lib/watch/events.ts";
import { VirtualClock } from "../support/virtual_clock.ts";

/** An API server with one held namespace. While it is `starting` it forbids discovery too. */
function server() {
  const state = { starting: false, failure: undefined as Failure | undefined, hold: "true", reads: 0 };
  const api = {
    request({ name }) {
      if (name) state.reads++;
      const failure = state.starting ? "forbidden" : name && state.failure;
      const metadata = { name, uid: "1", annotations: { "reroll.dev/hold": state.hold } };
      return failure ? Promise.reject(new ApiError(failure, failure)) : Promise.resolve({ metadata });
    },
  } as Api;
  return { state, api, clock: new VirtualClock(), signal: new AbortController().signal };
}

function polling(parts: ReturnType<typeof server>) {
  const context = { ...parts, report() {}, settings: { ...DEFAULT_SETTINGS, namespaces: ["shop"] } };
  const namespaces = new PolledNamespaces(context as unknown as CacheContext, {
    changed() {},
    confirmed() {},
    matters: () => true,
  });
  void namespaces.run();
  return { namespaces, policy: () => namespaces.isPolicyKnown("shop") ? namespaces.get("shop")?.overrides : "awaited" };
}

Deno.test("a namespace's hold outlives every kind of failed read, and ends within ten seconds of a good one", async () => {
  for (const failure of ["forbidden", "not-found", "unauthorized", "server", "network"] as const) {
    const parts = server();
    const { policy } = polling(parts);
    Object.assign(parts.state, { failure, hold: "false" });
    await parts.clock.advance(600_000);
    assert.deepEqual(policy(), { hold: true }, failure);
    parts.state.failure = undefined;
    await parts.clock.advance(10_000);
    assert.deepEqual(policy(), { hold: false }, failure);
  }
});

Deno.test("rolls wait for a namespace while the API server is starting, at the first read and at a later one", async () => {
  const parts = server();
  parts.state.starting = true;
  const { namespaces, policy } = polling(parts);
  for (const hold of [false, true]) {
    Object.assign(parts.state, { starting: true, hold: `${hold}` });
    namespaces.rereadBeforeRolls("shop");
    await parts.clock.advance(20_000);
    assert.equal(policy(), "awaited");
    parts.state.starting = false;
    await parts.clock.advance(4000);
    assert.deepEqual(policy(), { hold });
  }
});

Deno.test("a namespace that may not be read delays nothing, and is asked for soon and then seldom", async () => {
  const parts = server();
  parts.state.failure = "forbidden";
  const { policy } = polling(parts);
  await parts.clock.advance(0);
  assert.deepEqual([policy(), parts.state.reads], [undefined, 2]);
  await parts.clock.advance(1000);
  assert.equal(parts.state.reads, 3);
  await parts.clock.advance(600_000);
  parts.state.reads = 0;
  await parts.clock.advance(600_000);
  assert.equal(parts.state.reads, 2);
});

/** Starts a watch whose first list was forbidden. `seen` has the events that were passed on. */
function refusedWatch(parts: ReturnType<typeof server>) {
  const seen: string[] = [];
  const watcher: Watcher = {
    watch: (_target, emit) => Promise.resolve(emit({ type: "health", health: "forbidden" })),
    list: async () => void await parts.api.request({ method: "GET", resource: NAMESPACES, name: "shop" }),
  };
  const emit: Emit = (event) => seen.push(event.type === "health" ? event.health : event.type);
  void confirmingRefusals(watcher, parts).watch({ resource: NAMESPACES }, emit, parts.signal);
  return seen;
}

Deno.test("a first list counts as forbidden only if it still is once the API server has started", async () => {
  for (const [failure, expected] of [[undefined, []], ["server", []], ["forbidden", ["forbidden"]]] as const) {
    const parts = server();
    Object.assign(parts.state, { starting: true, failure });
    const seen = refusedWatch(parts);
    await parts.clock.advance(20_000);
    assert.equal(seen.length, 0);
    parts.state.starting = false;
    await parts.clock.advance(4000);
    assert.deepEqual(seen, expected);
  }
});

Deno.test("where discovery is forbidden for good, a refusal counts after about a minute", async () => {
  const parts = server();
  parts.state.starting = true;
  const seen = refusedWatch(parts);
  await parts.clock.advance(65_000);
  assert.deepEqual(seen, ["forbidden"]);
});
