import assert from "node:assert/strict";
import * as fc from "fast-check";
import { nearest, printable, quote } from "../../lib/base/text.ts";

Deno.test("controls and bidi marks are shown as escapes", () => {
  assert.equal(printable("é\n\x1b[2J\x9b\u202e\u2028"), "é\\n\\u001b[2J\\u009b\\u202e\\u2028");
});

Deno.test("a quote is printable JSON for the same text", () => {
  fc.assert(
    fc.property(fc.string({ unit: "binary" }), (text) => {
      assert.equal(JSON.parse(quote(text)), text);
      assert.doesNotMatch(quote(text), /[\p{Cc}\p{Cf}]/u);
    }),
    { seed: 1, numRuns: 500 },
  );
});

Deno.test("a long quote is cut between characters", () => {
  assert.equal(quote("ab😀cd", 3), '"ab…"');
  assert.equal(quote("abc", 3), '"abc"');
});

Deno.test("only a near word is suggested", () => {
  const words = ["hold", "mode", "debounce", "debounce-max"];
  assert.deepEqual(
    ["hodl", "MODE", "debounce-mx", "colour", ""].map((word) => nearest(word, words)),
    ["hold", "mode", "debounce-max", undefined, undefined],
  );
});
