import assert from "node:assert/strict";
import { join } from "node:path";
import config from "../../deno.json" with { type: "json" };
import { ENVIRONMENT_VARIABLES } from "../../lib/options/table.ts";
import { tempDir } from "../../tools/at_exit.ts";
import { Pod } from "../../tools/pod.ts";

Deno.test("the pod may read exactly the variables that the program reads", () => {
  const connection = [
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "REROLL_SERVICE_ACCOUNT_DIR",
    "DENO_TLS_CA_STORE",
    "GOMAXPROCS",
    "NO_PROXY",
    "no_proxy",
  ];
  const read = new Set([...ENVIRONMENT_VARIABLES, ...connection]);
  assert.deepEqual(config.permissions.pod.env.toSorted(), [...read].sort());
});

Deno.test("the pod has the network and its service account, and nothing else", async () => {
  using dir = tempDir("probe");
  const program = join(dir.path, "probe.js");
  await Deno.writeTextFile(
    program,
    `const account = Deno.env.get("REROLL_SERVICE_ACCOUNT_DIR");
     console.log(Deno.readTextFileSync(account + "/token"));
     for (const wish of [
       { name: "net" }, { name: "read", path: account + "/.." }, { name: "write", path: account },
       { name: "env", variable: "DENO_DIR" }, { name: "run" }, { name: "ffi" }, { name: "sys" },
     ]) if (Deno.permissions.querySync(wish).state === "granted") console.log(wish.name);`,
  );
  await using pod = new Pod({ program, server: "https://127.0.0.1:1", caFile: program, token: "the token" });
  await pod.exited;
  assert.deepEqual(pod.lines, ["the token", "net"]);
});
