/** The rules that hold for a delivery whatever its way. */
import assert from "node:assert/strict";
import { ApiError } from "../../lib/api/errors.ts";
import { planEviction } from "../../lib/delivery/by_eviction.ts";
import { noteArrivalBeforeRoll } from "../../lib/delivery/delivery.ts";
import { statusOf } from "../../lib/delivery/status.ts";
import { approvalFor } from "../../lib/observe/approval.ts";
import { App, FINISHED, stocked } from "../record/app.ts";
import { AUTO } from "../record/model.ts";

const [HOLD, APPROVE, STRATEGY] = ["hold", "approve", "reload-strategy"].map((name) => `reroll.dev/${name}`);
const POD_BY_POD = ["evict", "in-place"] as const;
const CRASHING = { ready: false, problem: { kind: "crashing", text: "the pod keeps exiting" } } as const;

/** A Deployment with one pod, and a change that is pending. */
function changed(annotations = {}) {
  const app = new App(stocked(), { annotations: { ...AUTO, ...annotations }, status: FINISHED });
  const old = app.pod();
  app.model.pass(3600);
  app.model.write("ConfigMap", "settings", { key: "B" });
  assert.equal(app.pending.length, 1);
  app.model.pass(5);
  const begin = (name: (typeof POD_BY_POD)[number]) =>
    app.begin(name === "evict" ? planEviction([old], Infinity)! : { name, token: "token" });
  return { app, old, begin };
}

const status = ({ state, model }: App) => statusOf(state, undefined, model);

for (const way of POD_BY_POD) {
  Deno.test(`a new leader finishes a delivery whose record arrives after it took over (${way})`, () => {
    const { app: oldLeader, old, begin } = changed({ [STRATEGY]: way });
    const newLeader = oldLeader.afterRestart(oldLeader.record);
    assert.equal(newLeader.pending.length, 1);
    begin(way);
    newLeader.annotate({ "reroll.dev/seen": oldLeader.record });
    assert.deepEqual([newLeader.pending, newLeader.phase, newLeader.next([old]).type], [[], "spreading", "send"]);
  });

  Deno.test(`an approval lets a delivery past the hold that is set, and past no later one (${way})`, () => {
    const { app, old, begin } = changed({ [STRATEGY]: way, [HOLD]: "true" });
    app.annotate({ [APPROVE]: approvalFor(app.state, app.model) });
    begin(way);
    assert.equal(app.afterRestart(app.record).next([old]).type, "send");
    app.annotate({ [HOLD]: undefined });
    app.annotate({ [HOLD]: "true" });
    assert.deepEqual([app.next([old]).type, status(app).reason], ["wait", "hold"]);

    app.annotate({ [APPROVE]: approvalFor(app.state, app.model) });
    assert.deepEqual([app.next([old]).type, app.state.usedApproval], ["send", app.state.workload.approval]);
  });

  Deno.test(`the time on hold does not count towards the timeout (${way})`, () => {
    const { app, old, begin } = changed({ [STRATEGY]: way });
    begin(way);
    app.annotate({ [HOLD]: "true" });
    app.model.pass(3600);
    app.check([old]);
    assert.equal(app.phase, "held");
    app.annotate({ [HOLD]: undefined });
    app.check([old]);
    assert.equal(app.phase, "spreading");
  });
}

Deno.test("a roll supersedes a reload, unless it finds that every pod has been reloaded and none has failed", () => {
  const endWith = (podsFrom: (old: object) => object[]) => {
    const { app, old, begin } = changed({ [STRATEGY]: "in-place" });
    begin("in-place");
    app.model.write("ConfigMap", "settings", { key: "C" });
    noteArrivalBeforeRoll(app.state, podsFrom({ ...old, refreshed: "token 0 1" }), app.model);
    begin("in-place");
    assert.deepEqual(app.state.history.slice(1).map(({ end }) => end), [undefined]);
    return app.state.history[0].end;
  };
  assert.equal(endWith((pod) => [pod]), "delivered");
  assert.equal(endWith((pod) => [pod, { ...pod, refreshed: "earlier 0 1" }]), "superseded");
  assert.equal(endWith((pod) => [{ ...pod, ...CRASHING }]), "superseded");
  assert.equal(endWith(() => []), "superseded");
});

Deno.test("without a list of the pods, a roll trusts a finished status only of a built-in kind", () => {
  const endFor = (name: string) => {
    const { app } = changed();
    app.roll();
    app.edit({ status: FINISHED });
    const { workload } = app.state;
    app.state.workload = { ...workload, kind: { ...workload.kind, name } };
    noteArrivalBeforeRoll(app.state, undefined, app.model);
    return app.state.history[0].end;
  };
  assert.deepEqual([endFor("Deployment"), endFor("custom")], ["delivered", undefined]);
});

Deno.test("a new pod that crashes fails an eviction as it does a rollout, and the record keeps the cause", () => {
  for (const way of ["evict", "rollout"] as const) {
    const { app, old, begin } = changed();
    if (way === "evict") begin(way);
    else app.roll();
    app.check([old, app.pod(CRASHING)]);
    assert.match(status(app.afterRestart(app.record)).detail, /has failed: the pod keeps exiting/);
  }
});

Deno.test("an eviction that the server keeps refusing fails with its reason, and one that a budget stops is blocked", () => {
  for (const [failure, state, reason] of [["server", "failed"], ["throttled", "stale", "blocked"]] as const) {
    const { app, old, begin } = changed();
    begin("evict");
    const tryAfter = (seconds: number, error?: ApiError) => {
      app.model.pass(seconds);
      app.reply(app.next([old]).requests[0], { error });
    };
    tryAfter(0, new ApiError(failure, "the server's reason"));
    assert.match(status(app).detail, /being evicted; .* the server's reason/);
    tryAfter(600, new ApiError(failure, "the server's reason"));
    assert.deepEqual([status(app).state, status(app).reason], [state, reason]);
    assert.match(status(app).detail, /the server's reason/);
    tryAfter(5);
    app.check([app.pod()]);
    assert.equal(status(app).state, "current");
  }
});

Deno.test("the strategy evict takes over from a rollout that has left old pods", () => {
  const { app, old } = changed();
  app.roll();
  app.edit({ container: {}, status: FINISHED });
  app.check([old]);
  assert.deepEqual([app.pending, status(app).reason], [[], "reverted"]);
  app.annotate({ [STRATEGY]: "evict" });
  app.check([old]);
  assert.deepEqual([app.pending, app.afterRestart(app.record).pending], [["cm/settings changed"], [
    "cm/settings changed",
  ]]);
});

Deno.test("a failure comes first unless a roll is near, or the data that failed has been replaced", () => {
  const { app, old } = changed();
  app.roll();
  app.check([old, app.pod(CRASHING)]);
  const statesWhile = (reason: "hold" | "debounce") => {
    assert.ok(app.pending.length > 0);
    const { state, also } = statusOf(app.state, { reason, detail: "" }, app.model);
    return [state, also?.state];
  };
  app.model.write("Secret", "token", { key: "B" });
  assert.deepEqual([statesWhile("hold"), statesWhile("debounce")], [["failed", "stale"], ["stale", "failed"]]);
  app.model.write("ConfigMap", "settings", { key: "mended" });
  assert.deepEqual(statesWhile("hold"), ["stale", "failed"]);
});

for (const way of POD_BY_POD) {
  Deno.test(`a hold on the controller stops a delivery that was approved past the workload's hold (${way})`, () => {
    const { app, old, begin } = changed({ [STRATEGY]: way, [HOLD]: "true" });
    app.annotate({ [APPROVE]: approvalFor(app.state, app.model) });
    begin(way);
    Object.assign(app.model.settings, { hold: true });
    assert.equal(app.next([old]).type, "wait");
    assert.match(status(app).detail, /the controller has --hold/);
  });

  Deno.test(`a delivery goes on after the workload has lost the entry of its source (${way})`, () => {
    const { app, old, begin } = changed({ [STRATEGY]: way });
    begin(way);
    app.annotate({ "configmaps.exclude.reloader.stakater.com/reload": "settings" });
    assert.equal(app.next([old]).type, "send");
  });

  Deno.test(`while a new pod crashes, reroll sends no request, and the delivery does not end (${way})`, () => {
    const { app, old, begin } = changed({ [STRATEGY]: way });
    begin(way);
    const crashing = app.pod(CRASHING);
    assert.deepEqual([app.next([old, crashing]).type, app.next([crashing]).type, app.phase], [
      "wait",
      "wait",
      "failed",
    ]);
    app.check([app.pod()]);
    assert.equal(app.phase, "done");
  });
}

Deno.test("a refused eviction is forgotten once its pod has gone all the same", () => {
  const { app, old, begin } = changed();
  begin("evict");
  app.reply(app.next([old]).requests[0], { error: new ApiError("server", "timed out") });
  app.model.pass(60);
  app.check([app.pod({ ready: false, problem: { kind: "not-ready", text: "starting" } })]);
  assert.equal(app.phase, "spreading");
});
