import assert from "node:assert/strict";
import * as fc from "fast-check";
import { formatSelector, matchesSelector, parseSelector, SelectorError, selectorText } from "../../lib/api/selector.ts";

Deno.test("each operator matches as in Kubernetes", () => {
  const labels = { app: "web", "example.com/tier": "2", empty: "" };
  const matching = ["", "app", "!db", "app = web", "app==web", "db!=x", "app in(db, web)", "db notin (x)", "empty="];
  for (const text of [...matching, "example.com/tier>1,example.com/tier<3", "!constructor"]) {
    assert(matchesSelector(parseSelector(text), labels), text);
  }
  for (const text of ["db", "!empty", "db=", "app!=web", "app notin (web)", "app>1", "example.com/tier>2", "app,db"]) {
    assert(!matchesSelector(parseSelector(text), labels), text);
  }
});

Deno.test("what Kubernetes refuses is refused", () => {
  const malformed = ["a,", ",a", "a b", "=b", "a=b=c", "!a=b", "a in b", "a in (b", "a in (b) c", "a:b", "a=*", "a>b"];
  for (const text of [...malformed, "a>", "a/b/c", "A.io/b", "a=-b", "a".repeat(64)]) {
    assert.throws(() => parseSelector(text), SelectorError, text);
  }
});

Deno.test("a workload's selector becomes text", () => {
  assert.equal(selectorText({ app: "web", tier: "" }), "app=web,tier=");
});

Deno.test("an invalid structured selector is refused, not widened", () => {
  assert.throws(() => selectorText({ a: "b,c" }), SelectorError);
});

Deno.test("any selector survives being written and read", () => {
  const key = fc.constantFrom("a", "in", "B_1", "example.com/c");
  const values = fc.uniqueArray(fc.constantFrom("", "x", "notin", "1.2"), { minLength: 1, maxLength: 3 });
  const requirement = fc.oneof(
    fc.tuple(key, fc.constantFrom("exists", "absent"), fc.constant([])),
    fc.tuple(key, fc.constantFrom("in", "notin"), values),
    fc.tuple(key, fc.constantFrom("<", ">"), fc.nat().map((bound) => [String(bound)])),
  ).map(([key, operator, values]) => ({ key, operator, values: [...values] }));
  fc.assert(
    fc.property(fc.array(requirement), (selector) => {
      assert.deepEqual(parseSelector(formatSelector(selector)), selector);
    }),
    { seed: 1, numRuns: 500 },
  );
});

Deno.test("any text is either refused or has a stable meaning", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "1", " ", ",", "=", "!", "(", ")", " in ", ">"), maxLength: 7 });
  fc.assert(
    fc.property(text, (text) => {
      let selector;
      try {
        selector = parseSelector(text);
      } catch (error) {
        return assert(error instanceof SelectorError);
      }
      assert.deepEqual(parseSelector(formatSelector(selector)), selector);
    }),
    { seed: 1, numRuns: 2000 },
  );
});

Deno.test("repeated values are written once, as the API server needs for empty ones", () => {
  assert.equal(formatSelector(parseSelector("a in (x,x,,)")), "a in (x,)");
});
