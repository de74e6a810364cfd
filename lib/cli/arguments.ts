/** Parses the arguments of a command. */

import { Command as Parser, Option } from "commander";
import { isNamespaceName } from "../api/names.ts";
import { parseSelector, type Selector } from "../api/selector.ts";
import { messageOf, nearest, quote } from "../base/text.ts";
import type { CredentialsOptions } from "../kube/auth/identity.ts";
import { parseDuration } from "../options/duration.ts";
import { type Command, commandList, COMMANDS, isCommand } from "../options/help.ts";
import { boolean, httpUrl } from "../options/scalars.ts";
import { tryRead } from "../options/value_type.ts";
import { type Flag, FLAGS, flagsOf, type Format, formatsOf, SYNOPSES } from "./flags.ts";
import { CommandError } from "./output.ts";

const DEFAULT_TIMEOUT_MS = 300_000;

/** One run of a command, with its flags parsed and validated. */
export interface Invocation extends CredentialsOptions {
  readonly command: Command;
  /** The arguments after the command's name that are not its flags, such as `deploy/web`. */
  readonly operands: readonly string[];
  readonly namespace: string | undefined;
  readonly allNamespaces: boolean;
  readonly selector: Selector | undefined;
  readonly format: Format;
  readonly noHeaders: boolean;
  readonly watch: boolean;
  readonly check: boolean;
  readonly dryRun: boolean;
  readonly logs: boolean;
  /** `hold` or `unhold` is for the whole controller. */
  readonly controller: boolean;
  /** The value of `--timeout`. Undefined unless the command waits. */
  readonly waitMs: number | undefined;
  readonly sinceMs: number | undefined;
  readonly files: readonly string[];
  readonly recursive: boolean;
  readonly prometheusUrl: string | undefined;
  readonly controllerNamespace: string | undefined;
  readonly requestTimeoutMs: number | undefined;
}

export type ParsedArguments =
  | { readonly type: "run"; readonly invocation: Invocation }
  | { readonly type: "help"; readonly command: Command | undefined }
  | { readonly type: "version" };

function optionOf({ name, short, value, help }: Flag): Option {
  const option = new Option(`${short ? `-${short}, ` : ""}--${name}${value ? ` <${value}>` : ""}`, help);
  return Object.assign(option, { negate: false });
}

/** Every value of each flag, and the other arguments. */
function split(args: readonly string[]): { flags: Map<string, string[]>; positionals: string[] } {
  const flags = new Map<string, string[]>();
  const parser = new Parser().helpOption(false).exitOverride().configureOutput({ writeErr() {} });
  for (const flag of FLAGS) {
    // reroll accepts `-n=shop` and `--check=false`, as kubectl does. The parser leaves the `=` in a short flag's value.
    const store = (value: string | undefined) =>
      flags.getOrInsert(flag.name, []).push(value?.replace(/^=/, "") ?? "true");
    parser.addOption(optionOf(flag)).on(`option:${flag.name}`, store);
    if (!flag.value) parser.option(`--${flag.name}-value <value>`).on(`option:${flag.name}-value`, store);
  }
  const withValue = (arg: string) => {
    const flag = FLAGS.find(({ name, short, value }) =>
      !value && (arg.startsWith(`--${name}=`) || arg.startsWith(`-${short}=`))
    );
    return flag ? `--${flag.name}-value${arg.slice(arg.indexOf("="))}` : arg;
  };
  let parsed;
  try {
    parsed = parser.parseOptions(args.map(withValue));
  } catch (error) {
    throw new CommandError(messageOf(error).replace(/^error: /, ""));
  }
  // Only the flag's name is shown, because its value may be a token.
  const unknown = parsed.unknown[0]?.split("=")[0];
  if (unknown === undefined) return { flags, positionals: parsed.operands };
  const guess = nearest(unknown.replace(/^-+/, ""), FLAGS.map(({ name }) => name));
  throw new CommandError(`unknown flag ${quote(unknown)}${guess ? `; did you mean --${guess}?` : ""}`);
}

export function parseArguments(args: readonly string[]): ParsedArguments {
  const { flags, positionals: [command, ...operands] } = split(args);
  const text = (name: string) => flags.get(name)?.at(-1) || undefined;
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
  const durationIn = (name: string, value = text(name)) => {
    const ms = value === undefined ? undefined : parseDuration(value) ?? 0;
    if (ms === undefined || ms > 0) return ms;
    throw new CommandError(`--${name} needs a duration such as "90s" or "12h"`);
  };

  if (isOn("version") || command === "version") return { type: "version" };
  if (command === undefined || command === "help") return { type: "help", command: operands.find(isCommand) };
  if (!isCommand(command)) {
    const guess = nearest(command, Object.keys(COMMANDS));
    throw new CommandError(`unknown command ${quote(command)}${guess ? `; did you mean ${guess}?` : ""}`);
  }
  if (isOn("help")) return { type: "help", command };

  const misplaced = FLAGS.find((flag) => flags.has(flag.name) && !flagsOf(command).includes(flag));
  if (misplaced) {
    throw new CommandError(
      `--${misplaced.name} is a flag of ${new Intl.ListFormat("en-GB").format(misplaced.commands ?? [])} only`,
    );
  }
  const format = formatsOf(command).find((format) => format === (text("output") ?? "text"));
  if (!format) {
    throw new CommandError(`--output=${quote(text("output") ?? "")}: write one of ${formatsOf(command).join(", ")}`);
  }
  const waits = command === "wait" || isOn("wait");
  if (text("timeout") && !waits) throw new CommandError("--timeout needs --wait");
  if (isOn("watch") && (waits || isOn("check"))) {
    throw new CommandError("--watch never ends, so it takes no --wait or --check");
  }
  if (flags.has("as-group") && !text("as")) throw new CommandError("--as-group needs --as");
  // As with kubectl, a number is in seconds, and 0 sets no limit of its own.
  const requestTimeout = text("request-timeout")?.replace(/^\d+$/, "$&s").replace(/^0s$/, "") || undefined;
  const prometheusUrl = tryRead(httpUrl, [text("prometheus-url") ?? ""]);
  if ("problem" in prometheusUrl) throw new CommandError(`--prometheus-url ${prometheusUrl.problem}`);

  const invocation: Invocation = {
    command,
    operands,
    namespace: namespaceIn("namespace"),
    allNamespaces: isOn("all-namespaces"),
    selector: flags.has("selector") ? parseSelector(text("selector") ?? "") : undefined,
    format,
    noHeaders: isOn("no-headers"),
    watch: isOn("watch"),
    check: isOn("check") || isOn("wait"),
    logs: isOn("logs"),
    controller: isOn("controller"),
    dryRun: isOn("dry-run"),
    waitMs: waits ? durationIn("timeout") ?? DEFAULT_TIMEOUT_MS : undefined,
    sinceMs: durationIn("since"),
    files: flags.get("filename") ?? [],
    recursive: isOn("recursive"),
    prometheusUrl: prometheusUrl.value || undefined,
    controllerNamespace: namespaceIn("controller-namespace"),
    requestTimeoutMs: requestTimeout === undefined ? undefined : durationIn("request-timeout", requestTimeout),
    kubeconfig: text("kubeconfig"),
    context: text("context"),
    cluster: text("cluster"),
    user: text("user"),
    server: text("server"),
    token: text("token"),
    as: text("as"),
    asGroup: flags.get("as-group"),
    certificateAuthority: text("certificate-authority"),
    insecureSkipTlsVerify: isOn("insecure-skip-tls-verify"),
  };
  return { type: "run", invocation };
}

export function usage(program: string, command: Command | undefined): string {
  if (!command) {
    return [
      `Usage: ${program} COMMAND [flags]`,
      "reroll restarts workloads when their ConfigMaps or Secrets change. These commands show and control that.",
      commandList(),
      "Each command has its own --help.",
    ].join("\n\n");
  }
  const name = `${program} ${command}`;
  const parser = new Parser(name).helpOption(false).description(COMMANDS[command]).usage(
    SYNOPSES[command].join(`\n       ${name} `),
  );
  for (const flag of flagsOf(command)) {
    const help = flag.name === "output" ? `${flag.help} One of ${formatsOf(command).join(", ")}.` : flag.help;
    parser.addOption(optionOf({ ...flag, help }));
  }
  return parser.configureHelp({ helpWidth: 110 }).helpInformation().trimEnd();
}
