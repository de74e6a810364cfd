import assert from "node:assert/strict";
import { differences } from "../../../lib/cli/doctor/differences.ts";
import { DEFAULT_SETTINGS } from "../../../lib/options/table.ts";
import { type Kind, KINDS } from "../../../lib/workload/kinds.ts";

const AUTO = { "reloader.stakater.com/auto": "true" };
const template = { spec: { containers: [{ name: "app", envFrom: [{ configMapRef: { name: "app" } }] }] } };
const NAMES = ["app", "app-config", "app.config", "db", "sh.helm.release.v1.app.v1"];

function found(kind: Kind, metadata: object, spec: object = {}, autoReloadAll = false): string {
  const object = {
    metadata: { name: "web", namespace: "shop", uid: "1", resourceVersion: "1", ...metadata },
    spec: { template, jobTemplate: { spec: { template } }, ...spec },
  };
  return [...differences(kind, object, { ...DEFAULT_SETTINGS, autoReloadAll }, () => NAMES)].join("\n");
}

Deno.test("a list differs only where it matches other sources that exist", () => {
  const listing = (items: string) =>
    found(KINDS.Deployment, { annotations: { "secret.reloader.stakater.com/reload": items } });
  assert.match(listing("app.config"), /also matches the Secret app-config;/);
  assert.match(listing("app|db"), /also matches the Secret app-config, app.config;/);
  assert.match(listing(".*"), /also matches the Secret sh.helm.release.v1.app.v1;/);
  assert.equal(listing("app.config,app-config,d.*"), "");
});

Deno.test("Jobs and CronJobs differ where reroll would not run them", () => {
  assert.match(found(KINDS.Job, {}, {}, true), /--auto-reload-all skips it/);
  assert.match(found(KINDS.Job, { annotations: AUTO, ownerReferences: [{ kind: "CronJob" }] }), /belongs to a CronJob/);
  assert.match(found(KINDS.CronJob, { annotations: AUTO }, { suspend: true }), /is suspended/);
  assert.match(
    found(KINDS.CronJob, { annotations: AUTO }, { concurrencyPolicy: "Forbid" }),
    /waits for the active Job/,
  );
  assert.equal(found(KINDS.Job, { annotations: AUTO }, {}, true), "");
  assert.equal(found(KINDS.CronJob, {}, { suspend: true }), "");
});

Deno.test("what only reroll rolls is a difference, and an ordinary Deployment is none", () => {
  const workloadRef = { kind: "Deployment", name: "host" };
  assert.match(found(KINDS.Rollout, { annotations: AUTO }, { workloadRef }), /workloadRef/);
  assert.match(found(KINDS.DeploymentConfig, { annotations: AUTO }), /reroll rolls it/);
  assert.equal(found(KINDS.Deployment, { annotations: AUTO }, {}, true), "");
});
