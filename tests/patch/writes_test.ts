import assert from "node:assert/strict";
import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import { guardsHold, rollRequest, saveRequest } from "../../lib/patch/writes.ts";
import { AUTO, deployment, type Manifest } from "../record/model.ts";

const RECORD_PATH = "/metadata/annotations/reroll.dev~1seen";
const RECORDED = { annotations: { ...AUTO, "reroll.dev/seen": "old" } };
const IDENTITY = [
  { op: "test", path: "/metadata/uid", value: "uid-1" },
  { op: "test", path: "/metadata/generation", value: 1 },
];

Deno.test("a roll is one PATCH: the guards, the record and the marker", () => {
  const marking = { hash: "h", operations: [{ op: "add", path: ["metadata"], value: "marker" }] } as const;
  assert.deepEqual(rollRequest(deployment(RECORDED), marking, "new", DEFAULT_SETTINGS, 0), {
    method: "PATCH",
    resource: { group: "apps", version: "v1", plural: "deployments" },
    namespace: "shop",
    name: "app",
    body: [
      ...IDENTITY,
      { op: "test", path: RECORD_PATH, value: "old" },
      { op: "add", path: RECORD_PATH, value: "new" },
      { op: "add", path: "/spec/template/metadata", value: "marker" },
    ],
  });
});

Deno.test("a first save tests that there is no record, or no annotation at all", () => {
  assert.deepEqual(saveRequest(deployment({ annotations: AUTO }), "new").body, [
    ...IDENTITY,
    { op: "test", path: RECORD_PATH, value: null },
    { op: "add", path: RECORD_PATH, value: "new" },
  ]);
  assert.deepEqual(saveRequest(deployment({}), "new").body, [
    ...IDENTITY,
    { op: "test", path: "/metadata/annotations", value: null },
    { op: "add", path: "/metadata/annotations", value: { "reroll.dev/seen": "new" } },
  ]);
});

Deno.test("removing a record is guarded as well", () => {
  assert.deepEqual(saveRequest(deployment(RECORDED), undefined).body, [
    ...IDENTITY,
    { op: "test", path: RECORD_PATH, value: "old" },
    { op: "remove", path: RECORD_PATH },
  ]);
});

Deno.test("the guards survive a write to the status, but no new object, spec or record", () => {
  const holdAfter = (write: Manifest) => guardsHold(deployment(RECORDED), deployment({ ...RECORDED, ...write }));
  assert.equal(holdAfter({ metadata: { resourceVersion: "2" }, status: { replicas: 2 } }), true);
  assert.equal(holdAfter({ metadata: { uid: "uid-2" } }), false);
  assert.equal(holdAfter({ metadata: { generation: 2 } }), false);
  assert.equal(holdAfter({ annotations: AUTO }), false);
});
