import assert from "node:assert/strict";
import { join } from "node:path";
import { parse } from "yaml";
import { tempDir } from "../../tools/at_exit.ts";
import { Child, run } from "../../tools/child.ts";
import { eventually } from "../../tools/eventually.ts";
import { findProgram } from "../../tools/programs/find.ts";
import { projectPath } from "../../tools/project.ts";
import { type Json, startCluster } from "../support/cluster.ts";
import { grant, rule, tokenWith } from "../support/rights.ts";
import { AUTO, scenario } from "../support/scenario.ts";
import { objectsOf } from "./installed.ts";

const read = (name: string) => parse(Deno.readTextFileSync(projectPath(`manifests/chart/monitoring/${name}`)));
const { spec: rules } = read("rules.yaml");
const alerts: Json[] = rules.groups.flatMap((group: Json) => group.rules);
const dashboard = read("reroll.json");

/** What Prometheus adds to each sample under the PodMonitor. */
const TARGET = { job: "reroll", namespace: "ops", instance: "a", pod: "a" };

function series(name: string, values: string, labels: Record<string, string> = {}) {
  const pairs = Object.entries({ ...TARGET, ...labels }).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
  return { series: `${name}{${pairs}}`, values };
}

async function promtool(tests: Json[]): Promise<void> {
  using dir = tempDir("rules");
  await Deno.writeTextFile(join(dir.path, "rules.yaml"), JSON.stringify(rules));
  await Deno.writeTextFile(join(dir.path, "tests.yaml"), JSON.stringify({ rule_files: ["rules.yaml"], tests }));
  await run(await findProgram("promtool"), ["test", "rules", "tests.yaml"], { cwd: dir.path });
}

/** Has promtool count the results of each expression at one minute. */
function counting(minute: number, expected: [expression: string, count: number][]) {
  return expected.map(([expression, value]) => ({
    expr: `count(${expression}) or vector(0)`,
    eval_time: `${minute}m`,
    exp_samples: [{ labels: "{}", value }],
  }));
}

Deno.test("each alert fires for its own trouble alone, and only once that has lasted", async () => {
  const always = (value: number) => `${value}+0x70`;
  const [up, leader] = [series("up", always(1)), series("reroll_leader", always(1))];
  const standby = series("reroll_leader", always(0), { instance: "b" });
  const stale = (reason: string, instance = "a") => series("reroll_stale_workloads", always(2), { reason, instance });
  const watch = (health: string) => series("reroll_watch_health", always(1), { health, resource: "secrets" });
  const dropped = (kind: string) => series("reroll_dropped_total", "0+0x4 1+0x60", { kind });
  const fromMinute5 = (labels: Json) => series("reroll_workload_state", "_x5 1+0x60", { namespace: "shop", ...labels });
  const troubles: [alert: string, minute: number, input: Json[]][] = [
    ["RerollDown", 10, [series("up", always(0))]],
    ["RerollDown", 10, []],
    ["RerollNoLeader", 5, [up, standby]],
    ["RerollRollFailing", 15, [up, leader, stale("retry")]],
    ["RerollRolloutFailed", 5, [up, leader, fromMinute5({ state: "failed" })]],
    ["RerollRolledBack", 5, [up, leader, fromMinute5({ state: "stale", reason: "rolled-back" })]],
    ["RerollWorkloadsStuck", 60, [up, leader, stale("reverted")]],
    ["RerollWatchFailing", 10, [up, leader, watch("failing")]],
    ["RerollMissingRight", 30, [up, leader, watch("forbidden")]],
    ["RerollNotificationsLost", 5, [up, leader, dropped("webhook")]],
  ];
  assert.deepEqual(new Set(troubles.map(([alert]) => alert)), new Set(alerts.map(({ alert }) => alert)));

  const firing = 'ALERTS{alertstate="firing"}';
  const harmless = [stale("hold"), stale("window"), stale("retry", "b"), watch("absent"), dropped("event")];
  await promtool([
    {
      interval: "1m",
      input_series: [up, leader, standby, ...harmless],
      promql_expr_test: counting(65, [["ALERTS", 0]]),
    },
    { interval: "1m", input_series: [up, dropped("event")], promql_expr_test: counting(6, [["ALERTS", 0]]) },
    ...troubles.map(([alert, minute, input_series]) => ({
      interval: "1m",
      input_series,
      promql_expr_test: [
        ...counting(minute - 1, [[firing, 0]]),
        ...counting(minute, [[firing, 1], [`ALERTS{alertstate="firing",alertname="${alert}"}`, 1]]),
      ],
    })),
  ]);
});

/** A Prometheus on loopback that scrapes reroll as the PodMonitor says, and evaluates the chart's rules. */
async function startPrometheus(stack: AsyncDisposableStack, target: string) {
  const dir = stack.use(tempDir("prometheus")).path;
  const values = "--set=image.repository=reroll,monitoring.rules=true,monitoring.podMonitor=true";
  const args = ["template", "reroll", projectPath("manifests/chart"), `--namespace=${TARGET.namespace}`, values];
  const rendered = objectsOf(await run(await findProgram("helm"), args));
  const specOf = (wanted: string) => rendered.find(({ kind }) => kind === wanted).spec;
  await Deno.writeTextFile(join(dir, "rules.yaml"), JSON.stringify(specOf("PrometheusRule")));
  await Deno.writeTextFile(
    join(dir, "config.yaml"),
    JSON.stringify({
      global: { scrape_interval: "500ms", evaluation_interval: "500ms" },
      rule_files: ["rules.yaml"],
      scrape_configs: [{
        job_name: TARGET.job,
        honor_labels: specOf("PodMonitor").podMetricsEndpoints[0].honorLabels,
        static_configs: [{ targets: [target], labels: { namespace: TARGET.namespace, pod: TARGET.pod } }],
      }],
    }),
  );
  const flags = [
    `--config.file=${dir}/config.yaml`,
    `--storage.tsdb.path=${dir}/data`,
    "--web.listen-address=127.0.0.1:0",
  ];
  let address: string | undefined;
  const onLine = (line: string) => address ??= /Listening on.*?address=(127[\d.]+:[1-9]\d*)/.exec(line)?.[1];
  const child = new Child("prometheus", [await findProgram("prometheus"), ...flags], { onLine });
  stack.defer(async () => {
    child.signal("SIGKILL");
    await child.exited;
  });
  return async (query: string): Promise<Json[]> => {
    const { data } = await (await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`)).json();
    return data.result;
  };
}

Deno.test("on a real Prometheus that scrapes reroll", async (t) => {
  await using cluster = await startCluster();
  await using ns = await scenario(cluster);
  await using stack = new AsyncDisposableStack();
  const uses = [await ns.configMap("settings")];
  const failing = await ns.deployment("failing", { uses });
  const pinned = await ns.deployment("pinned", { uses, annotations: { ...AUTO, "reroll.dev/pin": "true" } });
  const token = await tokenWith(cluster);
  await grant(cluster, token, {
    cluster: [rule("", "configmaps", "create delete"), rule("apps", "replicasets controllerrevisions", "list")],
  });
  const reroll = await ns.reroll({ token, args: ["--enable-pins", "--rollout-timeout=2s"] });
  const query = await startPrometheus(stack, await reroll.address());
  await pinned.rolled(1);
  await pinned.finishRollout();
  await eventually(async () =>
    (await pinned.record()).pins.good && await failing.record() && (await query("up == 1")).length > 0
  );
  await uses[0].change();
  await pinned.rolled(3);
  await pinned.finishRollout();

  await t.step(
    "a failure and a rollback fire with the workload's namespace, and the first Warning is an increase",
    async () => {
      await eventually(async () => {
        const firing = (await query('ALERTS{alertstate="firing"}')).map(({ metric }) =>
          `${metric.alertname} ${metric.namespace}/${metric.name}`
        );
        assert.deepEqual(firing.sort(), [
          `RerollRolledBack ${ns.name}/pinned`,
          `RerollRolloutFailed ${ns.name}/failing`,
        ]);
        return true;
      });
      await eventually(async () =>
        (await query('increase(reroll_warnings_total{reason="RolledBack"}[5m]) > 0')).length > 0
      );
    },
  );

  await t.step("every query of the dashboard has results, with the labels of its legend", async () => {
    const variable = dashboard.templating.list.at(-1).query.match(/^label_values\((.+), (\w+)\)$/);
    const targets = [
      { expr: variable[1], legendFormat: `{{${variable[2]}}}` },
      ...dashboard.panels.flatMap((panel: Json) => panel.targets),
    ];
    for (const { expr, legendFormat = "" } of targets) {
      const [result] = await query(
        expr.replaceAll("$namespace", TARGET.namespace).replaceAll("$__rate_interval", "5m"),
      );
      assert.ok(result, expr);
      for (const [, label] of legendFormat.matchAll(/{{(\w+)}}/g)) {
        assert.ok(result.metric[label], `${expr} lacks ${label}`);
      }
    }
  });

  await t.step("every alert selects series and labels that exist", async () => {
    for (const { expr } of alerts) {
      for (const [, name, matchers] of expr.matchAll(/(\w+)\{([^}]*)\}/g)) {
        const labels = (await query(name)).flatMap(({ metric }) => Object.keys(metric));
        const grouping = expr.match(/ by \(([^)]*)\)/)?.[1].split(", ") ?? [];
        const selected = [...matchers.matchAll(/(\w+)[=!]/g)].map(([, label]) => label);
        for (const label of name === "reroll_leader" ? selected : [...selected, ...grouping]) {
          assert.ok(labels.includes(label), `${name} has no label ${label}`);
        }
      }
    }
  });
});
