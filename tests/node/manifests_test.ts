/** reroll in a pod, from a release's `install.yaml`, which kustomize builds from `manifests/base`. */
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { eventually, type Json } from "../support/cluster.ts";
import { Metrics } from "../support/metrics.ts";
import { AUTO, scenario } from "../support/scenario.ts";
import { APP_IMAGES, createApp, isReady } from "./support/app.ts";
import { NODE_NAME, nodeCluster } from "./support/cluster.ts";
import { concurrently } from "./support/concurrently.ts";
import { installRelease } from "./support/in_pod.ts";

Deno.test("reroll from the manifests", async (t) => {
  await using cluster = nodeCluster();
  await using reroll = await installRelease(cluster);
  const pod = await reroll.leader();

  async function replacesPods(kind: "Deployment" | "StatefulSet" | "DaemonSet") {
    await using ns = await scenario(cluster);
    const settings = await ns.source(kind === "StatefulSet" ? "Secret" : "ConfigMap", "settings", { key: "blue" });
    const app = await createApp(ns, "app", {
      kind,
      ...kind === "DaemonSet" ? { mounts: settings } : { uses: [settings] },
    });
    await app.adopted();
    await app.serves("blue");
    await settings.set({ key: "green" });
    await app.serves("green");
    assert.equal(await app.rolls(), 1);
  }

  async function runsAgain(kind: "Job" | "CronJob") {
    await using ns = await scenario(cluster);
    const settings = await ns.configMap("settings", { key: "blue" });
    const container = {
      name: "task",
      image: APP_IMAGES[0],
      command: ["sh", "-c", 'printf %s "$key" >/dev/termination-log'],
      envFrom: [{ configMapRef: { name: settings.name } }],
    };
    const job = { template: { spec: { restartPolicy: "Never", containers: [container] } } };
    // February has no 31st day, so only reroll starts this CronJob's Jobs.
    const spec = kind === "Job" ? job : { schedule: "0 0 31 2 *", jobTemplate: { spec: job } };
    const collection = `/apis/batch/v1/namespaces/${ns.name}/${kind.toLowerCase()}s`;
    await cluster.request("POST", collection, { metadata: { name: "task", annotations: AUTO }, spec });
    const hasPrinted = (value: string) =>
      eventually(async () => {
        const { items } = await cluster.request("GET", `/api/v1/namespaces/${ns.name}/pods`);
        const printed = items.map(({ status }: Json) => status.containerStatuses?.[0].state.terminated?.message);
        assert.deepEqual(printed, [value]);
        return true;
      }, { timeoutMs: 180_000 });

    await eventually(async () =>
      (await cluster.request("GET", `${collection}/task`)).metadata.annotations["reroll.dev/seen"]
    );
    if (kind === "Job") await hasPrinted("blue");
    await settings.set({ key: "green" });
    await hasPrinted("green");
  }

  await concurrently(t, {
    "gives a Deployment's pod a changed ConfigMap": () => replacesPods("Deployment"),
    "gives a StatefulSet's pod a changed Secret": () => replacesPods("StatefulSet"),
    "gives a DaemonSet's pod a changed volume": () => replacesPods("DaemonSet"),
    "runs a Job again with the new value": () => runsAgain("Job"),
    "runs a CronJob once with the new value": () => runsAgain("CronJob"),

    async "passes both of the kubelet's probes"() {
      await eventually(async () => isReady(await pod.get()));
      await eventually(async () => {
        const response = await cluster.fetch("GET", `/api/v1/nodes/${NODE_NAME}/proxy/metrics/probes`);
        const labels = { pod: pod.name, probe_type: "Liveness", result: "successful" };
        return new Metrics(await response.text()).value("prober_probe_total", labels);
      });
    },

    async "runs without privileges, on a read-only root, under its memory limit"() {
      const proc = `/proc/${await pod.pid()}`;
      const status = await Deno.readTextFile(`${proc}/status`);
      for (const line of [/^Uid:\t65534\t/m, /^CapEff:\t0+$/m, /^NoNewPrivs:\t1$/m, /^Seccomp:\t2$/m]) {
        assert.match(status, line);
      }
      assert.match(await Deno.readTextFile(`${proc}/mounts`), /^\S+ \/ \S+ ro,/m);
      const [limit] = ["memory.max", "memory/memory.limit_in_bytes"]
        .map((file) => `${proc}/root/sys/fs/cgroup/${file}`).filter((file) => existsSync(file));
      assert.equal(Number(await Deno.readTextFile(limit!)), 256 * 2 ** 20);
    },
  });

  const logs = await pod.logs();
  assert.match(logs, /Listening/);
  assert.doesNotMatch(logs, /level"?[=:]"?error|forbidden|NotCapable/i);
  assert.equal((await pod.container()).restartCount, 0);
});
