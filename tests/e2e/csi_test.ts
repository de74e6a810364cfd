/** Rotations as the Secrets Store CSI driver reports them: for each pod on its own, and never for a finished pod. */

import assert from "node:assert/strict";
import { type Cluster, eventually, startCluster } from "../support/cluster.ts";
import {
  csiBarrier,
  install,
  mounting,
  POD_STATUS,
  podStatus,
  PROVIDER_CLASS,
  recorded,
  rotateTo,
  ruleFor,
} from "../support/crds.ts";
import type { KubeObject } from "../support/objects.ts";
import type { RerollOptions } from "../support/reroll.ts";
import { grant, tokenWith } from "../support/rights.ts";
import { type Scenario, scenario } from "../support/scenario.ts";

const ownVersion = () => crypto.randomUUID();

function podsWithOwnVersions(ns: Scenario, ...names: string[]): Promise<KubeObject[]> {
  return Promise.all(names.map((name) => podStatus(ns, name, "vault", ownVersion())));
}

async function rotateEach(statuses: readonly KubeObject[]): Promise<void> {
  for (const status of statuses) await rotateTo(status, ownVersion());
}

async function rotations(t: Deno.TestContext, cluster: Cluster, options: RerollOptions) {
  await t.step("a rotation during downtime rolls once, though a finished pod keeps the old versions", async () => {
    await using ns = await scenario(cluster);
    await podStatus(ns, "finished", "vault", "1");
    const running = await podStatus(ns, "running", "vault", "1");
    const app = await ns.deployment("app", mounting("vault"));
    const first = await ns.reroll(options);
    await recorded(app, "vault");
    await first.kill();
    await rotateTo(running, "2");
    const second = await ns.reroll(options);
    await app.rolled(1);
    await second.kill();
    await podStatus(ns, "replacement", "vault", "2");
    await running.delete();
    await ns.reroll(options);
    await csiBarrier(ns);
    assert.equal(await app.rolls(), 1);
  });

  await t.step("new versions for each of three pods are one roll, whenever reroll restarts", async () => {
    await using ns = await scenario(cluster);
    await podsWithOwnVersions(ns, "finished");
    let pods = await podsWithOwnVersions(ns, "a", "b", "c");
    const app = await ns.deployment("app", mounting("vault"));
    let reroll = await ns.reroll(options);
    await recorded(app, "vault");

    async function replacePods(...names: string[]) {
      const old = pods;
      pods = await podsWithOwnVersions(ns, ...names);
      for (const status of old) await status.delete();
      await app.finishRollout();
    }
    async function restart(meanwhile?: () => Promise<void>) {
      await reroll.kill();
      await meanwhile?.();
      reroll = await ns.reroll(options);
    }
    async function assertRolls(count: number) {
      await csiBarrier(ns);
      assert.equal(await app.rolls(), count);
    }

    await rotateEach(pods.slice(0, 1));
    await app.rolled(1);
    await rotateEach(pods.slice(1));
    await assertRolls(1);

    await restart(() => replacePods("d", "e", "f"));
    await assertRolls(1);

    // Creation times are whole seconds, and these pods must be known to be older than the next roll.
    const created = await Promise.all(
      pods.map(async (pod) => Date.parse((await pod.get()).metadata.creationTimestamp)),
    );
    await eventually(() => Date.now() > Math.max(...created) + 1000);
    await rotateEach(pods.slice(0, 1));
    await app.rolled(2);
    await restart(() => rotateEach(pods.slice(1, 2)));
    await rotateEach(pods.slice(2));
    await assertRolls(2);

    await replacePods("g", "h", "i");
    await assertRolls(2);
    await restart(() => rotateEach(pods.slice(0, 2)));
    await app.rolled(3);
    await rotateEach(pods.slice(2));
    await assertRolls(3);
  });
}

Deno.test("the CSI driver's statuses", async (t) => {
  await using cluster = await startCluster();
  await install(cluster, POD_STATUS, PROVIDER_CLASS);
  for (const rights of ["manifests", "reloader-v1"] as const) {
    const token = await tokenWith(cluster, rights);
    await grant(cluster, token, { cluster: [POD_STATUS, PROVIDER_CLASS].map((crd) => ruleFor(crd, "get list watch")) });
    await t.step(
      `with the rights of ${rights}`,
      (t) => rotations(t, cluster, { token, args: ["--enable-csi-integration"] }),
    );
  }
});
