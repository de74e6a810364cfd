import assert from "node:assert/strict";
import { type Cluster, type Json, startCluster } from "../support/cluster.ts";
import {
  csiBarrier,
  customWorkload,
  DEPLOYMENT_CONFIG,
  install,
  mounting,
  POD_STATUS,
  podStatus,
  PROVIDER_CLASS,
  providerClass,
  recorded,
  ROLLOUT,
  rotateTo,
  ruleFor,
} from "../support/crds.ts";
import { startReroll } from "../support/reroll.ts";
import { grant, RELOADER_V1, rule, tokenWith } from "../support/rights.ts";
import { AUTO, scenario } from "../support/scenario.ts";

const ARGO = "--is-Argo-Rollouts=true";
const CSI = "--enable-csi-integration";
const RESTART = { ...AUTO, "reloader.stakater.com/rollout-strategy": "restart" };
const BUILT_IN = [...RELOADER_V1.cluster, rule("apps", "deployments", "watch")];

const referringTo = (name: string) => ({
  template: undefined,
  workloadRef: { apiVersion: "apps/v1", kind: "Deployment", name },
});

async function workloadKinds(t: Deno.TestContext, cluster: Cluster) {
  for (const crd of [ROLLOUT, DEPLOYMENT_CONFIG]) {
    await t.step(`a ${crd.kind} gets its marker, and keeps every field that reroll does not know`, async () => {
      const ns = await scenario(cluster);
      const settings = await ns.configMap("settings");
      const app = await customWorkload(ns, crd, "app", {
        uses: [settings],
        spec: { strategy: { canary: { steps: [{ setWeight: 20 }, { pause: {} }] } }, novel: [0, "", false] },
        podSpec: { novel: { deep: true } },
        container: { novel: 1.5 },
      });
      const { spec: before } = await app.get();
      await settings.change();
      await app.rolled(1);
      const { spec } = await app.get();
      const [container] = spec.template.spec.containers;
      assert.deepEqual(container.env.map(({ name }: Json) => name), ["STAKATER_SETTINGS_CONFIGMAP"]);
      delete container.env;
      assert.deepEqual(spec, before);
      assert.equal((await app.event("Reloaded")).involvedObject.kind, crd.kind);
    });
  }

  await t.step("the strategy restart sets a new restartAt for each change, and leaves the template alone", async () => {
    const ns = await scenario(cluster);
    const settings = await ns.configMap("settings");
    const app = await customWorkload(ns, ROLLOUT, "app", { uses: [settings], annotations: RESTART });
    for (const count of [1, 2]) {
      await settings.change();
      await app.rolled(count, "restartAt");
    }
    assert.match((await app.get()).spec.restartAt, /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$/);
    assert.equal(await app.rolls("template"), 0);
  });

  await t.step("a Rollout with a workloadRef rolls through its Deployment, once even if both ask", async () => {
    const ns = await scenario(cluster);
    const settings = await ns.configMap("settings");
    const plain = await ns.deployment("plain", { uses: [settings], annotations: {} });
    const annotated = await ns.deployment("annotated", { uses: [settings] });
    const rollouts = await Promise.all(
      [plain, annotated].map(({ name }) => customWorkload(ns, ROLLOUT, name, { spec: referringTo(name) })),
    );
    for (const count of [1, 2]) {
      await settings.change();
      await Promise.all([plain.rolled(count), annotated.rolled(count)]);
      await ns.barrier();
      assert.deepEqual([await plain.rolls(), await annotated.rolls()], [count, count]);
    }
    for (const rollout of rollouts) assert.equal((await rollout.get()).spec.template, undefined);
  });

  await t.step("a Rollout with a workloadRef and the strategy restart leaves its Deployment alone", async () => {
    const ns = await scenario(cluster);
    const settings = await ns.configMap("settings");
    const host = await ns.deployment("host", { uses: [settings], annotations: {} });
    const app = await customWorkload(ns, ROLLOUT, "app", { annotations: RESTART, spec: referringTo("host") });
    await settings.change();
    await app.rolled(1, "restartAt");
    await ns.barrier();
    assert.deepEqual([await host.rolls(), await app.rolls("restartAt")], [0, 1]);
  });
}

async function rotations(t: Deno.TestContext, cluster: Cluster) {
  await t.step("one rotation is one roll, and only of the workloads that follow that class", async () => {
    const ns = await scenario(cluster);
    const [first, second] = [await podStatus(ns, "a", "vault", "1"), await podStatus(ns, "b", "vault", "1")];
    const app = await ns.deployment("app", mounting("vault"));
    const annotations = { "secretproviderclass.reloader.stakater.com/reload": "vault" };
    const naming = await ns.deployment("naming", { annotations });
    const others = [await ns.deployment("other", mounting("other")), await ns.deployment("none")];
    await rotateTo(first, "2");
    await Promise.all([app.rolled(1), naming.rolled(1)]);
    await rotateTo(second, "2");
    await podStatus(ns, "c", "vault", "2");
    await first.delete();
    await csiBarrier(ns);
    assert.deepEqual(await Promise.all([app, naming, ...others].map((workload) => workload.rolls())), [1, 1, 0, 0]);
    assert.deepEqual(Object.keys(await app.markers()), ["STAKATER_VAULT_SECRETPROVIDERCLASS"]);

    await rotateTo(second, "1");
    await app.rolled(2);
  });

  await t.step("a pod that catches up after the first to rotate has gone rolls nothing", async () => {
    const ns = await scenario(cluster);
    const [first, laggard] = [await podStatus(ns, "a", "vault", "1"), await podStatus(ns, "b", "vault", "1")];
    const app = await ns.deployment("app", mounting("vault"));
    await rotateTo(first, "2");
    await app.rolled(1);
    await first.delete();
    await podStatus(ns, "c", "vault", "2");
    await rotateTo(laggard, "2");
    await csiBarrier(ns);
    assert.equal(await app.rolls(), 1);
  });

  await t.step("ignore and match are read from the class, and a status without a class is skipped", async () => {
    const ns = await scenario(cluster);
    await providerClass(ns, "ignored", { annotations: { "reloader.stakater.com/ignore": "true" } });
    await providerClass(ns, "marked", { annotations: { "reloader.stakater.com/match": "true" } });
    const names = ["ignored", "marked", "unmarked"];
    const statuses = await Promise.all([...names, undefined].map((name) => podStatus(ns, `pod-${name}`, name, "1")));
    const annotations = { "reloader.stakater.com/search": "true" };
    const ignoring = await ns.deployment("ignoring", mounting("ignored"));
    const marked = await ns.deployment("marked", { ...mounting("marked"), annotations });
    const unmarked = await ns.deployment("unmarked", { ...mounting("unmarked"), annotations });
    await csiBarrier(ns);
    for (const status of statuses) await rotateTo(status, "2");
    await marked.rolled(1);
    await csiBarrier(ns);
    assert.deepEqual([await ignoring.rolls(), await unmarked.rolls()], [0, 0]);
  });
}

Deno.test("kinds that a cluster may lack", async (t) => {
  await using cluster = await startCluster();

  await t.step("an API that is absent blocks no other, and is picked up when it appears", async () => {
    await using ns = await scenario(cluster);
    const rights = [...BUILT_IN, ...[ROLLOUT, POD_STATUS, PROVIDER_CLASS].map((crd) => ruleFor(crd))];
    await ns.reroll({ rights, args: [ARGO, CSI] });
    await ns.barrier();
    await install(cluster, ROLLOUT, DEPLOYMENT_CONFIG, POD_STATUS, PROVIDER_CLASS);
    const settings = await ns.configMap("settings");
    const status = await podStatus(ns, "pod", "vault", "1");
    const rollout = await customWorkload(ns, ROLLOUT, "rollout", { uses: [settings] });
    const app = await ns.deployment("app", mounting("vault"));
    await Promise.all([rollout.adopted(), recorded(app, "vault")]);
    await Promise.all([settings.change(), rotateTo(status, "2")]);
    await Promise.all([rollout.rolled(1), app.rolled(1)]);
  });

  await t.step("a kind that is forbidden blocks no other, and gets the change it missed once granted", async () => {
    await using ns = await scenario(cluster);
    const settings = await ns.configMap("settings");
    const legacy = await customWorkload(ns, DEPLOYMENT_CONFIG, "legacy", { uses: [settings] });
    const app = await ns.deployment("app", { uses: [settings] });
    const token = await tokenWith(cluster, "reloader-v1");
    const reroll = await ns.reroll({ token });
    await settings.change();
    await app.rolled(1);
    await reroll.logged("list deploymentconfigs");
    assert.equal(await legacy.rolls(), 0);
    await grant(cluster, token, { cluster: [ruleFor(DEPLOYMENT_CONFIG, "get list update patch")] });
    await legacy.rolled(1);
  });

  await t.step("a rotation rolls despite a label selector, an unreadable class, and downtime", async () => {
    await using ns = await scenario(cluster);
    await providerClass(ns, "vault", { annotations: { "reloader.stakater.com/ignore": "true" } });
    const status = await podStatus(ns, "pod", "vault", "1");
    const app = await ns.deployment("app", mounting("vault"));
    const options = { rights: [...BUILT_IN, ruleFor(POD_STATUS)], args: [CSI, "--resource-label-selector=watched"] };
    const first = await ns.reroll(options);
    await recorded(app, "vault");
    await rotateTo(status, "2");
    await app.rolled(1);
    await first.kill();
    await rotateTo(status, "3");
    await ns.reroll(options);
    await app.rolled(2);
  });

  const readCsi = [POD_STATUS, PROVIDER_CLASS].map((crd) => ruleFor(crd, "get list watch"));
  const variants = {
    "with the right to watch workloads": [...BUILT_IN, ruleFor(ROLLOUT), ruleFor(DEPLOYMENT_CONFIG)],
    "with the rights of Reloader's v1 chart": [
      ...RELOADER_V1.cluster,
      ...[ROLLOUT, DEPLOYMENT_CONFIG].map((crd) => ruleFor(crd, "get list update patch")),
    ],
  };
  for (const [name, rights] of Object.entries(variants)) {
    await t.step(name, async (t) => {
      await using reroll = await startReroll(cluster, { rights: [...rights, ...readCsi], args: [ARGO, CSI] });
      await reroll.ready();
      await workloadKinds(t, cluster);
      await rotations(t, cluster);
    });
  }
});
