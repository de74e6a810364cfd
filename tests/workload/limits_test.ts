import assert from "node:assert/strict";
import { hasMarker } from "../../lib/workload/workload.ts";
import { AUTO, deployment } from "../record/model.ts";

const times = <T>(count: number, item: (index: number) => T) => Array.from({ length: count }, (_, at) => item(at));

Deno.test("the first 1000 references count, and only a workload that follows any is warned", () => {
  const container = { envFrom: times(1500, (at) => ({ configMapRef: { name: `source-${at}` } })) };
  const { template: { references }, mistakes } = deployment({ annotations: AUTO, container });
  assert.deepEqual([references.length, references.at(-1)?.name], [1000, "source-999"]);
  assert.match(mistakes.join(), /only the first 1000 count/);
  assert.deepEqual(deployment({ container }).mistakes, []);
});

Deno.test("past 100 mounts of a volume, every key of it counts", () => {
  const keysWith = (mounts: number) =>
    deployment({
      container: { envFrom: [], volumeMounts: times(mounts, (at) => ({ name: "v", subPath: `key-${at}` })) },
      podSpec: { volumes: [{ name: "v", configMap: { name: "settings" } }] },
    }).template.references[0]?.keys;
  assert.equal(keysWith(100)?.length, 100);
  assert.equal(keysWith(101), undefined);
});

Deno.test("of thousands of markers, the annotation and the last 2000 variables are kept", () => {
  const workload = deployment({
    templateAnnotations: { "reloader.stakater.com/last-reloaded-from": '{"hash":"annotated"}' },
    container: { env: times(3000, (at) => ({ name: `STAKATER_${at}_SECRET`, value: `hash-${at}` })) },
  });
  assert.equal(workload.template.markers.length, 2001);
  assert.ok(hasMarker(workload, "annotated") && hasMarker(workload, "hash-2999"));
});

Deno.test("thousands of wrong annotations get a handful of Warnings", () => {
  const keys = times(4000, (at) => [`${at % 2 ? "reroll.dev" : "reloader.stakater.com"}/wrong-${at}`, ""]);
  assert.equal(deployment({ annotations: Object.fromEntries(keys) }).mistakes.length, 15);
});
