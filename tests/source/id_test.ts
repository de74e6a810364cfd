import assert from "node:assert/strict";
import { sourceId, sourceRef } from "../../lib/source/id.ts";
import { SOURCE_KINDS } from "../../lib/source/source.ts";

Deno.test("an id names a namespace only where it is another, and leads back to its source", () => {
  const sources = SOURCE_KINDS.flatMap((kind) =>
    ["shop", "far"].map((namespace) => ({ kind, namespace, name: "a.b" }))
  );
  const ids = sources.map((source) => sourceId(source, "shop"));
  assert.deepEqual(ids, ["cm/a.b", "cm/far/a.b", "secret/a.b", "secret/far/a.b", "spc/a.b", "spc/far/a.b"]);
  assert.deepEqual(ids.map((id) => sourceRef(id, "shop")), sources);
});

Deno.test("an id that reroll would not write leads nowhere", () => {
  for (const id of ["", "cm", "cm/", "cm//a", "cm/a/", "cm/a/b/c", "pod/a", "cm/shop/a"]) {
    assert.equal(sourceRef(id, "shop"), undefined, id);
  }
});
