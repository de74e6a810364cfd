import { VERSION } from "./lib/base/release.ts";
import { messageOf } from "./lib/base/text.ts";
import { helpText, isCommand } from "./lib/options/help.ts";
import { parseSettings } from "./lib/options/parse.ts";
import { runController } from "./lib/process/run.ts";
import { createLog } from "./lib/report/log.ts";

/** Aborts on the first SIGTERM or SIGINT, which starts a clean shutdown. A second signal exits at once. */
function stopSignal(): AbortSignal {
  const stop = new AbortController();
  for (const name of ["SIGTERM", "SIGINT"] as const) {
    Deno.addSignalListener(name, () => stop.signal.aborted ? Deno.exit(1) : stop.abort());
  }
  return stop.signal;
}

async function runCommand(args: readonly string[]): Promise<number> {
  return (await import("./lib/cli/run.ts")).runCommand("reroll", args);
}

async function main(args: readonly string[]): Promise<number> {
  // Reloader ignores positional arguments, and so does reroll in a pod, unless the first is exactly the name of a command.
  if (isCommand(args[0])) return runCommand(args);

  const parsed = parseSettings(args, (name) => Deno.env.get(name));
  switch (parsed.type) {
    case "help":
      console.log(helpText());
      return 0;
    case "version":
      console.log(`reroll ${VERSION}`);
      return 0;
    case "error":
      console.error(`reroll: ${parsed.message}\nSee reroll --help.`);
      return 1;
  }
  const { settings, warnings, positionals } = parsed;
  // At a terminal, an argument that is no flag is a command that was mistyped or came late, never one to ignore.
  if (positionals.length > 0 && !Deno.env.get("KUBERNETES_SERVICE_HOST")) return runCommand(args);
  const log = createLog({ level: settings.logLevel, format: settings.logFormat });
  for (const problem of warnings) log.warning("Check the settings", { problem });
  try {
    await runController(settings, log, stopSignal());
    return 0;
  } catch (error) {
    // This bypasses the log, which would hide an error under `--log-level=fatal`.
    console.error(`reroll: ${messageOf(error)}`);
    return 1;
  }
}

Deno.exit(await main(Deno.args));
