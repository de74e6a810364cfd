/** Measures `reroll status --all-namespaces`, as a user's machine runs it. */
import { join } from "node:path";
import { tempDir } from "../at_exit.ts";
import { build } from "../build.ts";
import { run } from "../child.ts";
import { WORKSTATION_FLAGS } from "../runtime_flags.ts";
import type { Cluster } from "./cluster.ts";
import type { Figures } from "./figures.ts";

/** It is loaded before the command, and prints the process's own figures as that ends. */
const REPORTER = `addEventListener("unload", () => {
  const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
  console.log(maxRSS * 1024 / 1e6, (userCPUTime + systemCPUTime) / 1000);
});`;

export async function measureStatus(cluster: Cluster): Promise<Figures> {
  using dir = tempDir("status");
  const [program, reporter] = [await build(join(dir.path, "cli.js"), "cli.ts"), join(dir.path, "reporter.js")];
  await Deno.writeTextFile(reporter, REPORTER);
  const deno = ["run", "--quiet", "--no-config", ...WORKSTATION_FLAGS, `--preload=${reporter}`, program];
  const output = await run(Deno.execPath(), [...deno, "status", "-A", `--kubeconfig=${cluster.plane.kubeconfig}`]);
  const lines = output.trim().split("\n");
  if (lines.length < cluster.count("workloads")) throw new Error(`status -A printed only ${lines.length} lines`);
  const [statusPeakMb, statusCpuMs] = (lines.at(-1) ?? "").split(" ").map(Number);
  return { statusPeakMb, statusCpuMs };
}
