import assert from "node:assert/strict";
import { createHash, hash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import * as fc from "fast-check";
import { digester, digestOf } from "../../lib/hash/digest.ts";
import { changedKeys, compressKeys, keepKeys, packKeys } from "../../lib/hash/keys.ts";
import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import { publishable, readSource } from "../../lib/source/source.ts";
import { apiObject, type DataKind } from "../record/model.ts";

const read = (body: object, metadata = {}, kind: DataKind = "ConfigMap") =>
  readSource(kind, apiObject(metadata, body), DEFAULT_SETTINGS, 0);

const data = fc.dictionary(fc.constantFrom("a", "b", "ab", "a.b", "__proto__"), fc.constantFrom("", "1", "b", "1\nb"));

Deno.test("a digest is the first 64 bits of SHA-256 over length-prefixed parts", () => {
  assert.equal(digestOf("ab", "c"), createHash("sha256").update("2:ab1:c").digest("hex").slice(0, 16));
});

Deno.test("two sources have one digest exactly when they have the same data, and the differing keys are named", () => {
  const property = fc.property(data, data, (before, after) => {
    const [a, b] = [read({ data: before }), read({ data: after })];
    const [was, is] = [new Map(Object.entries(before)), new Map(Object.entries(after))];
    const differing = [...new Set([...was.keys(), ...is.keys()])].filter((key) => was.get(key) !== is.get(key));
    assert.equal(a.digest === b.digest, isDeepStrictEqual(was, is));
    assert.deepEqual(changedKeys(a.keys, b.keys), differing.sort());
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

Deno.test("data cannot be moved between keys, values and binaryData without changing the digest", () => {
  const bodies = [
    {},
    { data: { a: "" } },
    { data: { a: "1;b=2" } },
    { data: { a: "1", b: "2" } },
    { data: { a: "2", b: "1" } },
    { data: { a1: "" } },
    { data: { a: "MQ==" } },
    { binaryData: { a: "MQ==" } },
    { binaryData: { a: "Mg==" } },
  ];
  assert.equal(new Set(bodies.map((body) => read(body).digest)).size, bodies.length);
});

Deno.test("metadata, type, immutability and the order of keys are not data", () => {
  const metadata = { uid: "other", resourceVersion: "9", labels: { a: "b" }, annotations: { c: "d" } };
  const dressed = read({ data: { b: "2", a: "1" }, immutable: true, type: "Opaque" }, metadata);
  assert.equal(dressed.digest, read({ data: { a: "1", b: "2" } }).digest);
  assert.equal(read({ data: {} }).digest, read({}).digest);
});

Deno.test("keeping some keys gives what a source with only those would have", () => {
  assert.equal(
    keepKeys(read({ data: { a: "1", b: "2" } }).keys, (key) => key === "b"),
    read({ data: { b: "2" } }).keys,
  );
});

Deno.test("no value outlives reading, not even in kubectl's copy of the manifest", () => {
  const annotations = { "kubectl.kubernetes.io/last-applied-configuration": "aHVudGVyMg==" };
  assert.doesNotMatch(JSON.stringify(read({ data: { key: "aHVudGVyMg==" } }, { annotations }, "Secret")), /aHVudGVy/);
});

Deno.test("what is published of a Secret depends on its uid, and of a ConfigMap does not", () => {
  const published = (kind: DataKind, uid: string) => {
    const source = read({ data: { key: "MQ==" } }, { uid }, kind);
    return publishable(source, source.digest);
  };
  assert.notEqual(published("Secret", "one"), published("Secret", "two"));
  assert.equal(published("ConfigMap", "one"), published("ConfigMap", "two"));
});

Deno.test("the compressed keys of a large source give the same answers as the plain ones", () => {
  const entries = (changed: string) =>
    Array.from({ length: 200 }, (_, n) => [`key-${n}`, n === 7 ? changed : "x"] as const);
  const [before, after] = [packKeys(entries("a")), packKeys(entries("b").slice(1))];
  assert.ok(compressKeys(before).length < before.length);
  assert.equal(keepKeys(compressKeys(before), () => true), before);
  assert.deepEqual(changedKeys(compressKeys(before), compressKeys(after)), ["key-0", "key-7"]);
});

Deno.test("compressed keys give back every name and digest, however many and whatever their text", () => {
  const names = fc.array(fc.oneof(fc.stringMatching(/^[-\w.]{1,253}$/), fc.string({ unit: "grapheme" })), {
    minLength: 1,
  });
  fc.assert(
    fc.property(names, fc.constantFrom(1, 30, 3000), (names, times) => {
      const keys = packKeys(names.flatMap((name) => Array.from({ length: times }, (_, n) => [`${n}${name}`, "x"])));
      assert.equal(keepKeys(compressKeys(keys), () => true), keys);
    }),
    { seed: 1, numRuns: 40 },
  );
});

Deno.test("a digest is the SHA-256 of any text, however long", () => {
  fc.assert(
    fc.property(fc.string({ unit: "binary" }), fc.nat(9000), (unit, times) => {
      const text = unit.repeat(times);
      assert.equal(digester(64)(text), hash("sha256", `${text.length}:${text}`));
    }),
    { seed: 1, numRuns: 50 },
  );
});
