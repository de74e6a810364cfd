/** `deno task compile`: turns the bundles into executables, each with its permissions fixed inside. */
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import config from "../deno.json" with { type: "json" };
import { tempDir } from "./at_exit.ts";
import { build } from "./build.ts";
import { run } from "./child.ts";
import { projectPath } from "./project.ts";
import { POD_FLAGS, WORKSTATION_FLAGS } from "./runtime_flags.ts";

const EXECUTABLES = new Map([
  ["reroll", { entryPoint: "main.ts", flags: POD_FLAGS }],
  ["kubectl-reroll", { entryPoint: "cli.ts", flags: WORKSTATION_FLAGS }],
]);

export const TARGETS = new Map([
  ["linux/amd64", "x86_64-unknown-linux-gnu"],
  ["linux/arm64", "aarch64-unknown-linux-gnu"],
  ["darwin/amd64", "x86_64-apple-darwin"],
  ["darwin/arm64", "aarch64-apple-darwin"],
]);

function choose<T>(what: string, choices: ReadonlyMap<string, T>, name: string): T {
  const choice = choices.get(name);
  if (choice === undefined) throw new Error(`Unknown ${what} "${name}". Choose from ${[...choices.keys()].join(", ")}`);
  return choice;
}

export async function compile(name: string, target: string, folder: string): Promise<string> {
  const { entryPoint, flags } = choose("executable", EXECUTABLES, name);
  const output = join(folder, name);
  const bundle = await build(`${output}.js`, entryPoint);
  // Under the project's own configuration, the executable would carry every npm package a second time.
  using scratch = tempDir("compile");
  await Deno.copyFile(bundle, join(scratch.path, "main.js"));
  await Deno.writeTextFile(join(scratch.path, "deno.json"), JSON.stringify({ permissions: config.permissions }));
  // A code cache needs a writable folder, which a pod lacks. A bundle's comments name types in files that are gone.
  const without = ["--no-code-cache", "--no-check"];
  const args = ["compile", ...flags, ...without, `--target=${target}`, `--output=${output}`, "main.js"];
  await run(Deno.execPath(), args, { cwd: scratch.path });
  return output;
}

if (import.meta.main) {
  try {
    const options = { target: { type: "string" }, out: { type: "string", default: projectPath("dist") } } as const;
    const { values, positionals } = parseArgs({ args: Deno.args, options, allowPositionals: true });
    const target = values.target === undefined ? Deno.build.target : choose("target", TARGETS, values.target);
    for (const name of positionals.length > 0 ? positionals : EXECUTABLES.keys()) {
      console.log(`Wrote ${await compile(name, target, resolve(Deno.env.get("INIT_CWD") ?? ".", values.out))}`);
    }
  } catch (error) {
    console.error(error instanceof Error ? error.message : error);
    Deno.exit(1);
  }
}
