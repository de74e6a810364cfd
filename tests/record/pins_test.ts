import assert from "node:assert/strict";
import * as fc from "fast-check";
import { isDnsSubdomain } from "../../lib/api/names.ts";
import { decide, needsPodCheck } from "../../lib/decide/decide.ts";
import { phaseOf } from "../../lib/delivery/phase.ts";
import { fullDetail, statusOf } from "../../lib/delivery/status.ts";
import { approvalFor } from "../../lib/observe/approval.ts";
import { fresherCopies } from "../../lib/observe/sources.ts";
import { afterPinning } from "../../lib/pins/rollback.ts";
import { copyName, withData } from "../../lib/pins/names.ts";
import { formatPins, parsePins } from "../../lib/workload/pins.ts";
import { readReferences } from "../../lib/workload/references.ts";
import { App, FINISHED } from "./app.ts";
import { AUTO, Model } from "./model.ts";

const PINNED = { ...AUTO, "reroll.dev/pin": "true" };
const reading = (...keys: string[]) => ({
  envFrom: [],
  env: keys.map((key) => ({ name: key, valueFrom: { configMapKeyRef: { name: "settings", key } } })),
});

/** A Deployment that reads `a` of these keys, and has just been pinned. */
function pinned(data: Record<string, string>) {
  const model = new Model({ enablePins: true, compare: "consumed" });
  model.listed("ConfigMap", "settings", data);
  const app = new App(model, { annotations: PINNED, container: reading("a"), status: FINISHED });
  assert.deepEqual(app.pending, ["cm/settings pinned"]);
  const { copy, data: described } = app.state.sources.get("cm/settings").pending.pin;
  model.write("ConfigMap", copy, data);
  app.edit({ templateAnnotations: { "reroll.dev/pins": `settings=${copy}` } });
  assert.deepEqual(app.pending, []);
  return { model, app, copy, described };
}

Deno.test("a pinned workload is stale exactly while its copy lacks data that counts", () => {
  const { model, app } = pinned({ a: "1", b: "1" });
  model.write("ConfigMap", "settings", { a: "1", b: "2" });
  assert.deepEqual(app.pending, []);
  model.write("ConfigMap", "settings", { a: "2", b: "2" });
  app.edit({ container: { ...reading("a"), image: "app:2" } });
  assert.deepEqual(app.pending, ["cm/settings changed"], "a release carries the old pins");
  model.write("ConfigMap", "settings", { a: "1", b: "2" });
  assert.deepEqual(app.pending, [], "the pods have this data");
  app.edit({ container: reading("a", "b") });
  assert.equal(app.pending.length, 1, "the copy has an old value of a key that now counts");
});

Deno.test("while a change waits, the pods are listed only if a new pod could have got it", () => {
  const { model, app } = pinned({ a: "1" });
  const unpinned = new App(model, { annotations: AUTO, container: reading("a"), status: FINISHED, name: "unpinned" });
  app.state.delivery = undefined;
  model.write("ConfigMap", "settings", { a: "2" });
  const listsPods = ({ state }: App) =>
    needsPodCheck(state, phaseOf(state, model), { reason: "stage", detail: "" }, model);
  assert.deepEqual([app.pending.length, unpinned.pending.length], [1, 1]);
  assert.deepEqual([listsPods(app), listsPods(unpinned)], [false, true]);
});

Deno.test("after a release that reads more keys, those count and no others", () => {
  const whole = pinned({ a: "1", b: "1" });
  whole.app.edit({ container: {} });
  whole.model.write("ConfigMap", "settings", { a: "1" });
  assert.deepEqual(whole.app.pending, ["cm/settings changed"]);

  const { model, app } = pinned({ a: "1", b: "1", c: "1" });
  app.edit({ container: reading("a", "b") });
  model.write("ConfigMap", "settings", { a: "1", b: "1", c: "2" });
  assert.deepEqual(app.pending, []);
});

Deno.test("reading the pods pins nothing more, and rolls only for a later change of a sidecar's key", () => {
  const { model, app, copy, described } = pinned({ a: "1", b: "1" });
  app.state.pins = withData(app.state.pins, new Map([[copy, described]]));
  model.listed("ConfigMap", "injected", { a: "1" });
  model.write("ConfigMap", "settings", { a: "1", b: "2" });
  app.annotate({ "reroll.dev/references": "pods" });
  const containers = [reading("a", "b"), { envFrom: [{ configMapRef: { name: "injected" } }] }];
  app.check([app.pod({ references: readReferences({ containers }), pins: app.state.workload.template.pins })]);
  assert.deepEqual([app.pending, app.state.sources.has("cm/injected")], [[], true]);
  model.write("ConfigMap", "settings", { a: "1", b: "3" });
  assert.deepEqual(app.pending, ["cm/settings changed"]);
});

Deno.test("a source that is no longer followed loses its pin", () => {
  const { app } = pinned({ a: "1" });
  app.edit({ annotations: { "reroll.dev/pin": "true" } });
  assert.deepEqual(app.pending, ["cm/settings unpinned"]);
});

Deno.test("a copy's name is valid for any ConfigMap, and pins read back as they were written", async () => {
  const names = fc.stringMatching(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/, { size: "max" }).filter(isDnsSubdomain);
  await fc.assert(
    fc.asyncProperty(fc.uniqueArray(names, { maxLength: 4 }), fc.string(), (sources, junk) => {
      const pins = new Map(sources.map((name) => [name, copyName(name, junk)]));
      assert.deepEqual(parsePins(formatPins(pins)), pins);
      assert.equal(parsePins(junk).size, 0);
    }),
    { seed: 15 },
  );
});

Deno.test("a pin that is still to be written is no change of data to a reroll that restarts", () => {
  const model = new Model({ enablePins: true });
  model.listed("ConfigMap", "settings", { a: "1" });
  const first = new App(model, { annotations: PINNED, container: reading("a"), status: FINISHED });
  const app = first.afterRestart(first.record);
  assert.deepEqual(app.pending, ["cm/settings pinned"]);
  app.annotate({ "reroll.dev/pin": undefined });
  assert.deepEqual(app.pending, []);
});

const copyOf = (data: Record<string, string>) =>
  copyName("settings", new Model().listed("ConfigMap", "settings", data).digest);

/** Why the roll waits, or "due". */
function waitOf({ state, model }: App): string | undefined {
  const rollouts = { inCluster: 1, inNamespace: 1 };
  const policy = model.policyOf(state.workload);
  return decide({
    state,
    view: model,
    policy,
    settings: model.settings,
    rollouts,
    polled: false,
    deferred: {},
    now: model.now(),
  })
    .wait?.reason;
}

Deno.test("a new spec gets its data past a window, notify mode and a cap, and a restart does not", () => {
  for (const annotations of [{ "reroll.dev/window": "0 2 * * *" }, { "reroll.dev/mode": "notify" }, {}]) {
    const { model, app } = pinned({ a: "1" });
    Object.assign(model.settings, { maxRollouts: 1 });
    app.annotate(annotations);
    model.write("ConfigMap", "settings", { a: "2" });
    const pins = { "reroll.dev/pins": app.state.workload.template.pins };
    app.edit({ templateAnnotations: { ...pins, checksum: "2" }, status: {} });
    assert.notEqual(waitOf(app), "due");
    const record = app.record;
    app.edit({ container: { ...reading("a"), image: "app:2" } });
    assert.deepEqual([waitOf(app), waitOf(app.afterRestart(record))], ["due", "due"]);
    app.edit({ status: FINISHED });
    assert.notEqual(waitOf(app), "due", "its pods have run on the old data");
  }
});

Deno.test("a hold keeps the old pins from a new spec, unless it names a key that the copy lacks", () => {
  const { model, app } = pinned({ a: "1" });
  app.annotate({ "reroll.dev/hold": "true" });
  model.write("ConfigMap", "settings", { a: "2", b: "1" });
  app.edit({ container: { ...reading("a"), image: "app:2" }, status: { observedGeneration: 1000 } });
  assert.equal(waitOf(app), "hold");
  const problem = { kind: "crashing", text: "it keeps exiting" };
  app.check([app.pod({ ready: false, problem, pins: app.state.workload.template.pins })]);
  const status = statusOf(app.afterRestart(app.record).state, { reason: "hold", detail: "" }, model);
  assert.match(`${status.state}: ${fullDetail(status)}`, /^failed: .*it keeps exiting.*cm\/settings.*approve/);
  app.edit({ container: reading("a", "b") });
  assert.equal(waitOf(app), "due");
});

Deno.test("a copy with other data than its name stands for is not taken for the source", () => {
  const { model, app } = pinned({ a: "1" });
  model.delete("ConfigMap", copyOf({ a: "1" }));
  model.write("ConfigMap", copyOf({ a: "1" }), { a: "forged" });
  assert.deepEqual(app.pending, ["cm/settings changed"]);
});

Deno.test("a key that does not count is not pending, and the next roll takes a fresh copy for it", () => {
  const { model, app } = pinned({ a: "1", b: "1" });
  assert.equal(fresherCopies(app.state, model).size, 0);
  model.write("ConfigMap", "settings", { a: "1", b: "2" });
  assert.deepEqual([app.pending, fresherCopies(app.state, model).get("settings").name], [
    [],
    copyOf({ a: "1", b: "2" }),
  ]);
});

Deno.test("data that was undone stays rejected when pins are turned off or the strategy changes", () => {
  const { model, app } = pinned({ a: "1" });
  const good = app.state.workload.template.pins;
  model.write("ConfigMap", "settings", { a: "bad" });
  assert.equal(app.pending.length, 1);
  const { copy, data } = app.state.sources.get("cm/settings").pending.pin;
  app.state.pins = afterPinning(app.state, `settings=${copy}`, new Map([[copy, data]]));
  app.edit({ templateAnnotations: { "reroll.dev/pins": `settings=${copy}` } });
  app.edit({ templateAnnotations: { "reroll.dev/pins": good } });
  assert.equal(waitOf(app), "rolled-back");
  assert.equal(waitOf(app.afterRestart(app.record, { enablePins: false })), "rolled-back");
  for (const annotations of [{ "reroll.dev/reload-strategy": "evict" }, { "reroll.dev/pin": undefined }]) {
    app.annotate(annotations);
    assert.equal(waitOf(app), "rolled-back");
  }
  app.annotate({ "reroll.dev/approve": approvalFor(app.state, model) });
  assert.equal(waitOf(app), "due");
});

Deno.test("the record that a roll writes needs no save once the pod template has the new pins", () => {
  const { model, app } = pinned({ a: "1" });
  model.write("ConfigMap", "settings", { a: "2" });
  assert.equal(app.pending.length, 1);
  const { copy, data } = app.state.sources.get("cm/settings").pending.pin;
  const written = app.state.pins = afterPinning(app.state, `settings=${copy}`, new Map([[copy, data]]));
  app.edit({ templateAnnotations: { "reroll.dev/pins": `settings=${copy}` }, status: {} });
  assert.equal(written.revisions.length, 2);
  assert.equal(JSON.stringify(app.state.pins), JSON.stringify(written));
});
