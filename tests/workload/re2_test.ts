import assert from "node:assert/strict";
import * as fc from "fast-check";
import { matchesPattern, patternProblem } from "../../lib/workload/pattern.ts";

const NAMES = ["app", "app-config", "my-app", "db", "db1", "my-db"];
const matched = (pattern: string) => NAMES.filter((name) => matchesPattern(pattern, name)).join(" ");

Deno.test("a pattern matches whole names, on each side of an alternation", () => {
  assert.equal(matched("app.*"), "app app-config");
  assert.equal(matched("^db\\d?$"), "db db1");
  assert.equal(matched("app|db"), "app db");
  assert.equal(matched("my-(app|db)"), "my-app my-db");
  assert.equal(matched("db[|1]"), "db1");
});

Deno.test("what only RE2 accepts is valid", () => {
  assert.equal(matched("*"), NAMES.join(" "));
  assert.equal(matched("*-config"), "app-config");
  assert.equal(matched("*app"), "app my-app");
  assert.equal(matched("(?i)APP"), "app");
  assert.equal(matched("[[:alpha:]]+"), "app db");
});

Deno.test("what RE2 refuses has a problem, and matches nothing", () => {
  for (const pattern of ["app-[", "(app", "(?=app)app", "(a)\\1", "a".repeat(300) + ".*", "((a{99}){99}){99}"]) {
    assert.ok(patternProblem(pattern), pattern);
    assert.equal(matched(pattern), "");
  }
});

Deno.test("a pattern that would make a backtracking engine hang is answered", () => {
  assert.equal(matchesPattern("(a+)+b", "a".repeat(253)), false);
});

Deno.test("no text makes matching throw, and one with a problem matches nothing", () => {
  const text = fc.string({ unit: fc.constantFrom(..."ap-.*+?|()[]{}^$\\1QE:é"), maxLength: 10 });
  fc.assert(fc.property(text, (pattern) => matched(pattern) === "" || !patternProblem(pattern)), {
    seed: 1,
    numRuns: 500,
  });
});
