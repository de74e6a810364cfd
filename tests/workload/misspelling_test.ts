import assert from "node:assert/strict";
import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import { misspelling } from "../../lib/workload/misspelling.ts";

const DOMAIN = "reloader.stakater.com";
const fixFor = (key: string, value: string, names = DEFAULT_SETTINGS) =>
  misspelling(key, value, names, [`${DOMAIN}/rollout-strategy`]);

Deno.test("a misspelt key is answered with the one that was meant", () => {
  const cases = [
    [`config.${DOMAIN}/reload`, "app", `configmap.${DOMAIN}/reload`],
    [`configMap.${DOMAIN}/reload`, "app", `configmap.${DOMAIN}/reload`],
    [`confimap.${DOMAIN}/reload`, "app", `configmap.${DOMAIN}/reload`],
    [`configmap.${DOMAIN}`, "app", `configmap.${DOMAIN}/reload`],
    [`secrets.${DOMAIN}/reload`, "app", `secret.${DOMAIN}/reload`],
    [`secrets.${DOMAIN}/auto`, "true", `secret.${DOMAIN}/auto`],
    [`secretproviderclasses.${DOMAIN}/reload`, "app", `secretproviderclass.${DOMAIN}/reload`],
    [`${DOMAIN}/reload`, "app", `configmap.${DOMAIN}/reload or secret.${DOMAIN}/reload`],
    [`${DOMAIN}/reload`, "true", `${DOMAIN}/auto`],
    [`${DOMAIN}/enabled`, "true", `${DOMAIN}/auto`],
    ["reloader.stakater.io/auto", "true", `${DOMAIN}/auto`],
    ["relaoder.stackater.com/auto", "true", `${DOMAIN}/auto`],
    [`secret.${DOMAIN}/match`, "true", `${DOMAIN}/match, on the ConfigMap or Secret`],
    [`secret.exclude.${DOMAIN}/reload`, "app", `secrets.exclude.${DOMAIN}/reload`],
    [`${DOMAIN}/pause-period`, "5m", `deployment.${DOMAIN}/pause-period`],
    [`${DOMAIN}/rollout-stategy`, "restart", `${DOMAIN}/rollout-strategy`],
  ] as const;
  for (const [key, value, meant] of cases) assert.equal(fixFor(key, value), `write ${meant}`, key);
});

Deno.test("a key that was meant to narrow or stop rolls is never answered with one that widens them", () => {
  assert.equal(fixFor(`${DOMAIN}/serach`, "true"), `write ${DOMAIN}/search`);
  assert.equal(fixFor(`${DOMAIN}/ignored`, "true"), `write ${DOMAIN}/ignore, on the ConfigMap or Secret`);
  assert.equal(fixFor(`${DOMAIN}/disabled`, "true"), `write ${DOMAIN}/auto: "false"`);
});

Deno.test("the fix names a key as the flags have renamed it", () => {
  const names = { ...DEFAULT_SETTINGS, autoAnnotation: "example.com/auto" };
  assert.equal(fixFor(`${DOMAIN}/auto`, "true", names), "write example.com/auto");
});

Deno.test("other products' keys are left alone", () => {
  for (const key of ["forecastle.stakater.com/expose", "stakater.com/tenant", "example.com/reloader"]) {
    assert.equal(fixFor(key, "true"), undefined);
  }
});
