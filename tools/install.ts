/** `deno task install`: installs the command line as `reroll` and `kubectl-reroll`. Neither needs the clone afterwards. */
import { homedir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { build } from "./build.ts";
import { run } from "./child.ts";
import { WORKSTATION_FLAGS } from "./runtime_flags.ts";

async function install(root: string): Promise<void> {
  const bundle = await build(join(root, "share", "reroll", "cli.js"), "cli.ts");
  const bin = join(root, "bin");
  for (const name of ["reroll", "kubectl-reroll"]) {
    // Without --no-config, a deno.json in the folder where it is run would apply.
    const flags = ["--global", "--force", "--no-config", `--root=${root}`, `--name=${name}`, ...WORKSTATION_FLAGS];
    await run(Deno.execPath(), ["install", ...flags, bundle], { cwd: root });
    console.log(`Installed ${join(bin, name)}`);
  }
  // kubectl asks a program of this name to complete the plugin's arguments.
  const completer = '#!/bin/sh\nexec "$(dirname "$0")/kubectl-reroll" __complete "$@"\n';
  await Deno.writeTextFile(join(bin, "kubectl_complete-reroll"), completer, { mode: 0o755 });
  if (!Deno.env.get("PATH")?.split(delimiter).includes(bin)) console.log(`Add ${bin} to your PATH.`);
}

try {
  const { values } = parseArgs({ args: Deno.args, options: { root: { type: "string" } } });
  const root = values.root || Deno.env.get("DENO_INSTALL_ROOT") || join(homedir(), ".deno");
  // A task runs in the project's folder, but a relative path is meant from where the user is.
  await install(resolve(Deno.env.get("INIT_CWD") ?? ".", root));
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  Deno.exit(1);
}
