import type { ObjectReference } from "../../lib/api/types.ts";
import type { Gauges } from "../../lib/occurrence.ts";
import type { Fields, Log } from "../../lib/report/log.ts";
import { Metrics } from "../../lib/report/metrics.ts";
import type { Cause } from "../../lib/source/source.ts";

/** A log that keeps its lines. */
export function memoryLog(): Log & { lines: ({ level: string; msg: string } & Fields)[] } {
  const lines: ReturnType<typeof memoryLog>["lines"] = [];
  const at = (level: string) => (msg: string, fields?: Fields) => void lines.push({ level, msg, ...fields });
  return {
    lines,
    trace: at("trace"),
    debug: at("debug"),
    info: at("info"),
    warning: at("warning"),
    error: at("error"),
    setLevel() {},
  };
}

export const IDLE: Gauges = {
  leading: true,
  queueDepth: 0,
  sources: 0,
  followers: 0,
  recordsInMemory: 0,
  rolloutsInProgress: 0,
  rolloutsFailed: 0,
  notCurrent: [],
  staleByReason: new Map(),
  oldestStaleMs: 0,
};

export const idleMetrics = () => new Metrics({ byNamespace: false }, () => IDLE);

/** The value of a series, written as it is scraped: `name{label="value"}`. */
export function valueOf(metrics: Metrics, series: string): number | undefined {
  const line = metrics.render().split("\n").find((line) => line.startsWith(`${series} `));
  return line === undefined ? undefined : Number(line.slice(series.length));
}

export function deployment(namespace = "shop", name = "web"): ObjectReference {
  return { apiVersion: "apps/v1", kind: "Deployment", namespace, name, uid: `uid-${namespace}-${name}` };
}

export function change(overrides: Partial<Cause> = {}): Cause {
  return { kind: "ConfigMap", namespace: "shop", name: "app", what: "changed", keys: ["url"], ...overrides };
}

export function rolled(workload = deployment(), causes = [change({ namespace: workload.namespace })]) {
  return { type: "rolled", object: workload, causes, writeMs: 20, sinceChangeMs: 2000 } as const;
}
