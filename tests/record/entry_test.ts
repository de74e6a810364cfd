import assert from "node:assert/strict";
import * as fc from "fast-check";
import { App, stocked } from "./app.ts";
import { AUTO, Model } from "./model.ts";

const CHANGED = ["cm/settings changed"];

Deno.test("only a change of data becomes pending, and a roll delivers it", () => {
  const app = new App(stocked());
  const adopted = app.record;
  app.model.write("ConfigMap", "settings", { key: "A" }, { labels: { team: "a" } });
  assert.deepEqual(app.pending, []);
  assert.equal(app.afterRestart(adopted).record, adopted);
  app.model.write("ConfigMap", "settings", { key: "B" });
  assert.deepEqual(app.pending, CHANGED);
  app.roll();
  assert.deepEqual(app.pending, []);
  assert.deepEqual(app.afterRestart(app.record).pending, []);
});

Deno.test("an entry that has not changed stays the same object, however many other entries come and go", () => {
  const app = new App(stocked());
  app.model.write("ConfigMap", "settings", { key: "B" });
  app.roll();
  const editLabels = (team: string) => app.model.write("ConfigMap", "settings", { key: "B" }, { labels: { team } });
  editLabels("a");
  const entry = app.state.sources.get("cm/settings");
  for (let edit = 0; edit < 600; edit++) {
    app.model.write("Secret", "token", { key: `${edit}` });
    app.roll();
    app.model.write("Secret", "token", { key: `${edit}` }, { labels: { team: "a" } });
  }
  editLabels("b");
  assert.equal(app.state.sources.get("cm/settings"), entry);
});

Deno.test("once stale, a workload stays so when the change is taken back, across a restart too", () => {
  const app = new App(stocked());
  app.model.write("ConfigMap", "settings", { key: "B" });
  app.model.write("ConfigMap", "settings", { key: "A" });
  assert.deepEqual(app.pending, CHANGED);
  assert.deepEqual(app.afterRestart(app.record).pending, CHANGED);
});

Deno.test("a change made during downtime is pending only for a workload with a record", () => {
  const app = new App(stocked());
  const adopted = app.record;
  app.model.write("Secret", "token", { key: "B" });
  assert.deepEqual(app.afterRestart(adopted).pending, ["secret/token changed"]);
  assert.deepEqual(app.afterRestart(undefined).pending, []);
});

Deno.test("a workload whose event is late is stale for a change only if it was written before it", () => {
  const model = stocked();
  const before = model.nextVersion();
  model.write("ConfigMap", "settings", { key: "B" });
  const after = model.nextVersion();
  model.write("ConfigMap", "settings", { key: "B" }, { labels: { team: "a" } });
  assert.deepEqual(new App(model, {}, before).pending, CHANGED);
  assert.deepEqual(new App(model, {}, after).pending, []);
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

Deno.test("a late change is not pending for a workload that was written after it, under any leader", () => {
  const { model, app, adopted } = overtaking();
  assert.deepEqual(app.pending, []);
  assert.deepEqual(app.afterRestart(adopted).pending, []);
  model.write("ConfigMap", "settings", { key: "A" });
  assert.deepEqual(app.pending, CHANGED);
  assert.deepEqual(app.afterRestart(app.record).pending, CHANGED);
});

Deno.test("a change is neither pending nor dismissed until the feed has reached the version of adoption", () => {
  const { model, app } = overtaking();
  model.feedVersion = model.getSource({ kind: "ConfigMap", namespace: "shop", name: "settings" })!.source!.version;
  assert.deepEqual(app.pending, []);
  assert.equal(app.state.sources.get("cm/settings")!.ahead, true);
});

Deno.test("a version of adoption that the workload has not reached hides no change", () => {
  const { app, adopted } = overtaking();
  assert.deepEqual(app.afterRestart(adopted!.replaceAll(/"from":"\d+"/g, '"from":"999"')).pending, CHANGED);
});

Deno.test("a deleted source keeps its digest, and on return needs a roll only for other data", () => {
  for (
    const [kind, name, id] of [["ConfigMap", "settings", "cm/settings"], ["Secret", "token", "secret/token"]] as const
  ) {
    for (const key of ["A", "B"]) {
      const app = new App(stocked());
      const { d } = JSON.parse(app.record!).sources[id];
      const { version: rv } = app.model.delete(kind, name);
      assert.deepEqual(app.pending, []);
      assert.deepEqual(JSON.parse(app.record!).sources[id], { d, rv, absent: true });
      app.model.write(kind, name, { key }, { uid: "uid-2" });
      assert.deepEqual(app.pending, key === "A" ? [] : [`${id} changed`]);
    }
  }
});

Deno.test("a change whose source is then deleted waits for its return", () => {
  const app = new App(stocked());
  app.model.write("ConfigMap", "settings", { key: "B" });
  app.model.delete("ConfigMap", "settings");
  assert.deepEqual(app.pending, ["cm/settings awaited"]);
  assert.deepEqual(app.afterRestart(app.record).pending, ["cm/settings awaited"]);
  app.model.write("ConfigMap", "settings", { key: "A" }, { uid: "uid-2" });
  assert.deepEqual(app.pending, CHANGED);
});

Deno.test("a source that appears is adopted, and a change straight after is pending", () => {
  const model = new Model();
  const [prompt, busy] = [new App(model), new App(model)];
  model.write("ConfigMap", "settings", { key: "A" });
  assert.deepEqual(prompt.pending, []);
  model.write("ConfigMap", "settings", { key: "B" });
  assert.deepEqual([prompt.pending, busy.pending], [CHANGED, CHANGED]);
});

Deno.test("under the flags, creation and deletion need a roll, and being there at start does not", () => {
  const app = new App(stocked({ reloadOnCreate: true, reloadOnDelete: true }));
  assert.deepEqual([app.pending, app.afterRestart(app.record).pending], [[], []]);
  app.model.delete("ConfigMap", "settings");
  assert.deepEqual(app.pending, ["cm/settings deleted"]);
  app.roll();
  assert.deepEqual([app.pending, app.afterRestart(app.record).pending], [[], []]);
  app.model.write("ConfigMap", "settings", { key: "A" }, { uid: "uid-2" });
  assert.deepEqual(app.pending, ["cm/settings created"]);
});

Deno.test("a source that cannot be listed is unknown, not absent", () => {
  const app = new App(stocked({ reloadOnDelete: true }));
  const adopted = app.record;
  app.model.listable = false;
  assert.deepEqual([app.pending, app.record], [[], adopted]);
});

Deno.test("a new choice of keys needs no roll, and hides no change made during downtime", () => {
  const app = new App(stocked());
  const adopted = app.record;
  assert.deepEqual(app.afterRestart(adopted, { ignoreKeys: ["other"] }).pending, []);
  app.model.write("ConfigMap", "settings", { key: "B" });
  assert.deepEqual(app.afterRestart(adopted, { ignoreKeys: ["other"] }).pending, CHANGED);
});

Deno.test("an entry from beyond the feed is waited for, not rolled", () => {
  const lagging = stocked();
  const leader = new App(stocked());
  leader.model.write("ConfigMap", "settings", { key: "B" }, { resourceVersion: "103" });
  leader.roll();
  const app = new App(lagging, { annotations: { ...AUTO, "reroll.dev/seen": leader.record! } }, "104");
  assert.deepEqual([app.pending, app.state.sources.get("cm/settings")?.ahead], [[], true]);
  lagging.write("ConfigMap", "settings", { key: "B" });
  assert.deepEqual([app.pending, Boolean(app.state.sources.get("cm/settings")?.ahead)], [[], false]);
});

Deno.test("through any writes, deletions, rolls and restarts, a roll is due exactly when the data has moved", () => {
  const steps = fc.array(fc.constantFrom("A", "B", "C", "delete", "roll", "restart"), { maxLength: 20, size: "max" });
  const property = fc.property(steps, (steps) => {
    let app = new App(stocked());
    let [data, present, pending, lives] = ["A", true, false, 1];
    for (const step of steps) {
      if (step === "restart") app = app.afterRestart(app.record);
      else if (step === "roll") {
        if (pending && present) app.roll();
        pending &&= !present;
      } else if (step === "delete") {
        if (present) app.model.delete("ConfigMap", "settings");
        [present, lives] = [false, lives + 1];
      } else {
        app.model.write("ConfigMap", "settings", { key: step }, { uid: `uid-${lives}` });
        [pending, data, present] = [pending || step !== data, step, true];
      }
      assert.deepEqual(app.pending, pending ? [present ? "cm/settings changed" : "cm/settings awaited"] : []);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
