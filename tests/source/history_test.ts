import assert from "node:assert/strict";
import { changePointOf, keysChangedSince, lastChange } from "../../lib/source/history.ts";
import { Model } from "../record/model.ts";

const everyKey = () => true;

Deno.test("each key remembers the version of its last change, which a label does not move", () => {
  const model = new Model();
  const start = model.listed("ConfigMap", "settings", { a: "1", b: "1" });
  const first = model.write("ConfigMap", "settings", { a: "2", b: "1" });
  const second = model.write("ConfigMap", "settings", { a: "2" });
  const labelled = model.write("ConfigMap", "settings", { a: "2" }, { labels: { team: "a" } });
  assert.equal(labelled.dataVersion, second.version);
  assert.deepEqual(keysChangedSince(labelled, start.version, everyKey), ["a", "b"]);
  assert.deepEqual(keysChangedSince(labelled, first.version, everyKey), ["b"]);
  assert.deepEqual(keysChangedSince(labelled, second.version, everyKey), []);
});

Deno.test("a list only bounds the version of a change, exactly also beyond 2^53", () => {
  const [after, version] = ["9007199254740992", "9007199254740999"];
  assert.equal(changePointOf(after, version, { by: "list", sequence: 1, at: 0 }).earliest, "9007199254740993");
  assert.equal(changePointOf(after, version, { by: "watch", sequence: 1, at: 0 }).earliest, version);
});

Deno.test("a source that goes through endless keys takes bounded memory, and loses no change", () => {
  const model = new Model();
  const keys = (round: number) => Object.fromEntries(Array.from({ length: 300 }, (_, i) => [`${round}-${i}`, ""]));
  model.listed("ConfigMap", "settings", { watched: "1" });
  const changed = model.write("ConfigMap", "settings", { watched: "2" });
  let source = changed;
  for (let round = 0; round < 10; round++) {
    source = model.write("ConfigMap", "settings", { watched: "2", ...keys(round) });
  }
  assert.ok(source.history!.keys.size <= 1000);
  assert.ok(Number(lastChange(source.history, (key) => key === "watched")?.latest) >= Number(changed.version));
});

Deno.test("versions from before a restore of etcd are forgotten", () => {
  const model = new Model();
  model.listed("ConfigMap", "settings", { a: "1", b: "1" });
  model.write("ConfigMap", "settings", { a: "2", b: "1" });
  const restored = model.write("ConfigMap", "settings", { a: "2", b: "0" }, { resourceVersion: "50" });
  assert.deepEqual(keysChangedSince(restored, "50", everyKey), []);
  assert.deepEqual(keysChangedSince(restored, "49", everyKey), ["b"]);
});
