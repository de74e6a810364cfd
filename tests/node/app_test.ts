/** The pods that the other tests rely on, under a reroll that runs as a process. */
import assert from "node:assert/strict";
import { eventually, type Json } from "../support/cluster.ts";
import { scenario } from "../support/scenario.ts";
import { CRASH, createApp, NEVER_READY } from "./support/app.ts";
import { nodeCluster } from "./support/cluster.ts";

Deno.test("an old pod keeps serving while its successors fail, and goes once the source is mended", async () => {
  await using cluster = nodeCluster();
  await using ns = await scenario(cluster);
  const secret = await ns.secret("login", { key: "first" });
  const app = await createApp(ns, "app", { mounts: secret });
  await ns.reroll();
  await app.adopted();
  const [old] = await app.serves("first");

  await secret.set({ key: NEVER_READY });
  const answers = await app.servesEach(["first", NEVER_READY]);
  assert.deepEqual(answers.filter(({ isReady }) => isReady), [old]);

  await secret.set({ key: CRASH });
  const hasCrashed = ({ status }: Json) => status.containerStatuses?.[0].lastState.terminated?.exitCode === 1;
  await eventually(async () => (await app.pods()).some(hasCrashed));

  await secret.set({ key: "second" });
  await app.serves("second");
  assert.equal(await app.rolls(), 3);
});
