import assert from "node:assert/strict";
import * as fc from "fast-check";
import { FollowerIndex } from "../../lib/tracker/followers.ts";
import type { Workload } from "../../lib/workload/workload.ts";
import { AUTO, deployment } from "../record/model.ts";

const naming = (list: string) =>
  deployment({ annotations: { "configmap.reloader.stakater.com/reload": list }, container: { envFrom: [] } });

Deno.test("a source finds those that refer to it, name it or have a pattern for its kind, in its namespace", () => {
  const index = new FollowerIndex<{ name: string }>();
  const workloads = {
    auto: deployment({ annotations: AUTO }),
    named: naming("other"),
    pattern: naming("x.*"),
    idle: deployment({}),
  };
  for (const [name, workload] of Object.entries(workloads)) index.update({ name }, undefined, workload);
  const found = (kind: "ConfigMap" | "Secret", name: string, namespace = "shop") =>
    [...index.interestedIn({ kind, namespace, name })].map(({ name }) => name);
  assert.deepEqual(found("ConfigMap", "settings"), ["auto", "pattern"]);
  assert.deepEqual(found("ConfigMap", "other"), ["named", "pattern"]);
  assert.deepEqual(found("Secret", "token"), ["auto"]);
  assert.deepEqual(found("Secret", "other"), []);
  assert.deepEqual(found("ConfigMap", "settings", "elsewhere"), []);
});

Deno.test("after any updates and removals, the index agrees with a scan", () => {
  const names = ["a", "b", "c"];
  const update = fc.tuple(fc.nat(2), fc.option(fc.subarray(names), { nil: undefined, freq: 3 }));
  const property = fc.property(fc.array(update, { maxLength: 20, size: "max" }), (updates) => {
    const followers: { id: number; names?: string[]; workload?: Workload }[] = [{ id: 0 }, { id: 1 }, { id: 2 }];
    const index = new FollowerIndex<(typeof followers)[number]>();
    for (const [id, wanted] of updates) {
      const [follower, workload] = [followers[id]!, wanted && naming(wanted.join())];
      index.update(follower, follower.workload, workload);
      Object.assign(follower, { names: wanted, workload });
    }
    for (const name of names) {
      const found = [...index.interestedIn({ kind: "ConfigMap", namespace: "shop", name })];
      assert.deepEqual(found.sort((a, b) => a.id - b.id), followers.filter(({ names }) => names?.includes(name)));
    }
  });
  fc.assert(property, { seed: 1 });
});
