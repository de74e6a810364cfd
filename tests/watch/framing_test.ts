import assert from "node:assert/strict";
import * as fc from "fast-check";
import type { ListedForm } from "../../lib/watch/events.ts";
import { LARGEST_OBJECT_BYTES, LineSplitter, ListSplitter } from "../../lib/watch/framing.ts";

const seeded = { seed: 20260101, numRuns: 300 };
const encode = (text: string) => new TextEncoder().encode(text);
const plain = (value: unknown) => JSON.parse(JSON.stringify(value));

const awkward = fc.string({ unit: fc.constantFrom(...'"\\\\{}[],:\n a\u00e9\u{1F600}'), maxLength: 12 });
const object = fc.dictionary(
  awkward,
  fc.oneof(awkward, fc.array(fc.record({ awkward })), fc.jsonValue({ maxDepth: 2 })),
);
const objects = fc.array(object, { maxLength: 5 });
const sizes = fc.array(fc.nat(40)).map((sizes) => [...sizes, 1]);

function feed(splitter: { push(chunk: Uint8Array): void }, bytes: Uint8Array, sizes: number[]) {
  for (let at = 0, turn = 0; at < bytes.length; turn++) {
    splitter.push(bytes.slice(at, at += sizes[turn % sizes.length]!));
  }
}

function split(bytes: Uint8Array, sizes = [Infinity]) {
  const items: unknown[] = [];
  const splitter = new ListSplitter((item) => items.push(item));
  feed(splitter, bytes, sizes);
  return { items, metadata: splitter.end() };
}

Deno.test("a list gives the same items wherever its chunks end, in any order of fields", () => {
  fc.assert(
    fc.property(objects, object, sizes, fc.boolean(), fc.nat(2), (items, metadata, sizes, itemsFirst, indent) => {
      const list = itemsFirst ? { items, kind: "List", metadata } : { kind: "List", metadata, items };
      const bytes = encode(JSON.stringify(list, null, indent));
      assert.deepEqual(split(bytes, sizes), plain({ items, metadata }));
      assert.deepEqual(split(bytes, [1, 0]), plain({ items, metadata }));
    }),
    seeded,
  );
});

Deno.test("a list that is cut short anywhere is never taken for a whole one", () => {
  fc.assert(
    fc.property(objects, fc.nat(), sizes, (items, cut, sizes) => {
      const bytes = encode(JSON.stringify({ metadata: {}, items }));
      assert.throws(() => split(bytes.subarray(0, cut % bytes.length), sizes), { failure: "server" });
    }),
    seeded,
  );
});

Deno.test("only a reply with items is a list, so that nothing else can pass for an empty one", () => {
  assert.deepEqual(split(encode('{"metadata":{},"items":null}')).items, []);
  for (const text of ["null", "[]", "<html>", '{"metadata":{}}', '{"items":[1]}', '{"items":[],"rows":[{}]}']) {
    assert.throws(() => split(encode(text)), { failure: "server" }, text);
  }
});

Deno.test("an item is passed on as soon as it is whole", () => {
  const items: unknown[] = [];
  new ListSplitter((item) => items.push(item)).push(encode('{"items":[{"a":1},{"b"'));
  assert.deepEqual(items, [{ a: 1 }]);
});

Deno.test("a watch gives the same events wherever its chunks end", () => {
  fc.assert(
    fc.property(objects, sizes, fc.constantFrom("\n", "\r\n", "\n\n"), (events, sizes, newline) => {
      const seen: unknown[] = [];
      const splitter = new LineSplitter((event) => seen.push(event));
      feed(splitter, encode(events.map((event) => JSON.stringify(event) + newline).join("")), sizes);
      splitter.end();
      assert.deepEqual(seen, plain(events));
    }),
    seeded,
  );
});

Deno.test("a watch that ends within a line is a broken connection", () => {
  const splitter = new LineSplitter(() => assert.fail("half an event was passed on"));
  splitter.push(encode('{"type":'));
  assert.throws(() => splitter.end(), { failure: "network" });
});

Deno.test("no error quotes the payload", () => {
  const discreet = (error: unknown) => !Deno.inspect(error).includes("hunter2");
  assert.throws(() => split(encode('{"items":[{"password":hunter2}]}')), discreet);
  assert.throws(() => new LineSplitter(() => {}).push(encode('{"password":hunter2}\n')), discreet);
});

Deno.test("a line without end is refused before it exhausts memory", () => {
  const splitter = new LineSplitter(() => {});
  splitter.push(new Uint8Array(LARGEST_OBJECT_BYTES));
  assert.throws(() => splitter.push(new Uint8Array(1)), /over 32 MiB/);
});

function splitAs(form: ListedForm, items: unknown[], sizes: number[]) {
  const parsed: unknown[] = [];
  const splitter = new ListSplitter((item) => parsed.push(item), form);
  feed(splitter, encode(JSON.stringify({ items })), sizes);
  splitter.end();
  return parsed;
}

Deno.test("the fields that a target asks for as pairs keep every key and value, and nothing else changes", () => {
  fc.assert(
    fc.property(fc.dictionary(awkward, awkward), object, awkward, sizes, (data, other, text, sizes) => {
      const item = {
        metadata: { annotations: { data: text }, data: other },
        data,
        [`${text}"data`]: other,
        type: text,
      };
      const expected = plain({ ...item, data: Object.entries(data).flat() });
      assert.deepEqual(splitAs({ asPairs: ["data"] }, [item, item], sizes), [expected, expected]);
    }),
    seeded,
  );
});

Deno.test("objects that are nested in a field of pairs become pairs too, at any depth", () => {
  const items = splitAs({ asPairs: ["data"] }, [{ data: { a: { b: { c: "d" } } }, type: "e" }], [1]);
  assert.deepEqual(items, [{ data: ["a", ["b", ["c", "d"]]], type: "e" }]);
});

Deno.test("only an object that needs its managedFields keeps them, and nothing else changes", () => {
  const item = fc.record({
    metadata: fc.record({ labels: object, managedFields: objects, annotations: object }, { requiredKeys: ["labels"] }),
    spec: fc.record({ paused: fc.boolean(), managedFields: objects }),
  });
  fc.assert(
    fc.property(fc.array(item, { maxLength: 3 }), sizes, (items, sizes) => {
      const expected = items.map(({ metadata, spec }) => ({
        metadata: metadata.managedFields && !spec.paused ? { ...metadata, managedFields: [] } : metadata,
        spec,
      }));
      assert.deepEqual(splitAs({ needsManagedFields: ({ spec }) => spec.paused }, items, sizes), plain(expected));
    }),
    seeded,
  );
});
