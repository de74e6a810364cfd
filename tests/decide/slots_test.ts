import assert from "node:assert/strict";
import { Slots } from "../../lib/decide/slots.ts";
import { Simulation } from "./simulation.ts";

const workload = (name: string, namespace = "shop") => new Simulation({}, { name, namespace });

Deno.test("slots are counted once each, by cluster and namespace, leaving out the workload's own", () => {
  const slots = new Slots();
  const [own, neighbour, stranger] = [workload("a"), workload("b"), workload("c", "other")] as const;
  for (const { state } of [own, own, neighbour, stranger]) slots.update(state, "progressing");
  const counts = ({ state }: Simulation) => {
    const { inCluster, inNamespace } = slots.rolloutsBeside(state);
    return [inCluster, inNamespace];
  };
  assert.equal(slots.inProgress, 3);
  assert.deepEqual([own, workload("d"), stranger].map(counts), [[2, 1], [3, 2], [2, 0]]);
});

Deno.test("a namespace takes no more of the cluster's slots than its own cap", () => {
  const slots = new Slots();
  for (const name of ["a", "b", "c"]) slots.update(workload(name).state, "progressing");
  assert.equal(slots.rolloutsBeside(workload("d", "other").state, 1).inCluster, 1);
});

Deno.test("every end of a rollout frees its slot and wakes those that wait", () => {
  for (const end of ["none", "failed", "stale-pods", "reverted"] as const) {
    const slots = new Slots();
    const { state } = workload("a");
    assert.equal(slots.update(state, "progressing"), false);
    assert.equal(slots.update(state, end), true);
    assert.equal(slots.inProgress, 0);
  }
});

Deno.test("a failure halts the same source in the same namespace, until it recovers or the source changes", () => {
  const slots = new Slots();
  const canary = workload("canary").change("a").roll();
  const failureOf = (id: string, { state } = workload("next")) => slots.rolloutsBeside(state).failureOf(id);
  slots.update(canary.state, "failed");
  assert.equal(failureOf("secret/a"), "Deployment canary");
  assert.equal(failureOf("secret/b"), undefined);
  assert.equal(failureOf("secret/a", workload("next", "other")), undefined);
  assert.equal(failureOf("secret/a", canary), undefined);

  assert.equal(slots.update(canary.state, "none"), true);
  assert.equal(failureOf("secret/a"), undefined);

  slots.update(canary.change("a").state, "failed");
  assert.equal(failureOf("secret/a"), undefined);
});
