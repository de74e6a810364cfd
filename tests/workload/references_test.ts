import assert from "node:assert/strict";
import { readReferences } from "../../lib/workload/references.ts";

const named = (podSpec: unknown) => readReferences(podSpec).map(({ kind, name }) => `${kind} ${name}`).sort();
const mounting = (...names: string[]) => ({ volumeMounts: names.map((name) => ({ name })) });
const keyRef = (key: string, optional?: boolean) => ({ valueFrom: { configMapKeyRef: { name: "a", key, optional } } });
const ENV_FROM = { envFrom: [{ configMapRef: { name: "a" } }] };

Deno.test("every form of reference counts, in containers and init containers alike", () => {
  const volumes = [
    { name: "1", configMap: { name: "volume" } },
    { name: "2", secret: { secretName: "volume" } },
    { name: "3", projected: { sources: [{ configMap: { name: "projected" } }, { secret: { name: "projected" } }] } },
    { name: "4", csi: { driver: "any", volumeAttributes: { secretProviderClass: "vault" } } },
  ];
  const container = {
    ...mounting("1", "2", "3", "4"),
    env: [{ valueFrom: { configMapKeyRef: { name: "key" } } }, { valueFrom: { secretKeyRef: { name: "key" } } }],
    envFrom: [{ configMapRef: { name: "all" } }, { secretRef: { name: "all" } }],
  };
  const ofBothKinds = ["ConfigMap", "Secret"].flatMap((kind) =>
    ["all", "key", "projected", "volume"].map((name) => `${kind} ${name}`)
  );
  for (const list of ["containers", "initContainers"]) {
    assert.deepEqual(named({ volumes, [list]: [container] }), [...ofBothKinds, "SecretProviderClass vault"]);
  }
});

Deno.test("pull secrets, volumes' own credentials, ephemeral containers and unmounted volumes do not count", () => {
  const podSpec = {
    imagePullSecrets: [{ name: "registry" }],
    volumes: [
      { name: "csi", csi: { nodePublishSecretRef: { name: "driver" } } },
      { name: "azure", azureFile: { secretName: "share" } },
      { name: "unmounted", configMap: { name: "idle" } },
    ],
    containers: [mounting("csi", "azure")],
    ephemeralContainers: [{ ...ENV_FROM, ...mounting("unmounted") }],
  };
  assert.deepEqual(named(podSpec), []);
});

Deno.test("a name that no source can have is no reference", () => {
  const volumes = ["Upper_Case", "other/name", "*"].map((name) => ({ name: "v", configMap: { name } }));
  assert.deepEqual(named({ volumes, containers: [mounting("v")] }), []);
});

Deno.test("the marker goes to the first container that mounts the source, else reads it, else to the first", () => {
  const volumes = [{ name: "v", configMap: { name: "a" } }, { name: "w", configMap: { name: "a" } }];
  const target = (containers: object[], initContainers: object[] = []) =>
    readReferences({ volumes, containers, initContainers })[0]?.container;
  assert.equal(target([ENV_FROM, mounting("w"), mounting("v"), mounting("v")]), 2);
  assert.equal(target([{}, mounting("v")], [mounting("v")]), 1);
  assert.equal(target([{}, ENV_FROM], [mounting("v")]), 0);
  assert.equal(target([{}, ENV_FROM, { env: [keyRef("k")] }], [ENV_FROM]), 1);
  assert.equal(target([{}, {}], [{}, ENV_FROM]), 0);
});

Deno.test("the pods see the keys that key references, items and subPath name, or else all", () => {
  const items = [{ key: "x", path: "conf/x" }, { key: "y", path: "conf-y" }];
  const keys = (container: object, volume: object = {}) =>
    readReferences({ volumes: [{ name: "v", configMap: { name: "a", ...volume } }], containers: [container] })[0]?.keys;
  const at = (subPath: string) => ({ volumeMounts: [{ name: "v", subPath }] });
  assert.deepEqual(keys({ env: [keyRef("k"), keyRef("j"), keyRef("k")] }), ["j", "k"]);
  assert.deepEqual(keys(mounting("v"), { items }), ["x", "y"]);
  assert.deepEqual(keys(at("./conf/"), { items }), ["x"]);
  assert.deepEqual(keys({ ...at("z"), env: [keyRef("k")] }), ["k", "z"]);
  assert.equal(keys({ ...ENV_FROM, env: [keyRef("k")] }), undefined);
  assert.equal(keys(at("..data")), undefined);
  assert.equal(keys({ volumeMounts: [{ name: "v", subPathExpr: "$(FILE)" }] }), undefined);
});

Deno.test("a source is optional only if every use of it is", () => {
  const optional = (...env: object[]) => readReferences({ containers: [{ env }] })[0]?.optional;
  assert.equal(optional(keyRef("j", true), keyRef("k", true)), true);
  assert.equal(optional(keyRef("j", true), keyRef("k")), false);
});

Deno.test("a custom resource's pod spec of the wrong shape refers to nothing", () => {
  const misshapen = [undefined, "text", { containers: {} }, {
    containers: [null, { env: [1], envFrom: [[]] }],
    volumes: [0],
  }];
  for (const podSpec of misshapen) assert.deepEqual(named(podSpec), []);
});
