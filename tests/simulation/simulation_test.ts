import assert from "node:assert/strict";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { projectPath } from "../../tools/project.ts";
import { search } from "./search.ts";

Deno.test("no seeded history of faults misses a change or rolls without one", async () => {
  const { failure, rolls } = await search(2000, 1);
  assert.equal(failure, undefined);
  assert.ok(rolls > 2000, `only ${rolls} rolls were exercised`);
});

/** Cases too rare for the search above. Their seeds are valid only while `history.ts` generates the same histories. */
const RARE_HISTORIES = {
  "a lagging leader finds the entry of a source that has been deleted since": 26089,
  "a standby that cannot watch workloads takes over after an undo": 65176,
  "a standby takes over with an A → B → A that the leader never saw": 74695,
  "a template goes and comes back between two lists": 55374,
};

for (const [what, seed] of Object.entries(RARE_HISTORIES)) {
  Deno.test(`no promise is broken when ${what}`, async () => {
    assert.equal((await search(1, seed)).failure, undefined);
  });
}

/** Each breaks one rule in a copy of the source. The search must notice, and say what went wrong. */
const SABOTAGE = [{
  rule: "a label rolls nothing",
  file: "lib/source/source.ts",
  find: "digest: digestOf(keys),",
  put: "digest: digestOf(keys, version),",
  caught: /was rolled \d+ times/,
}, {
  rule: "a change seen live rolls a workload whose own event is late",
  file: "lib/record/entry.ts",
  find: "if (source && missed)",
  put: "if (false)",
  caught: /pods on old data/,
}, {
  rule: "a retry or a second leader cannot roll twice",
  file: "lib/patch/writes.ts",
  find: "[...guards, ",
  put: "[",
  caught: /was rolled \d+ times/,
}, {
  rule: "someone else's rollout counts",
  file: "lib/record/observe.ts",
  find: "if (wasFinished && replacesAll)",
  put: "if (false)",
  caught: /was rolled \d+ times/,
}, {
  rule: "someone else's rollout counts only after the change",
  file: "lib/record/observe.ts",
  find: "(watchedAfter || state.readSequence > last.sequence)",
  put: "true",
  caught: /pods on old data/,
}, {
  rule: "a record is what outlives a restart",
  file: "lib/record/state.ts",
  find: 'if (policy.state === "memory")',
  put: "if (true)",
  caught: /no record of/,
}];

for (const { rule, file, find, put, caught } of SABOTAGE) {
  Deno.test(`the simulation fails once the controller forgets that ${rule}`, async () => {
    const copy = await Deno.makeTempDir();
    try {
      for (const path of ["lib", "tests/simulation", "tests/support/virtual_clock.ts", "deno.json", "deno.lock"]) {
        await cp(projectPath(path), join(copy, path), { recursive: true });
      }
      const source = await Deno.readTextFile(join(copy, file));
      assert.ok(source.includes(find), `${file} no longer has the text to break`);
      await Deno.writeTextFile(join(copy, file), source.replace(find, put));
      const args = ["run", "--allow-env", "--no-check", "tests/simulation/search.ts", "2000"];
      const { code, stdout } = await new Deno.Command(Deno.execPath(), { args, cwd: copy }).output();
      const output = new TextDecoder().decode(stdout);
      assert.equal(code, 1, output);
      assert.match(output, caught);
      assert.match(output, /Replay: deno task simulate 1 \d+/);
    } finally {
      await Deno.remove(copy, { recursive: true });
    }
  });
}
