/** What a person or a pipeline does to a workload, beside reroll. */
import type { Json } from "../../support/cluster.ts";
import type { Scenario } from "../../support/scenario.ts";
import { type App, APP_IMAGES } from "./app.ts";

const CONTAINER = "/spec/template/spec/containers/0";

/** Releases a pod template that the workload has never had. The pods of a bad release serve, but never get ready. */
export function release(app: App, quality: "good" | "bad"): Promise<Json> {
  const isGood = quality === "good";
  return app.patch([
    { op: "replace", path: `${CONTAINER}/image`, value: APP_IMAGES[isGood ? 1 : 2] },
    { op: "replace", path: `${CONTAINER}/readinessProbe/httpGet/path`, value: isGood ? "/ready" : "/missing" },
    { op: "add", path: "/spec/template/metadata/labels/release", value: crypto.randomUUID() },
  ]);
}

export function isBadRelease(workload: Json): boolean {
  return workload.spec.template.spec.containers[0].image === APP_IMAGES[2];
}

/** `kubectl rollout undo`, by default to the revision before the current one. */
export function undo(ns: Scenario, { kind, name }: App, revision = 0): Promise<string> {
  const target = `${kind.toLowerCase()}/${name}`;
  return ns.cluster.kubectl("rollout", "undo", `--namespace=${ns.name}`, target, `--to-revision=${revision}`);
}

export async function deletePods(ns: Scenario, pods: readonly { pod: string }[]): Promise<void> {
  for (const { pod } of pods) await ns.cluster.request("DELETE", `/api/v1/namespaces/${ns.name}/pods/${pod}`);
}
