import assert from "node:assert/strict";
import { Metrics } from "../../lib/report/metrics.ts";
import { change, deployment, IDLE, idleMetrics, rolled, valueOf } from "./support.ts";

function assertValues(metrics: Metrics, expected: Record<string, number | undefined>) {
  for (const [series, value] of Object.entries(expected)) assert.equal(valueOf(metrics, series), value, series);
}

Deno.test("Reloader's series move with rolls, watch events, queued work and requests", () => {
  const metrics = new Metrics({ byNamespace: true }, () => ({ ...IDLE, queueDepth: 7 }));
  const observed = { type: "observed", resource: "secrets", event: "update" } as const;
  metrics.count(rolled());
  metrics.count({ type: "rollFailed", object: deployment(), causes: [change()], writeMs: 100, error: "no" });
  metrics.count({ ...observed, outcome: "handled", scanned: ["Job", "Job"], matched: ["Job"] });
  metrics.count({ ...observed, outcome: "no_data_change", scanned: [], matched: [] });
  metrics.count({ type: "queued" });
  metrics.count({ type: "reconciled", result: "error", queuedMs: 3, durationMs: 60_000 });
  metrics.onRequest({ method: "GET", host: "api:443", code: "200", durationMs: 5 });
  metrics.onRequest({ method: "GET", host: "api:443", code: "<error>", durationMs: 5 });
  assertValues(metrics, {
    'reloader_reload_executed_total{success="true"}': 1,
    'reloader_reload_executed_total{success="false"}': 1,
    'reloader_reload_executed_total_by_namespace{namespace="shop",success="true"}': 1,
    'reloader_action_total{result="error",workload_kind="Deployment"}': 1,
    'reloader_action_latency_seconds_bucket{workload_kind="Deployment",le="0.01"}': 0,
    'reloader_action_latency_seconds_bucket{workload_kind="Deployment",le="0.05"}': 1,
    'reloader_action_latency_seconds_bucket{workload_kind="Deployment",le="0.1"}': 2,
    'reloader_reconcile_total{result="error"}': 1,
    'reloader_reconcile_duration_seconds_bucket{result="error",le="10"}': 0,
    'reloader_reconcile_duration_seconds_bucket{result="error",le="+Inf"}': 1,
    'reloader_reconcile_duration_seconds_sum{result="error"}': 60,
    'reloader_skipped_total{reason="no_data_change"}': 1,
    'reloader_errors_total{type="handler_error"}': 1,
    'reloader_events_received_total{event_type="update",resource_type="secrets"}': 2,
    'reloader_events_processed_total{event_type="unknown",resource_type="secrets",result="success"}': 1,
    'reloader_workloads_scanned_total{kind="Job"}': 2,
    'reloader_workloads_matched_total{kind="Job"}': 1,
    reloader_workqueue_depth: 7,
    reloader_workqueue_adds_total: 1,
    reloader_retries_total: 1,
    'reloader_workqueue_latency_seconds_bucket{le="0.005"}': 1,
    'rest_client_requests_total{code="200",host="api:443",method="GET"}': 1,
    'rest_client_requests_total{code="<error>",host="api:443",method="GET"}': 1,
    'rest_client_request_duration_seconds_count{host="api:443",verb="GET"}': 2,
    reroll_change_to_roll_seconds_sum: 2,
  });
});

Deno.test("what alerts are written on exists from the start, and namespaces are counted only on request", () => {
  const metrics = idleMetrics();
  metrics.count(rolled());
  assertValues(metrics, {
    'reloader_reload_executed_total{success="false"}': 0,
    'reroll_dropped_total{kind="alert"}': 0,
    'reloader_reload_executed_total_by_namespace{namespace="shop",success="true"}': undefined,
  });
  assert.ok(valueOf(metrics, "process_resident_memory_bytes") as number > 1e7);
  assert.ok(valueOf(metrics, "process_cpu_seconds_total") as number > 0);
  assert.ok(Math.abs(valueOf(metrics, "process_start_time_seconds") as number - Date.now() / 1000) < 3600);
});

Deno.test("gauges show the present, and nothing of the past", () => {
  let gauges = { ...IDLE, staleByReason: new Map([["hold", 3]]), oldestStaleMs: 1500 };
  const metrics = new Metrics({ byNamespace: false }, () => gauges);
  const feed = { type: "feedHealth", resource: "secrets", namespace: "" } as const;
  const health = (state: string) => `reroll_watch_health{health="${state}",namespace="",resource="secrets"}`;
  const held = 'reroll_stale_workloads{reason="hold"}';
  metrics.count({ ...feed, health: "failing" });
  assertValues(metrics, {
    [held]: 3,
    reroll_oldest_stale_seconds: 1.5,
    reroll_leader: 1,
    [health("failing")]: 1,
  });

  gauges = { ...gauges, leading: false, staleByReason: new Map() };
  metrics.count({ ...feed, health: "watching" });
  assertValues(metrics, {
    [held]: undefined,
    reroll_leader: 0,
    [health("failing")]: undefined,
    [health("watching")]: 1,
  });
});

Deno.test("a label's value cannot break out of its quotes", () => {
  const metrics = idleMetrics();
  metrics.count({ type: "warning", object: deployment(), reason: 'a"} 9\nb\\', message: "" });
  assert.equal(valueOf(metrics, String.raw`reroll_warnings_total{reason="a\"} 9\nb\\"}`), 1);
});

Deno.test("past its limit, reroll_workload_state keeps the failed workloads and counts what it leaves out", () => {
  const sample = (name: string, state: string) => ({ namespace: "shop", kind: "Deployment", name, state, reason: "" });
  const notCurrent = [
    ...Array.from({ length: 1500 }, (_, index) => sample(`app-${index}`, "stale")),
    sample("last", "failed"),
  ];
  const text = new Metrics({ byNamespace: false }, () => ({ ...IDLE, notCurrent })).render();
  assert.equal(text.match(/^reroll_workload_state\{/gm).length, 1000);
  assert.match(text, /name="last",state="failed".*^reroll_workload_state_omitted 501$/ms);
});
