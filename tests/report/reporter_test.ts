import assert from "node:assert/strict";
import { ApiError } from "../../lib/api/errors.ts";
import type { Api, ObjectReference } from "../../lib/api/types.ts";
import { metaInfoData } from "../../lib/options/published.ts";
import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import { publishMetaInfo } from "../../lib/report/meta_info.ts";
import { createReporter } from "../../lib/report/reporter.ts";
import { eventually, type Json, startCluster } from "../support/cluster.ts";
import { grant, rule, tokenWith } from "../support/rights.ts";
import { VirtualClock } from "../support/virtual_clock.ts";
import { clientOf } from "./client.ts";
import { change, deployment, idleMetrics, memoryLog, rolled, valueOf } from "./support.ts";

function start(api: Api, eventsEnabled = true) {
  const [clock, log, metrics] = [new VirtualClock(), memoryLog(), idleMetrics()] as const;
  const alerts: string[] = [];
  const alert = ({ type }: { type: string }) => alerts.push(type);
  const dropped = () => valueOf(metrics, 'reroll_dropped_total{kind="event"}');
  return { ...createReporter({ log, metrics, api, clock, eventsEnabled, alert }), clock, log, alerts, dropped };
}

const failed = (workload: ObjectReference) => ({ ...rolled(workload), type: "rollFailed", error: "denied" } as const);

Deno.test("a warning or a note is logged with a fixed message for its reason", () => {
  const { report, log } = start({ request: () => assert.fail("Events are off") }, false);
  report({ type: "warning", object: deployment(), reason: "Reverted", message: "a" });
  report({ type: "note", object: deployment(), reason: "Evicted", message: "b" });
  report({ type: "warning", object: deployment(), reason: "Unlisted", message: "c" });
  assert.deepEqual(log.lines.map(({ level, msg, reason, detail }) => [level, msg, reason, detail]), [
    ["warning", "Another writer reverted the roll", "Reverted", "a"],
    ["info", "Evicted an outdated pod", "Evicted", "b"],
    ["warning", "Unlisted", "Unlisted", "c"],
  ]);
});

Deno.test("on a real API server", async (t) => {
  await using cluster = await startCluster();
  const token = await tokenWith(cluster, [rule("", "events", "create patch")]);
  const eventsIn = async (namespace: string): Promise<Json[]> =>
    (await cluster.request("GET", `/api/v1/namespaces/${namespace}/events`)).items;

  await t.step("each roll is one POST of an Event that names its sources and keys", async () => {
    using api = clientOf(cluster, token);
    const namespace = await cluster.namespace();
    const { report, flush } = start(api);
    const workload = deployment(namespace);
    const causes = [change({ kind: "Secret", keys: [..."abcdefg"] }), change({ what: "deleted", keys: [] })];
    report(rolled(workload, causes));
    report(rolled(workload, causes));
    await flush();
    assert.deepEqual(api.requests, ["POST 201", "POST 201"]);
    const [{ type, reason, message, source, count, involvedObject }] = await eventsIn(namespace);
    assert.deepEqual([type, reason, source.component, count], ["Normal", "Reloaded", "reloader-secrets", 1]);
    assert.deepEqual(involvedObject, workload);
    assert.equal(
      message,
      `Rolled Deployment ${namespace}/web: Secret shop/app changed (a, b, c, d, e and 2 more), ` +
        "ConfigMap shop/app was deleted",
    );
  });

  await t.step("every kind of Event is accepted, whatever its length or text, and two of them alert", async () => {
    using api = clientOf(cluster, token);
    const namespace = await cluster.namespace();
    const { report, flush, alerts } = start(api);
    const about = { object: deployment(namespace, "a.".repeat(126) + "a"), causes: [change()] };
    report({ ...about, type: "stale" });
    report({ ...about, type: "waiting", reason: "window", detail: "opens at 02:00" });
    report({ object: about.object, type: "warning", reason: "Odd", message: "\x1b[2J\n".repeat(9999) });
    report({ object: about.object, type: "note", reason: "Resumed", message: "Resumed" });
    report({ ...about, type: "wouldRoll" });
    report(failed(about.object));
    report(rolled(about.object));
    await flush();
    const events = new Map(
      (await eventsIn(namespace)).map((event) => [`${event.type} ${event.reason}`, event.message]),
    );
    assert.deepEqual(
      [...events.keys()].sort(),
      ["Normal Reloaded", "Normal Resumed", "Normal Stale", "Normal Waiting", "Warning Odd", "Warning ReloadFail"],
    );
    assert.match(events.get("Normal Waiting"), /\(window\): opens at 02:00: ConfigMap shop\/app changed/);
    assert.match(events.get("Warning Odd"), /^\\u001b\[2J\\n.{1012}…$/);
    assert.deepEqual(alerts, ["stale", "rolled"]);
  });

  await t.step("repeats are folded and throttled, apart from other reasons, and outlive an expiry", async () => {
    using api = clientOf(cluster, token);
    const namespace = await cluster.namespace();
    const { report, flush, clock } = start(api);
    const repeat = async (times: number) => {
      for (let n = 0; n < times; n++) {
        report(failed(deployment(namespace)));
        await flush();
      }
      return (await eventsIn(namespace)).filter(({ reason }) => reason === "ReloadFail");
    };
    assert.deepEqual((await repeat(30)).map(({ count }) => count), [25]);
    report(rolled(deployment(namespace)));
    await flush();
    assert.deepEqual(api.requests, ["POST 201", ...Array(24).fill("PATCH 200"), "POST 201"]);

    await clock.advance(5 * 60_000);
    const [{ count, metadata, lastTimestamp }] = await repeat(2);
    assert.deepEqual([count, lastTimestamp], [31, "2026-01-01T00:05:00Z"]);
    await cluster.request("DELETE", `/api/v1/namespaces/${namespace}/events/${metadata.name}`);
    await clock.advance(5 * 60_000);
    assert.deepEqual((await repeat(1)).map(({ count }) => count), [33]);
  });

  await t.step("a lost reply is retried, and makes no second Event", async () => {
    using api = clientOf(cluster, token);
    const namespace = await cluster.namespace();
    const { report, flush, clock, dropped } = start({
      async request(request) {
        await api.request(request);
        throw new ApiError("network", "reset");
      },
    });
    report(rolled(deployment(namespace)));
    await eventually(() => clock.pending === 1);
    await clock.advance(500);
    await flush();
    assert.deepEqual([api.requests, dropped()], [["POST 201", "POST 409"], 0]);
  });

  await t.step("a refusal is logged once, is not hammered, spares other namespaces and heals", async () => {
    const [allowed, refused] = [await cluster.namespace(), await cluster.namespace()];
    const rights = [rule("", "events", "create")];
    const scoped = await tokenWith(cluster, { namespaces: { [allowed]: rights } });
    using api = clientOf(cluster, scoped);
    const { report, flush, clock, log, dropped } = start(api);
    const rollIn = async (...namespaces: string[]) => {
      for (const namespace of namespaces) {
        report(rolled(deployment(namespace)));
        await flush();
      }
    };
    await rollIn(refused, refused, allowed, refused);
    await clock.advance(5 * 60_000);
    await rollIn(refused);
    await grant(cluster, scoped, { namespaces: { [refused]: rights } });
    await clock.advance(5 * 60_000);
    await rollIn(refused);
    assert.deepEqual([api.requests, dropped()], [["POST 403", "POST 201", "POST 403", "POST 201"], 4]);
    assert.deepEqual(log.lines.filter(({ level }) => level === "warning").map(({ right }) => right), ["create events"]);
  });

  await t.step("a namespace that is being deleted is not taken for a missing right", async () => {
    using api = clientOf(cluster, token);
    const namespace = await cluster.namespace();
    await cluster.request("DELETE", `/api/v1/namespaces/${namespace}`);
    const log = await eventually(async () => {
      const { report, flush, log } = start(api);
      report(rolled(deployment(namespace)));
      await flush();
      return api.requests.includes("POST 403") && log;
    });
    assert.deepEqual(log.lines.map(({ level }) => level), ["info", "debug"]);
  });

  await t.step("with Events off, a roll is still logged", async () => {
    using api = clientOf(cluster, token);
    const { report, flush, log } = start(api, false);
    report(rolled());
    await flush();
    assert.deepEqual(api.requests, []);
    assert.deepEqual(log.lines, [{
      level: "info",
      msg: "Rolled",
      kind: "Deployment",
      namespace: "shop",
      name: "web",
      cause: "ConfigMap shop/app changed (url)",
      sinceChangeMs: 2000,
    }]);
  });

  await t.step("meta-info is created, left alone while equal, and updated without losing others' labels", async () => {
    const ownNamespace = await cluster.namespace();
    const rights = { namespaces: { [ownNamespace]: [rule("", "configmaps", "get create update")] } };
    using api = clientOf(cluster, await tokenWith(cluster, rights));
    const path = `/api/v1/namespaces/${ownNamespace}/configmaps/reloader-meta-info`;
    const settings = { ...DEFAULT_SETTINGS, ownNamespace };
    assert.ok(await publishMetaInfo(api, settings, memoryLog()));
    await cluster.request("PATCH", path, { metadata: { labels: { team: "ops" } } });
    assert.ok(await publishMetaInfo(api, settings, memoryLog()));
    assert.deepEqual(api.requests, ["GET 404", "POST 201", "GET 200"]);

    const changed = { ...settings, hold: true };
    const replicas = [1, 2, 3].map(() => publishMetaInfo(api, changed, memoryLog()));
    assert.deepEqual(await Promise.all(replicas), [true, true, true]);
    const { metadata, data } = await cluster.request("GET", path);
    assert.deepEqual(metadata.labels, { "reloader.stakater.com/meta-info": "reloader", team: "ops" });
    assert.deepEqual(data, metaInfoData(changed));
  });

  await t.step("meta-info is skipped without a namespace and in a dry run, and a refusal is logged once", async () => {
    using api = clientOf(cluster, token);
    const log = memoryLog();
    const settings = { ...DEFAULT_SETTINGS, ownNamespace: "default" };
    for (const each of [DEFAULT_SETTINGS, { ...settings, dryRun: true }, settings, settings]) {
      assert.equal(await publishMetaInfo(api, each, log), false);
    }
    assert.deepEqual(api.requests, ["GET 403", "GET 403"]);
    assert.deepEqual(log.lines.map(({ msg }) => msg), ["Missing a right"]);
  });
});
