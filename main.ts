import { VERSION } from "./lib/base/release.ts";
import { messageOf } from "./lib/base/text.ts";
import { helpText, isCommand } from "./lib/options/help.ts";
import { parseSettings } from "./lib/options/parse.ts";
import { runController } from "./lib/process/run.ts";
import { createLog } from "./lib/report/log.ts";

/** The first signal asks for a clean stop. A second one is not kept waiting. */
function stopSignal(): AbortSignal {
  const stop = new AbortController();
  for (const name of ["SIGTERM", "SIGINT"] as const) {
    Deno.addSignalListener(name, () => stop.signal.aborted ? Deno.exit(1) : stop.abort());
  }
  return stop.signal;
}

async function main(args: readonly string[]): Promise<number> {
  // Reloader ignores other arguments that are no flags, so only a command's exact name counts.
  if (isCommand(args[0])) return (await import("./lib/cli/run.ts")).runCommand("reroll", args);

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
  const { settings, warnings } = parsed;
  const log = createLog({ level: settings.logLevel, format: settings.logFormat });
  for (const problem of warnings) log.warning("Check the settings", { problem });
  try {
    await runController(settings, log, stopSignal());
    return 0;
  } catch (error) {
    // Past the log, whose level may be `fatal`.
    console.error(`reroll: ${messageOf(error)}`);
    return 1;
  }
}

Deno.exit(await main(Deno.args));
