/** Ways in which a bad change could reach the later of two namespaces. Each is played against the whole controller. */
import assert from "node:assert/strict";
import { LATE, RECORD, WORKLOADS } from "./cluster/objects.ts";
import { play } from "./search.ts";

const commit = (value: unknown, thenMs: number) => ({ type: "commit", value, isLaterFirst: false, thenMs });
const edit = (source: number, key: string, value: unknown, thenMs: number) => ({
  type: "edit",
  source,
  key,
  value,
  thenMs,
});
const restart = { type: "start", replica: 0, startMs: [1], thenMs: 1000 };

async function journalOf(steps: object[], hasPipeline = false, ofLater?: object) {
  const setup = {
    features: WORKLOADS.map((_, index) => index === 3 && ofLater || {}),
    standbyLagMs: {},
    ...{ stagesNamespaces: true, hasOverlays: !ofLater, hasPipeline, bakeMs: 25_000, rights: "shipped", keys: "whole" },
    ...{ debounceMs: 0, flapLimit: 0, reloadStrategy: "env-vars", cap: "none", startupMs: 20, skewMs: 0 },
  };
  const { run, error } = await play({ setup, steps });
  assert.equal(error, undefined);
  return run.oracle.journal;
}

/** How often the later namespace's Deployment is rolled. */
async function rollsOfLaterStage(steps: object[], hasPipeline = false, ofLater?: object): Promise<number> {
  return (await journalOf(steps, hasPipeline, ofLater)).rollsOf(WORKLOADS[3]).length;
}

for (const hasPipeline of [false, true]) {
  const rolls = (...steps: object[]) => rollsOfLaterStage(steps, hasPipeline);
  const where = hasPipeline ? " (in a pipeline)" : "";

  Deno.test(`a change that the earlier stage alone takes back before its verdict goes no further${where}`, async () => {
    assert.equal(await rolls(commit(LATE, 8000), edit(0, "x", 0, 0)), 0);
    assert.equal(await rolls(commit(LATE, 8000), edit(0, "x", 0, 1000), restart), 0);
  });

  Deno.test(`a halt outlasts a revert of the earlier stage and a change of another key in both${where}`, async () => {
    assert.equal(await rolls(commit(LATE, 45_000), edit(0, "x", 0, 45_000), edit(0, "y", 5, 0), edit(3, "y", 5, 0)), 0);
  });

  Deno.test(`a value that is mended in both namespaces reaches the later one${where}`, async () => {
    for (const ms of [8000, 45_000]) assert.equal(await rolls(commit(LATE, ms), commit(4, 0)), 1);
  });

  Deno.test(`a mend counts if it is written to the later namespace first, and another key is none${where}`, async () => {
    for (const ms of [8000, 45_000]) {
      for (const bad of [[commit(LATE, ms)], [commit(LATE, ms), restart]]) {
        assert.equal(await rolls(...bad, edit(3, "x", hasPipeline ? 5 : 4, 2000), edit(0, "x", 4, 0)), 1);
        assert.equal(await rolls(...bad, edit(3, "y", 5, 2000), edit(0, "x", 0, 0)), 0);
      }
    }
  });
}

Deno.test("an edit of the earlier stage does not block the roll that pins the later one", async () => {
  assert.equal(await rollsOfLaterStage([edit(0, "y", 5, 45_000)], false, { pin: true }), 1);
});

Deno.test("the record of a later stage has one text for an earlier workload, from before its roll to the end of its bake", async () => {
  const { store } = await journalOf([commit(4, 0)]);
  const details = store.writesTo(WORKLOADS[3])
    .map(({ after }) => JSON.parse(after.metadata.annotations[RECORD] ?? "{}").wait?.detail)
    .filter((detail) => detail !== undefined);
  assert.deepEqual(
    [...new Set(details)],
    ["StatefulSet one/db", "Deployment one/web"].map((name) =>
      `${name}, of an earlier stage, has yet to prove this change`
    ),
  );
});
