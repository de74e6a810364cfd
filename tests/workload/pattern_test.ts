import assert from "node:assert/strict";
import * as fc from "fast-check";
import { isDnsSubdomain } from "../../lib/api/names.ts";
import { matchesPattern, patternProblem } from "../../lib/workload/pattern.ts";

const NAMES = ["app", "app-1", "my-app", "db", "db-config"];
const matching = (pattern: string) => NAMES.filter((name) => matchesPattern(pattern, name));

Deno.test("an item is a name only if an object could have it", () => {
  for (const name of ["a", "a.b", "1-a", "a".repeat(253)]) assert.ok(isDnsSubdomain(name), name);
  for (const text of ["", "A", "a_b", "a-", "a..b", "a.*", "a\n", "a".repeat(254)]) {
    assert.ok(!isDnsSubdomain(text), text);
  }
});

Deno.test("a bar inside a group or a class does not split the pattern", () => {
  assert.deepEqual(matching("(db|app)-.+"), ["app-1", "db-config"]);
  assert.deepEqual(matching("[|(d]b|app"), ["app", "db"]);
});

Deno.test("an unusable item says why, and matches nothing", () => {
  const problems = {
    "app-[": /not a valid RE2/,
    "(?=a)app": /not a valid RE2/,
    "App": /can match no name/,
    "app db": /can match no name/,
    "ns/app": /can match no name/,
    "app-": /can match no name/,
    "{{ .Values.name }}": /can match no name/,
    "((.{9}){9}){99}": /repeats too much/,
    "\\pL+": /beyond ASCII/,
    [".?".repeat(200)]: /longer than 256/,
  };
  for (const [pattern, problem] of Object.entries(problems)) {
    assert.match(patternProblem(pattern) ?? "none", problem, pattern);
    assert.deepEqual(matching(pattern), []);
  }
});

Deno.test("no pattern that fits a name is refused, and each matches what a grouped RegExp does", () => {
  const atom = fc.constantFrom("a", "b", "-", ".", "_?", "X*", ".*", "a+", "[ab]", "(a|b)", "b{2}", "_{0}");
  const side = fc.array(atom, { minLength: 1, maxLength: 4 }).map((atoms) => atoms.join(""));
  const pattern = fc.array(side, { minLength: 1, maxLength: 3 }).map((sides) => sides.join("|"));
  const name = fc.stringMatching(/^[ab]([-ab]?[ab])?$/);
  fc.assert(
    fc.property(pattern, name, (pattern, name) => {
      fc.pre(!isDnsSubdomain(pattern));
      assert.equal(matchesPattern(pattern, name), new RegExp(`^(?:${pattern})$`).test(name));
    }),
    { seed: 1, numRuns: 500 },
  );
});
