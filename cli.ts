/** The entry point of the kubectl plugin `kubectl-reroll`. It runs the commands, and cannot start a controller. */

import { runCommand } from "./lib/cli/run.ts";

Deno.exit(await runCommand("kubectl reroll", Deno.args));
