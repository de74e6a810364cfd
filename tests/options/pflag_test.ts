import assert from "node:assert/strict";
import * as fc from "fast-check";
import { tokenize } from "../../lib/options/pflag.ts";

const SPECS = [{ name: "all", short: "A", isSwitch: true }, { name: "namespace", short: "n" }];

function split(...args: string[]) {
  const line = tokenize(args, SPECS);
  return "error" in line ? line.error : [Object.fromEntries(line.flags), line.positionals];
}

Deno.test("a switch never takes the next argument, and any other flag always does", () => {
  assert.deepEqual(split("--all", "false"), [{ all: ["true"] }, ["false"]]);
  assert.deepEqual(split("--namespace", "--all"), [{ namespace: ["--all"] }, []]);
  assert.equal(split("--namespace"), "--namespace needs a value");
  assert.equal(split("-An"), "-n needs a value");
});

Deno.test("two dashes end the flags", () => {
  assert.deepEqual(split("-", "--", "--all", "--"), [{}, ["-", "--all", "--"]]);
});

Deno.test("short flags can be combined", () => {
  assert.deepEqual(split("-Anprod", "-A=false"), [{ all: ["true", "false"], namespace: ["prod"] }, []]);
  assert.equal(split("-Ax"), 'unknown flag "-Ax"');
});

Deno.test("every way to attach a value gives the same values, in order", () => {
  const forms = [
    (value: string) => [`--namespace=${value}`],
    (value: string) => ["--namespace", value],
    (value: string) => ["-n", value],
    (value: string) => [`-n=${value}`],
  ];
  const uses = fc.array(fc.tuple(fc.constantFrom(...forms), fc.string({ minLength: 1 })), { minLength: 1 });
  fc.assert(
    fc.property(uses, (uses) => {
      const args = uses.flatMap(([form, value]) => form(value));
      assert.deepEqual(split(...args), [{ namespace: uses.map(([, value]) => value) }, []]);
    }),
    { seed: 1 },
  );
});
