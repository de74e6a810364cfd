import assert from "node:assert/strict";
import { Tombstones } from "../../lib/cache/tombstones.ts";
import { keysChangedSince, lastChange } from "../../lib/source/history.ts";
import { Model } from "../record/model.ts";

const data = (count: number, value: string, stem = "key") =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`${stem}-${at}`, value]));

Deno.test("1000 changed keys are remembered by name, and the rest still count as changed", () => {
  const model = new Model();
  model.listed("ConfigMap", "big", data(10_000, "A"));
  const source = model.write("ConfigMap", "big", data(10_000, "B"));
  assert.equal(source.history?.keys.size, 1000);
  assert.equal(lastChange(source.history, (key) => key === "key-9999")?.latest, source.version);
});

Deno.test("keys that every object inherits are keys like any other", () => {
  const model = new Model();
  const keys = ["__proto__", "constructor", "toString"];
  const before = model.listed("ConfigMap", "odd", {});
  const after = model.write("ConfigMap", "odd", Object.fromEntries(keys.map((key) => [key, "A"])));
  assert.deepEqual(keysChangedSince(after, before.version, () => true), keys);
});

Deno.test("a source admits 5000 namespaces", () => {
  const annotations = { "reroll.dev/allow-namespaces": Object.keys(data(6000, "")).join() };
  assert.equal(
    new Model().listed("ConfigMap", "shared", {}, { annotations }).sourceAnnotations.allowedNamespaces.length,
    5000,
  );
});

Deno.test("a namespace that deletes too much loses its own oldest tombstone, and no other's", () => {
  const big = { ...new Model().listed("ConfigMap", "big", {}), keys: "k".repeat(870_000) };
  const buried = Array.from({ length: 5 }, (_, at) => ({ ...big, name: `big-${at}` }));
  const tombstones = new Tombstones();
  tombstones.add({ ...big, namespace: "neighbour" });
  for (const source of buried) tombstones.add(source);
  assert.equal(tombstones.excess("shop"), buried[0]);
  assert.equal(tombstones.excess("neighbour"), undefined);
  tombstones.delete(buried[0]!);
  assert.equal(tombstones.excess("shop"), undefined);
});
