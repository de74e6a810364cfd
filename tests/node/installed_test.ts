/** What a kubelet and a cluster do to reroll's pods. Each scenario installs a reroll for its own namespace. */
import assert from "node:assert/strict";
import { eventually, type Json } from "../support/cluster.ts";
import { AUTO, type Scenario, scenario } from "../support/scenario.ts";
import { type AppOptions, createApp, isReady } from "./support/app.ts";
import { nodeCluster } from "./support/cluster.ts";
import { concurrently } from "./support/concurrently.ts";
import { applyChart, installChart, installManifests } from "./support/in_pod.ts";

/** An app that serves "blue" from a ConfigMap, and that reroll has adopted. */
async function blueApp(ns: Scenario, options: AppOptions = {}) {
  const settings = await ns.configMap("settings", { key: "blue" });
  const app = await createApp(ns, "app", { uses: [settings], ...options });
  await app.serves("blue");
  await app.adopted();
  return { settings, app };
}

Deno.test("reroll in a pod", async (t) => {
  await using cluster = nodeCluster();

  await concurrently(t, {
    async "is not ready until it has its rights, and is not restarted meanwhile"() {
      await using ns = await scenario(cluster);
      await using reroll = await applyChart(cluster, ns.name, { rbac: { create: false } });
      const pod = await eventually(async () => (await reroll.pods())[0]);
      await eventually(async () => {
        return (await pod.events("Unhealthy")).some(({ message }) => /^Readiness probe failed.*503/.test(message));
      }, { timeoutMs: 180_000 });
      assert.equal(isReady(await pod.get()), false);

      await applyChart(cluster, ns.name);
      await eventually(async () => isReady(await pod.get()), { timeoutMs: 180_000 });
      assert.equal((await pod.container()).restartCount, 0);
    },

    async "exits with 0 on SIGTERM, and its successor delivers a change made in between"() {
      await using ns = await scenario(cluster);
      await using reroll = await installChart(cluster, ns.name);
      const { settings, app } = await blueApp(ns);
      const pod = await reroll.leader();
      // The finalizer keeps the pod's last status readable.
      await pod.patch({ metadata: { finalizers: ["example.com/keep"] } });
      await reroll.patch({ spec: { replicas: 0 } });
      const { exitCode } = await eventually(async () => (await pod.container()).state.terminated)
        .finally(() => pod.patch({ metadata: { finalizers: null } }));
      assert.equal(exitCode, 0);

      await settings.set({ key: "green" });
      await reroll.patch({ spec: { replicas: 1 } });
      await app.serves("green");
      assert.equal(await app.rolls(), 1);
    },

    async "hands over to its standby when the leader hangs, and when the leader is deleted"() {
      await using ns = await scenario(cluster);
      await using reroll = await installChart(cluster, ns.name, { replicas: 2 });
      const { settings, app } = await blueApp(ns);
      const first = await reroll.leader();
      const second = (await reroll.pods()).find(({ name }) => name !== first.name)!;

      const pid = await first.pid();
      Deno.kill(pid, "SIGSTOP");
      await settings.set({ key: "green" });
      await eventually(() => second.leads());
      Deno.kill(pid, "SIGCONT");
      await app.serves("green");
      assert.equal((await reroll.leader()).name, second.name);

      await second.delete();
      await eventually(async () => (await reroll.leader()).name !== second.name);
      await settings.set({ key: "red" });
      await app.serves("red");
      assert.equal(await app.rolls(), 2);
    },

    // The kubelet renews its own tokens after eight minutes at the soonest. So the token comes from a Secret here, and
    // the kubelet replaces the file in the same projected volume by the same means.
    async "goes on with a token that the kubelet replaced, once the old one is revoked"() {
      await using ns = await scenario(cluster);
      await using reroll = await installManifests(cluster, "manifests/overlays/namespaced", ns.name);
      async function issueToken(name: string) {
        const owner = await ns.secret(name);
        const spec = { boundObjectRef: { apiVersion: "v1", kind: "Secret", name } };
        const path = `/api/v1/namespaces/${ns.name}/serviceaccounts/reroll/token`;
        return { token: (await cluster.request("POST", path, { spec })).status.token, revoke: () => owner.delete() };
      }
      const [old, fresh] = [await issueToken("old"), await issueToken("fresh")];
      const account = await ns.secret("account", { token: old.token, namespace: ns.name });
      const folder = "/var/run/secrets/kubernetes.io/serviceaccount";
      const sources = [{ secret: { name: account.name } }, { configMap: { name: "kube-root-ca.crt" } }];
      await reroll.patch([
        { op: "add", path: "/spec/strategy", value: { type: "Recreate" } },
        { op: "add", path: "/spec/template/spec/volumes", value: [{ name: "account", projected: { sources } }] },
        {
          op: "add",
          path: "/spec/template/spec/containers/0/volumeMounts",
          value: [{ name: "account", mountPath: folder }],
        },
      ]);
      const { settings, app } = await blueApp(ns);
      const pod = await (await reroll.synced()).leader();
      const tokenFile = `/proc/${await pod.pid()}/root${folder}/token`;
      assert.equal(await Deno.readTextFile(tokenFile), old.token);

      await account.set({ token: fresh.token });
      await eventually(async () => {
        // A change of the pod makes the kubelet refresh its volumes now, and not within a minute.
        await pod.annotate({ "example.com/refresh": String(Math.floor(Date.now() / 2_000)) });
        return await Deno.readTextFile(tokenFile) === fresh.token;
      });
      await old.revoke();
      await eventually(async () => {
        await assert.rejects(cluster.request("GET", settings.path, undefined, { token: old.token }), { status: 401 });
        return true;
      });

      await settings.set({ key: "green" });
      await app.serves("green");
      assert.equal((await pod.container()).restartCount, 0);
    },

    async "evicts no pod that a disruption budget protects, and all of them once it allows one"() {
      await using ns = await scenario(cluster);
      await using _reroll = await installChart(cluster, ns.name, { evict: true });
      const annotations = { ...AUTO, "reroll.dev/reload-strategy": "evict" };
      const { settings, app } = await blueApp(ns, { replicas: 2, annotations });
      const before = await app.answers();
      const budgets = `/apis/policy/v1/namespaces/${ns.name}/poddisruptionbudgets`;
      const spec = { minAvailable: 2, selector: { matchLabels: { app: app.name } } };
      await cluster.request("POST", budgets, { metadata: { name: "app" }, spec });
      await eventually(async () => (await cluster.request("GET", `${budgets}/app`)).status.currentHealthy === 2);

      await settings.set({ key: "green" });
      const isRefusal = ({ objectRef, responseStatus }: Json) =>
        objectRef?.namespace === ns.name && objectRef.subresource === "eviction" && responseStatus?.code === 429;
      await eventually(async () => (await cluster.audit()).some(isRefusal));
      assert.deepEqual(await app.answers(), before);

      await cluster.request("PATCH", `${budgets}/app`, { spec: { minAvailable: 1 } });
      await app.serves("green");
      assert.equal(await app.rolls(), 0);
    },

    async "is killed under a limit that is too low, and delivers the change once the limit is raised"() {
      await using ns = await scenario(cluster);
      await using reroll = await installChart(cluster, ns.name);
      const { settings, app } = await blueApp(ns);
      const resources = { requests: { memory: "16Mi" }, limits: { memory: "16Mi" } };
      await reroll.patch({ spec: { strategy: { type: "Recreate", rollingUpdate: null } } });
      await reroll.patch([{ op: "replace", path: "/spec/template/spec/containers/0/resources", value: resources }]);
      await eventually(async () => {
        const { state, lastState } = await (await reroll.pods())[0]!.container();
        return (state.terminated ?? lastState.terminated)?.exitCode === 137;
      }, { timeoutMs: 180_000 });
      await settings.set({ key: "green" });
      await reroll.patch([{ op: "remove", path: "/spec/template/spec/containers/0/resources" }]);
      await app.serves("green");
      assert.equal(await app.rolls(), 1);
    },

    async "is not killed at half the shipped memory limit, by more data than that limit"() {
      const limitMiB = 128;
      await using ns = await scenario(cluster);
      await using reroll = await installChart(cluster, ns.name, { resources: { limits: { memory: `${limitMiB}Mi` } } });
      const { settings, app } = await blueApp(ns);
      const pod = await reroll.leader();
      for (let index = 0; index < limitMiB * 1.1; index++) {
        await ns.configMap(`large-${index}`, { key: String(index).padEnd(1_000_000, "x") });
      }
      // One watch delivers all ConfigMaps in order, so this roll comes after reroll has read the large ones.
      await settings.set({ key: "green" });
      await app.serves("green");
      assert.equal((await pod.container()).restartCount, 0);
    },
  });
});
