import assert from "node:assert/strict";
import * as fc from "fast-check";
import { RE2JS } from "re2js";
import { selectKeys } from "../../lib/match/selection.ts";
import { expandedLength, matchesPattern, patternProblem } from "../../lib/workload/pattern.ts";
import { deployment } from "../record/model.ts";

const listing = (items: string[]) =>
  deployment({ annotations: { "configmap.reloader.stakater.com/reload": items.join() } });
const times = (count: number, item: (index: number) => string) => Array.from({ length: count }, (_, at) => item(at));

Deno.test("a class that is never closed is refused, however many ways there are to read it", () => {
  for (const unit of ["\\\\", "[:a:", "\\a"]) assert.match(patternProblem(`[${unit.repeat(60)}`)!, /not a valid RE2/);
});

Deno.test("nothing hides a large group from the count that repeats it", () => {
  const group = ".?".repeat(50);
  const hidden = ["[)])", "\\Q)\\E)", ")\\Q\\E", ")(?i)", ")?(?i)"].map((end) => `(${group}${end}{500}`);
  for (const pattern of [...hidden, `(${group}){0,500}`, `(${group}){500,}`]) {
    assert.match(patternProblem(pattern) ?? "none", /repeats too much/, pattern);
  }
});

Deno.test("a compiled pattern is never much larger than its expanded length", () => {
  const units = [
    "a",
    ".?",
    ".*",
    "(",
    "(?:",
    ")",
    ")",
    "|",
    "[)]",
    "\\)",
    "\\Qa)\\E",
    "\\Q\\E",
    "(?i)",
    "{9}",
    "{0,9}",
  ];
  const patterns = fc.string({ unit: fc.constantFrom(...units), maxLength: 12 }).map((text) => `(${text}){9}`);
  fc.assert(
    fc.property(patterns, (pattern) => {
      fc.pre(!patternProblem(pattern));
      assert.ok(RE2JS.compile(pattern).programSize() <= 4 * expandedLength(pattern));
    }),
    { seed: 1, numRuns: 500 },
  );
});

Deno.test("a list's patterns share 1024 characters, and one that does not fit costs the others nothing", () => {
  const { followRules, mistakes } = listing(["a.{600}", "b.{600}", "(..){900}", "app-.*"]);
  assert.deepEqual(followRules?.ConfigMap.patterns, ["a.{600}", "app-.*"]);
  assert.match(mistakes.join("\n"), /"b\.\{600\}" is skipped.*past 1024.*\n.*repeats too much/);
  assert.deepEqual(listing(times(32, (at) => `billing-service-${at}-[a-z0-9]{10}`)).mistakes, []);
});

Deno.test("a list has 1000 items and 32 patterns", () => {
  const names = listing(times(1001, (at) => `name-${at}`));
  assert.equal(names.followRules?.ConfigMap.names.length, 1000);
  assert.match(names.mistakes.join(), /only the first 1000/);
  const patterns = listing(times(33, (at) => `name-${at}.*`));
  assert.equal(patterns.followRules?.ConfigMap.patterns.length, 32);
  assert.match(patterns.mistakes.join(), /only the first 32/);
});

Deno.test("more patterns than stay compiled all match", () => {
  const patterns = times(60, (at) => `(.{500})?${at}`);
  assert.deepEqual(["0", "59"].map((name) => patterns.findIndex((pattern) => matchesPattern(pattern, name))), [0, 59]);
});

Deno.test("a long ignore-keys list is read once for all the sources that it does not name", () => {
  const list = [...times(999, (at) => `key-${at}`), "named/own"];
  assert.equal(selectKeys("a", undefined, list), selectKeys("b", undefined, list));
  assert.deepEqual(["key-1", "own", "other"].filter(selectKeys("named", undefined, list)!.counts), ["other"]);
});
