import assert from "node:assert/strict";
import { LEASES } from "../../lib/api/resources.ts";
import type { ApiRequest } from "../../lib/api/types.ts";
import { systemClock as clock } from "../../lib/base/clock.ts";
import { findCredentials } from "../../lib/kube/auth/credentials.ts";
import { KubeClient } from "../../lib/kube/client.ts";
import { runElection } from "../../lib/kube/lease.ts";
import { eventually, type Json, startCluster } from "../support/cluster.ts";
import { createAuthority } from "../support/tls.ts";
import { folder, kubeconfig } from "./servers.ts";

Deno.test("on a real API server", async (t) => {
  using files = folder();
  const authority = createAuthority();
  await using cluster = await startCluster({
    apiserverFlags: [`--client-ca-file=${files.write("ca", authority.cert)}`],
  });
  using clients = new DisposableStack();
  async function connect(user: object) {
    const config = kubeconfig({ server: cluster.server, "certificate-authority": cluster.caFile }, user);
    const credentials = await findCredentials({ kubeconfig: files.write("config", config) }, clock);
    return clients.adopt(new KubeClient(credentials, { clock, userAgent: "test" }), (api) => api.close());
  }
  const api = await connect({ token: cluster.adminToken });
  const namespace = await cluster.namespace();
  const configMaps = { resource: { group: "", version: "v1", plural: "configmaps" }, namespace };

  await t.step("every kind of credential names its user", async () => {
    const resource = { group: "authentication.k8s.io", version: "v1", plural: "selfsubjectreviews" };
    const whoIs = async (user: object) =>
      (await (await connect(user)).request<Json>({ method: "POST", resource, body: {} })).status.userInfo.username;
    const { cert, key } = authority.issue({ commonName: "holder" });
    const args = [JSON.stringify({ status: { clientCertificateData: cert, clientKeyData: key } })];
    assert.equal(await whoIs({ "client-certificate-data": btoa(cert), "client-key": files.write("k", key) }), "holder");
    assert.equal(
      await whoIs({ exec: { apiVersion: "client.authentication.k8s.io/v1", command: "echo", args } }),
      "holder",
    );
    assert.equal(await whoIs({ token: cluster.adminToken, as: "other" }), "other");
    await assert.rejects(whoIs({ token: "wrong" }), { failure: "unauthorized" });
  });

  await t.step("both kinds of patch apply, as the manager reroll", async () => {
    await api.request({ ...configMaps, method: "POST", body: { metadata: { name: "a" }, data: { a: "1" } } });
    const patch = (body: object) => api.request({ ...configMaps, method: "PATCH", name: "a", body });
    await patch({ data: { b: "2" } });
    const { data, metadata } = await patch([{ op: "remove", path: "/data/a" }]);
    assert.deepEqual([data, metadata.managedFields?.map(({ manager }) => manager)], [{ b: "2" }, ["reroll"]]);
    assert.equal((await api.request({ ...configMaps, method: "GET", name: "a", metadataOnly: true })).data, undefined);
  });

  await t.step("skipsManagedFields empties those and nothing else, whatever text the objects hold", async () => {
    const where = { ...configMaps, namespace: await cluster.namespace() };
    const text = `\\",{"managedFields":[{"a":"]"}],\\`;
    const manyKeys = Object.fromEntries(Array.from({ length: 40_000 }, (_, key) => [`k${key}`, ""]));
    for (const [name, data] of Object.entries({ odd: { managedFields: text }, many: manyKeys })) {
      const body = { metadata: { name, annotations: { managedFields: text } }, data };
      await api.request({ ...where, method: "POST", query: { fieldManager: text }, body });
    }
    const list = async (skipsManagedFields: boolean) =>
      (await api.request<Json>({ ...where, method: "GET", skipsManagedFields })).items;
    const whole = await list(false);
    assert.deepEqual(whole.map(({ metadata }) => metadata.managedFields.pop().manager), [text, text]);
    assert.deepEqual(await list(true), whole);
  });

  await t.step("it leaves alone the managedFields of a pod template that hold another list", async () => {
    const templates = { resource: { group: "", version: "v1", plural: "podtemplates" }, namespace };
    const managedFields = [{ manager: "user", fieldsV1: { list: [1] } }];
    const template = { metadata: { managedFields }, spec: { containers: [{ name: "app", image: "app" }] } };
    const body = { metadata: { name: "odd" }, template };
    const reply = await api.request<Json>({ ...templates, method: "POST", body, skipsManagedFields: true });
    assert.deepEqual([reply.metadata.managedFields, reply.template.metadata.managedFields], [[], managedFields]);
  });

  await t.step("refusals are classified", async () => {
    const future = { resourceVersion: "999999999", resourceVersionMatch: "NotOlderThan" };
    const cases: [Partial<ApiRequest>, string][] = [
      [{ name: "none" }, "not-found"],
      [{ method: "POST", body: { metadata: { name: "a" } } }, "conflict"],
      [{ method: "PATCH", name: "a", body: { metadata: { resourceVersion: "1" } } }, "conflict"],
      [{ method: "PATCH", name: "a", body: [{ op: "test", path: "/data/b", value: "" }] }, "invalid"],
      [{ query: future }, "expired"],
    ];
    for (const [request, failure] of cases) {
      await assert.rejects(api.request({ ...configMaps, method: "GET", ...request }), { failure });
    }
    const nobody = await connect({ token: cluster.adminToken, as: "nobody" });
    await assert.rejects(nobody.request({ ...configMaps, method: "GET" }), { failure: "forbidden", message: /nobody/ });
  });

  function campaign(identity: string, where = namespace) {
    const stop = new AbortController();
    const state = { identity, leading: false, renewals: 0, errors: [] as unknown[] };
    const done = runElection({
      ...{ api, clock, namespace: where, name: "lock", identity, releaseOnCancel: true },
      ...{ leaseDurationMs: 600_000, renewDeadlineMs: 300_000, retryPeriodMs: 100 },
      onLeading: () => state.leading = true,
      onStandby: () => state.leading = false,
      onOtherLeaderRenewed: () => state.renewals++,
      onError: (error) => state.errors.push(error),
    }, stop.signal);
    return Object.assign(state, { [Symbol.asyncDispose]: () => (stop.abort(), done) });
  }

  await t.step("of three candidates one leads, and another takes over when it releases the Lease", async () => {
    await using stack = new AsyncDisposableStack();
    const candidates = ["a", "b", "c"].map((identity) => stack.use(campaign(identity)));
    for (const transitions of [0, 1]) {
      for (const candidate of candidates) candidate.renewals = 0;
      await eventually(() => candidates.every(({ leading, renewals }) => leading || renewals > 2));
      const leaders = candidates.filter(({ leading }) => leading);
      const { spec } = await api.request<Json>({ method: "GET", resource: LEASES, namespace, name: "lock" });
      assert.deepEqual(leaders.map(({ identity }) => identity), [spec.holderIdentity]);
      assert.equal(spec.leaseTransitions, transitions);
      assert.deepEqual(candidates.flatMap(({ errors }) => errors), []);
      await candidates.splice(candidates.indexOf(leaders[0]!), 1)[0]![Symbol.asyncDispose]();
    }
  });

  await t.step("a leader whose Lease is deleted creates it again", async () => {
    await using leader = campaign("a");
    await eventually(() => leader.leading);
    const address = { resource: LEASES, namespace, name: "lock" };
    await api.request({ ...address, method: "DELETE" });
    const { spec } = await eventually(() => api.request<Json>({ ...address, method: "GET" }));
    assert.deepEqual([spec.holderIdentity, leader.leading], ["a", true]);
  });

  await t.step("a Lease in a namespace that does not exist is an error", async () => {
    await using lost = campaign("a", "nowhere");
    assert.match(String(await eventually(() => lost.errors[0])), /"nowhere" not found/);
  });
});
