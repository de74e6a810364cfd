import assert from "node:assert/strict";
import { garbageLimiter } from "../lib/garbage.ts";
import { run } from "../tools/child.ts";
import { POD_FLAGS, WORKSTATION_FLAGS } from "../tools/runtime_flags.ts";
import { VirtualClock } from "./support/virtual_clock.ts";

/** A heap of live data, old garbage and young garbage, each in MB. `check` says which collections one call ran. */
async function heapOf(live: number) {
  const mb = { live, old: 0, young: 0 };
  const clock = new VirtualClock();
  const collections: string[] = [];
  const limitGarbage = garbageLimiter({
    usedBytes: () => (mb.live + mb.old + mb.young) * 1e6,
    collect({ type }) {
      collections.push(type);
      mb.young = 0;
      if (type === "major") mb.old = 0;
    },
  }, clock);
  async function check(change: Partial<typeof mb>) {
    Object.assign(mb, change);
    limitGarbage();
    await clock.advance(10);
    return collections.splice(0);
  }
  await check({});
  return { check, limitGarbage, clock };
}

Deno.test("a full collection runs only for garbage that a minor one does not free", async () => {
  const { check } = await heapOf(20);
  assert.deepEqual(await check({ old: 2 }), []);
  assert.deepEqual(await check({ young: 5 }), ["minor"]);
  assert.deepEqual(await check({ old: 4 }), ["minor", "major"]);
});

Deno.test("a heap that has grown for good is collected once, and may then hold garbage in proportion", async () => {
  const { check } = await heapOf(20);
  assert.deepEqual(await check({ live: 200 }), ["minor", "major"]);
  assert.deepEqual(await check({ old: 15 }), []);
  assert.deepEqual(await check({ old: 17 }), ["minor", "major"]);
});

Deno.test("the limit falls when V8 has shrunk the heap by itself", async () => {
  const { check } = await heapOf(200);
  assert.deepEqual(await check({ live: 20 }), []);
  assert.deepEqual(await check({ old: 4 }), ["minor", "major"]);
});

Deno.test("many calls share one timer, and none is left while nothing calls", async () => {
  const { limitGarbage, clock } = await heapOf(20);
  for (let call = 0; call < 5; call++) limitGarbage();
  assert.equal(clock.pending, 1);
  await clock.advance(10);
  assert.equal(clock.pending, 0);
});

// `fetch` frees what it keeps for each request in a finalizer. Under V8's `--single-threaded`, no finalizer ever runs.
Deno.test("the shipped V8 flags expose the collector, and let finalizers run", async () => {
  const program = `
    const registry = new FinalizationRegistry(() => { console.log("finalized"); Deno.exit(); });
    for (let round = 0; round < 1000; round++) {
      registry.register({}, 0);
      gc({ type: "major" });
      await new Promise((resolve) => setTimeout(resolve));
    }`;
  for (const flags of [POD_FLAGS, WORKSTATION_FLAGS]) {
    const v8Flags = flags.filter((flag) => flag.startsWith("--v8-flags="));
    assert.equal((await run(Deno.execPath(), ["eval", "--no-config", ...v8Flags, program])).trim(), "finalized");
  }
});
