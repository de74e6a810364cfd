import assert from "node:assert/strict";
import * as fc from "fast-check";
import { App, stocked } from "./app.ts";
import { AUTO, Model } from "./model.ts";

const CHANGED = ["cm/settings changed"];

Deno.test("only a change of data is owed, and a roll pays it", () => {
  const app = new App(stocked());
  const adopted = app.record;
  app.model.write("ConfigMap", "settings", { key: "A" }, { labels: { team: "a" } });
  assert.deepEqual(app.owes, []);
  assert.equal(app.afterRestart(adopted).record, adopted);
  app.model.write("ConfigMap", "settings", { key: "B" });
  assert.deepEqual(app.owes, CHANGED);
  app.roll();
  assert.deepEqual(app.owes, []);
  assert.deepEqual(app.afterRestart(app.record).owes, []);
});

Deno.test("once stale, a workload stays so when the change is taken back, across a restart too", () => {
  const app = new App(stocked());
  app.model.write("ConfigMap", "settings", { key: "B" });
  app.model.write("ConfigMap", "settings", { key: "A" });
  assert.deepEqual(app.owes, CHANGED);
  assert.deepEqual(app.afterRestart(app.record).owes, CHANGED);
});

Deno.test("a change made during downtime is owed only by a workload with a record", () => {
  const app = new App(stocked());
  const adopted = app.record;
  app.model.write("Secret", "token", { key: "B" });
  assert.deepEqual(app.afterRestart(adopted).owes, ["secret/token changed"]);
  assert.deepEqual(app.afterRestart(undefined).owes, []);
});

Deno.test("a workload whose event is late owes a change only if it was written before it", () => {
  const model = stocked();
  const before = model.nextVersion();
  model.write("ConfigMap", "settings", { key: "B" });
  const after = model.nextVersion();
  model.write("ConfigMap", "settings", { key: "B" }, { labels: { team: "a" } });
  assert.deepEqual(new App(model, {}, before).owes, CHANGED);
  assert.deepEqual(new App(model, {}, after).owes, []);
});

/** A workload that was written after a change, and adopted before that change's event. */
function overtaking() {
  const model = stocked();
  model.feedVersion = model.nextVersion();
  const resourceVersion = model.nextVersion();
  const app = new App(model);
  const adopted = app.record;
  model.feedVersion = undefined;
  model.write("ConfigMap", "settings", { key: "B" }, { resourceVersion });
  return { model, app, adopted };
}

Deno.test("a change whose event is late is not owed by a workload that was written after it, under any leader", () => {
  const { model, app, adopted } = overtaking();
  assert.deepEqual(app.owes, []);
  assert.deepEqual(app.afterRestart(adopted).owes, []);
  model.write("ConfigMap", "settings", { key: "A" });
  assert.deepEqual(app.owes, CHANGED);
  assert.deepEqual(app.afterRestart(app.record).owes, CHANGED);
});

Deno.test("a change is neither owed nor excused until the source's feed has reached the version of adoption", () => {
  const { model, app } = overtaking();
  model.feedVersion = model.getSource({ kind: "ConfigMap", namespace: "shop", name: "settings" })!.source!.version;
  assert.deepEqual(app.owes, []);
  assert.equal(app.state.sources.get("cm/settings")!.ahead, true);
});

Deno.test("a version of adoption that the workload has not reached excuses no change", () => {
  const { app, adopted } = overtaking();
  assert.deepEqual(app.afterRestart(adopted!.replaceAll(/"from":"\d+"/g, '"from":"999"')).owes, CHANGED);
});

Deno.test("a deleted source keeps its digest, and on return is owed only for other data", () => {
  for (
    const [kind, name, id] of [["ConfigMap", "settings", "cm/settings"], ["Secret", "token", "secret/token"]] as const
  ) {
    for (const key of ["A", "B"]) {
      const app = new App(stocked());
      const { d } = JSON.parse(app.record!).sources[id];
      const { version: rv } = app.model.delete(kind, name);
      assert.deepEqual(app.owes, []);
      assert.deepEqual(JSON.parse(app.record!).sources[id], { d, rv, absent: true });
      app.model.write(kind, name, { key }, { uid: "uid-2" });
      assert.deepEqual(app.owes, key === "A" ? [] : [`${id} changed`]);
    }
  }
});

Deno.test("a change whose source is then deleted waits for its return", () => {
  const app = new App(stocked());
  app.model.write("ConfigMap", "settings", { key: "B" });
  app.model.delete("ConfigMap", "settings");
  assert.deepEqual(app.owes, ["cm/settings awaited"]);
  assert.deepEqual(app.afterRestart(app.record).owes, ["cm/settings awaited"]);
  app.model.write("ConfigMap", "settings", { key: "A" }, { uid: "uid-2" });
  assert.deepEqual(app.owes, CHANGED);
});

Deno.test("a source that appears is adopted, and a change straight after is owed", () => {
  const model = new Model();
  const [prompt, busy] = [new App(model), new App(model)];
  model.write("ConfigMap", "settings", { key: "A" });
  assert.deepEqual(prompt.owes, []);
  model.write("ConfigMap", "settings", { key: "B" });
  assert.deepEqual([prompt.owes, busy.owes], [CHANGED, CHANGED]);
});

Deno.test("under the flags, coming and going are owed, and being there at start is not", () => {
  const app = new App(stocked({ reloadOnCreate: true, reloadOnDelete: true }));
  assert.deepEqual([app.owes, app.afterRestart(app.record).owes], [[], []]);
  app.model.delete("ConfigMap", "settings");
  assert.deepEqual(app.owes, ["cm/settings deleted"]);
  app.roll();
  assert.deepEqual([app.owes, app.afterRestart(app.record).owes], [[], []]);
  app.model.write("ConfigMap", "settings", { key: "A" }, { uid: "uid-2" });
  assert.deepEqual(app.owes, ["cm/settings created"]);
});

Deno.test("a source that cannot be listed is unknown, not absent", () => {
  const app = new App(stocked({ reloadOnDelete: true }));
  const adopted = app.record;
  app.model.listable = false;
  assert.deepEqual([app.owes, app.record], [[], adopted]);
});

Deno.test("a new choice of keys is not owed, and hides no change made during downtime", () => {
  const app = new App(stocked());
  const adopted = app.record;
  assert.deepEqual(app.afterRestart(adopted, { ignoreKeys: ["other"] }).owes, []);
  app.model.write("ConfigMap", "settings", { key: "B" });
  assert.deepEqual(app.afterRestart(adopted, { ignoreKeys: ["other"] }).owes, CHANGED);
});

Deno.test("an entry from beyond our feed is waited for, not rolled", () => {
  const lagging = stocked();
  const leader = new App(stocked());
  leader.model.write("ConfigMap", "settings", { key: "B" }, { resourceVersion: "103" });
  leader.roll();
  const app = new App(lagging, { annotations: { ...AUTO, "reroll.dev/seen": leader.record! } }, "104");
  assert.deepEqual([app.owes, app.state.sources.get("cm/settings")?.ahead], [[], true]);
  lagging.write("ConfigMap", "settings", { key: "B" });
  assert.deepEqual([app.owes, Boolean(app.state.sources.get("cm/settings")?.ahead)], [[], false]);
});

Deno.test("through any writes, deletions, rolls and restarts, a roll is owed exactly when the data has moved", () => {
  const steps = fc.array(fc.constantFrom("A", "B", "C", "delete", "roll", "restart"), { maxLength: 20, size: "max" });
  const property = fc.property(steps, (steps) => {
    let app = new App(stocked());
    let [data, present, owed, lives] = ["A", true, false, 1];
    for (const step of steps) {
      if (step === "restart") app = app.afterRestart(app.record);
      else if (step === "roll") {
        if (owed && present) app.roll();
        owed &&= !present;
      } else if (step === "delete") {
        if (present) app.model.delete("ConfigMap", "settings");
        [present, lives] = [false, lives + 1];
      } else {
        app.model.write("ConfigMap", "settings", { key: step }, { uid: `uid-${lives}` });
        [owed, data, present] = [owed || step !== data, step, true];
      }
      assert.deepEqual(app.owes, owed ? [present ? "cm/settings changed" : "cm/settings awaited"] : []);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
