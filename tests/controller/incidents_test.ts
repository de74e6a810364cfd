import assert from "node:assert/strict";
import { recoveryOf } from "../../lib/controller/incidents.ts";

Deno.test("a recovery names the source of the incident, and needs pods that run", () => {
  const source = { kind: "ConfigMap", namespace: "shop", name: "settings" };
  const recovery = (replicas, terminating = false) => {
    const state = { workload: { terminating, progress: { replicas } }, sources: new Map() };
    return recoveryOf(state, { rollout: { state: "none" } }, [source]);
  };
  assert.deepEqual(recovery(2).causes, [{ ...source, what: "changed", keys: [] }]);
  assert.equal(recovery(0), undefined);
  assert.equal(recovery(2, true), undefined);
});
