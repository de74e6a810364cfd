import { existsSync } from "node:fs";
import { join } from "node:path";
import { atExit, tempDir } from "./at_exit.ts";
import { build } from "./build.ts";
import { tally } from "./test_report.ts";

/** Builds, runs `deno test` with these arguments and variables, and ends on the count. Returns the exit code. */
export async function runTests(args: readonly string[], env: Record<string, string>): Promise<number> {
  const scratch = tempDir("test").path;
  const report = join(scratch, "junit.xml");

  // The tests get a bundle of their own, which another build cannot replace under them.
  const bundle = join(scratch, "reroll.js");
  await Deno.copyFile(await build(), bundle);

  const tests = new Deno.Command(Deno.execPath(), {
    args: ["test", "--allow-all", "--no-check", `--junit-path=${report}`, ...args],
    // Whatever an interrupted test leaves in TMPDIR goes with the folder.
    env: { ...env, REROLL_BUNDLE: bundle, TMPDIR: scratch },
  }).spawn();
  const withdraw = atExit(() => tests.kill("SIGKILL"));
  const { code } = await tests.status;
  withdraw();

  const { passed, failed, skipped } = tally(existsSync(report) ? await Deno.readTextFile(report) : "", code);
  // The report does not tell what a filter left out from what a test skipped.
  if (!args.some((argument) => argument.startsWith("--filter"))) {
    for (const name of skipped) console.log(`Skipped: ${name}`);
  }
  if (passed + failed === 0) console.log("No test ran.");
  console.log(`${passed} passed, ${failed} failed`);
  return failed === 0 && passed > 0 ? 0 : 1;
}
