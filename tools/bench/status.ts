/** Measures `reroll status --all-namespaces`, as a user's machine runs it. */
import { join } from "node:path";
import { tempDir } from "../at_exit.ts";
import { build } from "../build.ts";
import { run } from "../child.ts";
import { WORKSTATION_FLAGS } from "../runtime_flags.ts";
import type { Cluster } from "./cluster.ts";
import type { Figures } from "./figures.ts";
import { setTimeout as sleep } from "node:timers/promises";
import { repeatDuring } from "./concurrently.ts";
import { memoryOf } from "./proc.ts";

/** It is loaded before the command, and prints the CPU time of the process as that ends. */
const REPORTER =
  `addEventListener("unload", () => console.log((process.cpuUsage().user + process.cpuUsage().system) / 1000));`;

export async function measureStatus(cluster: Cluster): Promise<Figures> {
  using dir = tempDir("status");
  const [program, reporter] = [await build(join(dir.path, "cli.js"), "cli.ts"), join(dir.path, "reporter.js")];
  await Deno.writeTextFile(reporter, REPORTER);
  const deno = ["run", "--quiet", "--no-config", ...WORKSTATION_FLAGS, `--preload=${reporter}`, program];
  // Deno analyses a bundle on its first run, which the shipped executable never does. So that run is not measured.
  await run(Deno.execPath(), [...deno, "--version"]);
  const args = [...deno, "status", "-A", `--kubeconfig=${cluster.plane.kubeconfig}`];
  const child = new Deno.Command(Deno.execPath(), { args, stdout: "piped" }).spawn();
  let statusPeakMb = 0;
  const { stdout } = await repeatDuring(child.output(), () => {
    try {
      statusPeakMb = memoryOf(child.pid).peakMb;
    } catch {
      // The command has just ended.
    }
    return sleep(20);
  });
  const lines = new TextDecoder().decode(stdout).trim().split("\n");
  if (lines.length < cluster.count("workloads")) throw new Error(`status -A printed only ${lines.length} lines`);
  return { statusPeakMb, statusCpuMs: Number(lines.at(-1)) };
}
