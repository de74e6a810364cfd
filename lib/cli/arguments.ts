/** Parses the arguments of `explain`, `status` and `doctor`, which follow kubectl's conventions. */

import { isNamespaceName } from "../api/names.ts";
import { nearest, quote } from "../base/text.ts";
import { parseDuration } from "../options/duration.ts";
import { type Command, commandList, COMMANDS, isCommand } from "../options/help.ts";
import { type FlagSpec, tokenize } from "../options/pflag.ts";
import { boolean } from "../options/scalars.ts";
import { tryRead } from "../options/value_type.ts";
import { CommandError } from "./output.ts";

interface Flag extends FlagSpec {
  readonly help: string;
  /** The commands that take this flag. Undefined if all of them do. */
  readonly commands?: readonly Command[];
}

const FLAGS: readonly Flag[] = [
  { name: "namespace", short: "n", help: "The namespace to look at." },
  {
    name: "all-namespaces",
    short: "A",
    isSwitch: true,
    commands: ["status", "doctor"],
    help: "Look at every namespace.",
  },
  { name: "output", short: "o", help: "The output format: text or json." },
  { name: "check", isSwitch: true, commands: ["status"], help: "Exit 1 if any workload is stale." },
  {
    name: "wait",
    isSwitch: true,
    commands: ["status"],
    help: "Wait until no workload is stale, then exit as --check does.",
  },
  { name: "timeout", commands: ["status"], help: "The longest that --wait waits (default 5m)." },
  { name: "filename", short: "f", commands: ["doctor"], help: "Check this file, or - for standard input. Repeatable." },
  { name: "controller-namespace", help: "The controller's namespace, if it is not found or there are several." },
  { name: "context", help: "The kubeconfig context to use." },
  { name: "kubeconfig", help: "The path of the kubeconfig file." },
  { name: "help", short: "h", isSwitch: true, help: "Print this text." },
  { name: "version", isSwitch: true, help: "Print the version." },
];

const SYNOPSES: Readonly<Record<Command, readonly string[]>> = {
  explain: ["KIND/NAME [flags]"],
  status: ["[KIND/NAME...] [flags]"],
  doctor: ["[flags]", "-f FILE [-- CONTROLLER_FLAGS]"],
};

const DEFAULT_TIMEOUT = "5m";

/** One run of a command, with its flags parsed and validated. */
export interface Invocation {
  readonly command: Command;
  /** The arguments after the command's name that are not its flags, such as `deploy/web`. */
  readonly operands: readonly string[];
  readonly namespace: string | undefined;
  readonly allNamespaces: boolean;
  readonly json: boolean;
  readonly check: boolean;
  /** The value of `--timeout`. Undefined without `--wait`. */
  readonly waitMs: number | undefined;
  readonly files: readonly string[];
  readonly controllerNamespace: string | undefined;
  readonly context: string | undefined;
  readonly kubeconfig: string | undefined;
}

export type ParsedArguments =
  | { readonly type: "run"; readonly invocation: Invocation }
  | { readonly type: "help"; readonly command: Command | undefined }
  | { readonly type: "version" };

export function parseArguments(args: readonly string[]): ParsedArguments {
  const tokens = tokenize(args, FLAGS);
  if ("error" in tokens) throw new CommandError(tokens.error);
  const text = (name: string) => tokens.flags.get(name)?.at(-1) || undefined;
  const isOn = (name: string) => {
    const read = tryRead(boolean, [text(name) ?? "false"]);
    if ("problem" in read) throw new CommandError(`--${name} ${read.problem}`);
    return read.value;
  };
  const namespaceIn = (name: string) => {
    const value = text(name);
    if (value === undefined || isNamespaceName(value)) return value;
    throw new CommandError(`--${name}=${quote(value)} is not the name of a namespace`);
  };

  const [command, ...operands] = tokens.positionals;
  if (isOn("version") || command === "version") return { type: "version" };
  if (command === undefined || command === "help") return { type: "help", command: operands.find(isCommand) };
  if (!isCommand(command)) {
    const guess = nearest(command, Object.keys(COMMANDS));
    throw new CommandError(`unknown command ${quote(command)}${guess ? `; did you mean ${guess}?` : ""}`);
  }
  if (isOn("help")) return { type: "help", command };
  const misplaced = FLAGS.find(({ name, commands }) =>
    tokens.flags.has(name) && commands && !commands.includes(command)
  );
  if (misplaced) throw new CommandError(`--${misplaced.name} is a flag of ${misplaced.commands?.join(" and ")} only`);

  const output = text("output") ?? "text";
  if (output !== "text" && output !== "json") throw new CommandError(`--output=${quote(output)}: write text or json`);
  if (text("timeout") && !isOn("wait")) throw new CommandError("--timeout needs --wait");
  const timeoutMs = parseDuration(text("timeout") ?? DEFAULT_TIMEOUT);
  if (timeoutMs === undefined || timeoutMs <= 0) throw new CommandError('--timeout needs a duration such as "90s"');
  const invocation: Invocation = {
    command,
    operands,
    namespace: namespaceIn("namespace"),
    allNamespaces: isOn("all-namespaces"),
    json: output === "json",
    check: isOn("check") || isOn("wait"),
    waitMs: isOn("wait") ? timeoutMs : undefined,
    files: tokens.flags.get("filename") ?? [],
    controllerNamespace: namespaceIn("controller-namespace"),
    context: text("context"),
    kubeconfig: text("kubeconfig"),
  };
  return { type: "run", invocation };
}

export function usage(program: string, command: Command | undefined): string {
  if (!command) {
    return `Usage: ${program} COMMAND [flags]\n\n${commandList()}\n\nEach command has its own --help.`;
  }
  const flags = FLAGS.filter(({ commands }) => commands?.includes(command) ?? true).map(({ name, short, help }) =>
    `  ${short ? `-${short},` : "   "} --${name.padEnd(22)}${help}`
  );
  return [
    COMMANDS[command],
    `Usage: ${SYNOPSES[command].map((synopsis) => `${program} ${command} ${synopsis}`).join("\n       ")}`,
    `Flags:\n${flags.join("\n")}`,
  ].join("\n\n");
}
