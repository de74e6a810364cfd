/** Runs `explain`, `status` or `doctor`, and prints the result. */

import { VERSION } from "../base/release.ts";
import { messageOf, printable } from "../base/text.ts";
import { type Invocation, parseArguments, usage } from "./arguments.ts";
import { doctor } from "./doctor/doctor.ts";
import { doctorFiles } from "./doctor/files.ts";
import { explain } from "./explain.ts";
import { type CommandResult, EXIT, renderJson, renderText } from "./output.ts";
import { Session } from "./session.ts";
import { status } from "./status.ts";

async function execute(invocation: Invocation): Promise<CommandResult> {
  if (invocation.files.length > 0) return doctorFiles(invocation);
  using session = await Session.open(invocation);
  return await { explain, status, doctor }[invocation.command](session, invocation);
}

/** Resolves to the exit code. `program` is the name that the usage text and error messages give the executable. */
export async function runCommand(program: string, args: readonly string[]): Promise<number> {
  try {
    const request = parseArguments(args);
    if (request.type !== "run") {
      console.log(request.type === "help" ? usage(program, request.command) : `reroll ${VERSION}`);
      return EXIT.ok;
    }
    const { exit, json, lines, notes } = await execute(request.invocation);
    const colour = Deno.stdout.isTerminal() && !Deno.noColor;
    console.log("%s", request.invocation.json ? renderJson({ ...json, notes }) : renderText(lines, colour));
    for (const note of request.invocation.json ? [] : notes) console.error("%s", `Note: ${printable(note)}`);
    return exit;
  } catch (error) {
    console.error("%s", `${program}: ${printable(messageOf(error))}`);
    return EXIT.error;
  }
}
