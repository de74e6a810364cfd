/** Runs the rehearsal of docs/migrating.md as it stands there. */
import assert from "node:assert/strict";
import { dirname } from "node:path";
import config from "../../deno.json" with { type: "json" };
import { run } from "../../tools/child.ts";
import { loadRerollImage } from "../../tools/node/image.ts";
import { findProgram } from "../../tools/programs/find.ts";
import { projectPath } from "../../tools/project.ts";
import { eventually } from "../support/cluster.ts";
import { grant, RELOADER_V1 } from "../support/rights.ts";
import { scenario } from "../support/scenario.ts";
import { createApp } from "./support/app.ts";
import { nodeCluster } from "./support/cluster.ts";

Deno.test("the rehearsal runs with Reloader's own flags and account, and writes nothing", async () => {
  await using cluster = nodeCluster();
  await using ns = await scenario(cluster);
  await grant(cluster, await cluster.tokenFor(`${ns.name}/default`), {
    namespaces: { [ns.name]: RELOADER_V1.cluster },
  });
  await ns.deployment("reloader-reloader", {
    annotations: {},
    spec: { replicas: 0 },
    container: { args: ["--auto-reload-all=true"], env: [{ name: "KUBERNETES_NAMESPACE", value: ns.name }] },
  });
  const settings = await ns.configMap("settings", { key: "old" });
  const app = await createApp(ns, "app", { uses: [settings], annotations: {} });
  await loadRerollImage();

  const page = await Deno.readTextFile(projectPath("docs/migrating.md"));
  const script = /## Rehearse.*?```sh\n(.*?)```/s.exec(page)![1]!
    .replaceAll("-n reloader", `-n ${ns.name}`).replace("REGISTRY/reroll:VERSION", `reroll:${config.version}`);
  const env = { KUBECONFIG: cluster.kubeconfig, PATH: `${dirname(await findProgram("kubectl"))}:/usr/bin:/bin` };
  await run("sh", ["-ec", script], { env });

  const log = () => cluster.kubectl("-n", ns.name, "logs", "deployment/reroll-rehearsal");
  await eventually(async () => /msg=Watching resource=configmaps/.test(await log()), { timeoutMs: 120_000 });
  await settings.set({ key: "new" });
  await eventually(async () => /msg="Would roll".* name=app/.test(await log()));
  assert.deepEqual([await app.rolls(), await app.record()], [0, undefined]);
});
