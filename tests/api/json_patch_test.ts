import assert from "node:assert/strict";
import { annotate, applyTo, toJsonPatch, withPathPrefix } from "../../lib/api/json_patch.ts";

Deno.test("a key stays one step of the path, whatever it holds", () => {
  assert.deepEqual(toJsonPatch(withPathPrefix(["spec", 0], [{ op: "remove", path: ["a/b~1c", ""] }])), [
    { op: "remove", path: "/spec/0/a~1b~01c/" },
  ]);
});

Deno.test("annotations are changed one by one, and a whole map is added only where there still is none", () => {
  const changes = new Map([["a", "1"], ["b", undefined]]);
  assert.deepEqual(toJsonPatch(annotate(["metadata"], true, changes)), [
    { op: "add", path: "/metadata/annotations/a", value: "1" },
    { op: "remove", path: "/metadata/annotations/b" },
  ]);
  assert.deepEqual(toJsonPatch(annotate(["metadata"], false, new Map([["a", "1"]]))), [
    { op: "test", path: "/metadata/annotations", value: null },
    { op: "add", path: "/metadata/annotations", value: { a: "1" } },
  ]);
  assert.deepEqual(annotate(["metadata"], false, new Map()), []);
});

Deno.test("applied in place, a patch appends, replaces and sets, and a test writes nothing", () => {
  const document = { list: ["a", "b"], map: {} };
  applyTo(document, [
    { op: "add", path: ["list", "-"], value: "c" },
    { op: "replace", path: ["list", 0], value: "z" },
    { op: "add", path: ["map", "a/b"], value: 1 },
    { op: "test", path: ["map", "absent"], value: null },
  ]);
  assert.deepEqual(document, { list: ["z", "b", "c"], map: { "a/b": 1 } });
});
