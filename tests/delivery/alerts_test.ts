import assert from "node:assert/strict";
import { withAlerts } from "../../lib/delivery/alerts.ts";
import { approvalFor } from "../../lib/observe/approval.ts";
import { readAlertNames } from "../../lib/options/alert_names.ts";
import { KINDS } from "../../lib/workload/kinds.ts";
import { baking, status, statusWith, summary, WAYS } from "./baking.ts";

function watched(way = "rollout") {
  const { app, model, pods } = baking(way, { annotations: { "reroll.dev/alerts": "Errors" } });
  const alert = (fields = {}) => ({ name: "Errors", isFiring: true, activeAt: model.now(), labels: {}, ...fields });
  /** The summary once this much time has passed, and reroll has read this. */
  const after = (seconds: number, reading: object, listed = pods) => {
    model.pass(seconds);
    model.alertsOf = () => reading;
    app.check(listed);
    return summary(app);
  };
  const approve = () => app.annotate({ "reroll.dev/approve": approvalFor(app.state, model) });
  return { app, model, pods, alert, after, approve };
}

for (const way of WAYS) {
  Deno.test(`an alert that begins to fire fails the delivery until it is approved (${way})`, () => {
    const { app, model, alert, after, approve } = watched(way);
    assert.equal(status(app).until, model.now() + 180_000);
    assert.equal(after(5, { active: [alert()] }), "failed");
    assert.match(status(app.afterRestart(app.record)).detail, /the alert Errors has begun to fire/);
    assert.equal(after(3600, { active: [] }), "failed");
    approve();
    assert.equal(after(0, { active: [alert()] }), "current");
  });

  Deno.test(`a pending alert and a Prometheus that is down delay the bake without limit, and fail nothing (${way})`, () => {
    const { app, alert, after, approve } = watched(way);
    assert.equal(after(7200, { active: [alert({ isFiring: false })] }), "current baking");
    assert.equal(status(app).warning, undefined);
    assert.equal(after(7200, { problem: "it is down" }), "current baking");
    assert.equal(status(app).warning, "AlertsUnreadable");
    approve();
    assert.equal(after(0, { problem: "it is down" }), "current");
  });
}

Deno.test("a bake does not end before reroll has read its alerts", () => {
  const { after } = watched();
  assert.deepEqual([after(180, undefined), after(0, { active: [] })], ["current baking", "current"]);
});

Deno.test("an alert from before the roll, or about another workload or an old pod, does not count", () => {
  const summaryWith = (fields: (pod: string) => object, listed?: "forbidden") => {
    const { alert, after, pods } = watched();
    return after(180, { active: [alert(fields(pods[0].name))] }, listed);
  };
  assert.equal(summaryWith(() => ({ activeAt: 0 })), "current");
  assert.equal(summaryWith(() => ({ labels: { deployment: "other" } })), "current");
  assert.equal(summaryWith(() => ({ labels: { pod: "app-5d8f7-old12" } })), "current");
  assert.equal(summaryWith(() => ({ labels: { pod: "app-api-5d8f7-abcde" } }), "forbidden"), "current");
  assert.equal(summaryWith(() => ({ labels: { pod: "app-5d8f7-abcde" } }), "forbidden"), "failed");
  assert.equal(summaryWith((pod) => ({ labels: { pod } })), "failed");
  assert.equal(summaryWith(() => ({ labels: { deployment: "app", pod: "kube-state-metrics-0" } })), "failed");
});

/** What an alert for a pod does to the delivery. The times are seconds from the start of the bake. */
function outcomeOfAlert(kind, { activeAt, readAt, recreatedAt = 0 }) {
  const { app, model, alert } = watched();
  const { delivery } = app.state;
  const beganAt = model.now() + 20_000;
  model.pass(20 + recreatedAt);
  const pod = app.pod({ name: "app-0" });
  const active = [alert({ labels: { pod: pod.name }, activeAt: beganAt + activeAt * 1000 })];
  model.pass(readAt - recreatedAt);
  model.alertsOf = () => ({ active });
  const { failure, alerts } = withAlerts([pod], {
    state: { ...app.state, workload: { ...app.state.workload, kind } },
    delivery: { ...delivery, bake: { ...delivery.bake, at: beganAt } },
    view: model,
  });
  return failure?.kind ?? alerts?.delay;
}

Deno.test("an alert that began with a StatefulSet's old pod delays the bake of the new pod", () => {
  for (const activeAt of [-10, 0]) {
    assert.equal(outcomeOfAlert(KINDS.StatefulSet, { activeAt, readAt: 20 }), "the alert Errors still fires");
  }
  assert.equal(outcomeOfAlert(KINDS.StatefulSet, { activeAt: 5, readAt: 20 }), "alert");
  assert.equal(outcomeOfAlert(KINDS.Deployment, { activeAt: 0, readAt: 20 }), "alert");
});

Deno.test("such an alert fails the delivery once it has outlasted the bake by --rollout-timeout", () => {
  const limit = 180 + watched().model.settings.rolloutTimeoutMs / 1000;
  assert.equal(outcomeOfAlert(KINDS.StatefulSet, { activeAt: -10, readAt: limit - 1 }), "the alert Errors still fires");
  assert.equal(outcomeOfAlert(KINDS.StatefulSet, { activeAt: -10, readAt: limit }), "alert");
});

Deno.test("an alert that began during the bake fails the delivery, although its pod has been replaced since", () => {
  assert.equal(outcomeOfAlert(KINDS.StatefulSet, { activeAt: 30, recreatedAt: 45, readAt: 90 }), "alert");
});

Deno.test("a fix is delivered while the alert fires, but is not good until the alert has ended", () => {
  const { app, model, alert, after } = watched();
  const firing = { active: [alert()] };
  assert.equal(after(5, firing), "failed");
  model.write("ConfigMap", "settings", { key: "C" });
  app.roll("e".repeat(40));
  model.pass(5);
  app.edit({ status: statusWith(3) });
  const pods = [app.pod(), app.pod(), app.pod()];
  assert.deepEqual([after(0, firing, pods), after(600, firing, pods)], ["current baking", "current baking"]);
  assert.equal(after(0, { active: [] }, pods), "current");
});

Deno.test("a malformed name is reported and left out, and the others count", () => {
  for (const name of ['a"}', "a|b", ".*", "a b", "a\\", "a\nb", "x".repeat(200)]) {
    const { names, problem } = readAlertNames(`Errors, ${name},Slow-2.x`);
    assert.deepEqual(names, ["Errors", "Slow-2.x"]);
    assert.match(problem, /is not the name of an alert/);
  }
});

Deno.test("a restart does not hide an alert that was pending in the bake", () => {
  const { app, model, alert, after } = watched();
  model.pass(5);
  const firing = { active: [alert()] };
  model.pass(5);
  app.edit({ templateAnnotations: { restartedAt: "now" }, status: statusWith(3) });
  const pods = [app.pod(), app.pod(), app.pod()];
  assert.deepEqual([after(0, firing, pods), after(600, firing, pods)], ["current baking", "current baking"]);
});
