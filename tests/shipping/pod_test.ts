import assert from "node:assert/strict";
import { join } from "node:path";
import config from "../../deno.json" with { type: "json" };
import { tempDir } from "../../tools/at_exit.ts";
import { Child, run } from "../../tools/child.ts";
import { SERVICE_ACCOUNT_DIR } from "../../tools/pod.ts";
import { findProgram } from "../../tools/programs/find.ts";
import { projectPath } from "../../tools/project.ts";
import { POD_FLAGS } from "../../tools/runtime_flags.ts";
import { eventually, startCluster } from "../support/cluster.ts";
import { programUnderTest, startReroll } from "../support/reroll.ts";
import { tokenWith } from "../support/rights.ts";
import { scenario } from "../support/scenario.ts";
import { rollsDeployment } from "./installed.ts";

const ignore = Deno.build.os !== "linux";

/** The command that runs a program as uid 65534, on a read-only root that holds little but it and the C library. */
async function inPod(program: string, account: string, more: string[] = []): Promise<string[]> {
  const libraries = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].flatMap((path) => ["--ro-bind-try", path, path]);
  const [mounts, command] = program.endsWith(".js")
    ? [
      [[Deno.execPath(), "/deno"], [projectPath("deno.json"), "/deno.json"], [program, "/reroll.js"]],
      ["/deno", "run", "--no-lock", "--no-npm", ...POD_FLAGS, "/reroll.js"],
    ]
    : [[[program, "/reroll"]], ["/reroll"]];
  return [
    await findProgram("bwrap"),
    ..."--unshare-user --uid 65534 --gid 65534 --cap-drop ALL --die-with-parent --chdir /".split(" "),
    ..."--dev /dev --remount-ro /dev --ro-bind /proc /proc --setenv HOME /nonexistent --setenv NO_COLOR 1".split(" "),
    ...libraries,
    ...[...mounts, [account, SERVICE_ACCOUNT_DIR]].flatMap((paths) => ["--ro-bind", ...paths]),
    ...more,
    ...["--remount-ro", "/"],
    ...command,
  ];
}

Deno.test("in a pod's conditions", { ignore }, async (t) => {
  await using cluster = await startCluster();
  const program = await programUnderTest();

  await t.step("reroll rolls as uid 65534, with no writable folder", async () => {
    using account = tempDir("account");
    await Deno.copyFile(cluster.caFile, join(account.path, "ca.crt"));
    await Deno.writeTextFile(join(account.path, "token"), await tokenWith(cluster));
    const { hostname, port } = new URL(cluster.server);
    const env = { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port, RELOADER_NAMESPACE: "reroll" };
    let log = "";
    const command = [...await inPod(program, account.path), "--metrics-addr=127.0.0.1:0"];
    const pod = new Child("reroll", command, { env, onLine: (line) => log += `${line}\n` });
    try {
      const check = () => pod.assertRunning();
      const address = await eventually(() => log.match(/Listening.*address="?([^\s"]+)/)?.[1], { check });
      await rollsDeployment(await scenario(cluster));
      assert.match(await (await fetch(`http://${address}/metrics`)).text(), /^reroll_leader 1$/m);
      assert.doesNotMatch(log, /level=(warning|error)/);
    } finally {
      await pod.kill();
    }
  });

  await t.step("reroll cannot read a file outside its account, even when told to", async () => {
    using account = tempDir("account");
    const [bwrap, ...args] = await inPod(program, account.path, ["--ro-bind", cluster.kubeconfig, "/kubeconfig"]);
    const started = run(bwrap!, [...args, "--kubeconfig=/kubeconfig", "--metrics-addr=0"], {
      clearEnv: true,
      signal: AbortSignal.timeout(60_000),
    });
    await assert.rejects(started, /\/kubeconfig is outside what this process may read/);
  });

  await t.step("an executable that reads only the account's usual folder can be put under test", async () => {
    using dir = tempDir("executable");
    const executable = join(dir.path, "reroll");
    const words = [Deno.execPath(), "run", `--config=${projectPath("deno.json")}`, "--no-lock", ...POD_FLAGS, program];
    await Deno.writeTextFile(executable, `#!/bin/sh\nexec '${words.join("' '")}' "$@"\n`, { mode: 0o755 });
    await using reroll = await startReroll(cluster, { program: program.endsWith(".js") ? executable : program });
    await reroll.ready();
    await rollsDeployment(await scenario(cluster));
    assert.equal(await reroll.stop(), 0);
  });
});

Deno.test("the pod's permissions deny what its file system would allow", { ignore }, async () => {
  using dir = tempDir("probe");
  const probe = join(dir.path, "probe.js");
  await Deno.writeTextFile(join(dir.path, "token"), "");
  await Deno.writeTextFile(
    probe,
    `const attempts = {
       readAccount: () => Deno.readFileSync("${SERVICE_ACCOUNT_DIR}/token"),
       listedVariable: () => Deno.env.get("${config.permissions.pod.env[0]}"),
       write: () => Deno.writeTextFileSync("/scratch/file", ""),
       run: () => new Deno.Command("/deno", { args: ["--version"] }).outputSync(),
       readElsewhere: () => Deno.readFileSync("/deno.json"),
       unlistedVariable: () => Deno.env.get("HOME"),
     };
     for (const [name, attempt] of Object.entries(attempts)) {
       try { attempt(); console.log(name, "allowed"); } catch (error) { console.log(name, error.name); }
     }`,
  );
  const [bwrap, ...args] = await inPod(probe, dir.path, ["--tmpfs", "/scratch"]);
  assert.deepEqual((await run(bwrap!, args, { clearEnv: true })).trim().split("\n"), [
    "readAccount allowed",
    "listedVariable allowed",
    "write NotCapable",
    "run NotCapable",
    "readElsewhere NotCapable",
    "unlistedVariable NotCapable",
  ]);
});
