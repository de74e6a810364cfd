/** The `doctor -f` command: checks the annotations in manifest files, without a cluster. */

import { messageOf, quote } from "../../base/text.ts";
import { parseSettings } from "../../options/parse.ts";
import type { Invocation } from "../arguments.ts";
import { CommandError, type CommandResult, counted } from "../output.ts";
import { lint } from "./lint.ts";
import { decode, type Manifest, readManifests } from "./manifests.ts";
import { summarize } from "./summary.ts";

async function bytesOf(file: string): Promise<Uint8Array> {
  try {
    return file === "-" ? await new Response(Deno.stdin.readable).bytes() : await Deno.readFile(file);
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) throw new CommandError(`${file} does not exist`);
    if (error instanceof Deno.errors.IsADirectory) {
      throw new CommandError(`${file} is a folder: name each file with -f`);
    }
    throw new CommandError(`${file} cannot be read: ${messageOf(error)}`);
  }
}

export async function doctorFiles({ files, operands }: Invocation): Promise<CommandResult> {
  // With `-f *.yaml`, the shell turns every file after the first into an operand. Fail instead of skipping them.
  const [stray] = operands;
  if (stray !== undefined && !stray.startsWith("-")) throw new CommandError(`write -f before ${quote(stray)} too`);
  const parsed = parseSettings(operands, () => undefined);
  if (parsed.type !== "run") {
    throw new CommandError(parsed.type === "error" ? parsed.message : "only the controller's settings may follow --");
  }
  const manifests: Manifest[][] = [];
  for (const file of new Set(files)) {
    manifests.push(readManifests(decode(await bytesOf(file)), file === "-" ? "stdin" : file));
  }
  const all = manifests.flat();
  // Empty input is an error, so that `helm template | kubectl reroll doctor -f -` does not pass when helm fails.
  if (all.length === 0) throw new CommandError("the input holds no Kubernetes object");
  const findings = all.flatMap((manifest) => lint(manifest, parsed.settings));
  return summarize(findings, counted(all.length, "object"), parsed.warnings);
}
