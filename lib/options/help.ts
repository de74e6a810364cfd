/** The text of `--help`. */
import { SECTIONS, type Setting } from "./table.ts";

const WIDTH = 100;
const INDENT = "      ";

export const COMMANDS = {
  explain: "Say why a workload did or did not roll, or who follows a ConfigMap or Secret.",
  status: "List the workloads that follow a source, and whether each is current.",
  wait: "Wait until a change is delivered and has baked.",
  approve: "Let the present change past a hold, window, stage, halt, rollback or alert.",
  hold: "Keep the rolls of a workload, a namespace or the whole controller waiting.",
  unhold: "Lift such a hold, and say what still holds the workloads.",
  diff: "Compare a pinned workload's copies with the live ConfigMaps.",
  detach: "Remove a workload's conditions and pins. Removing pins restarts its pods.",
  history: "List the last deliveries: when, for which change, and how each ended.",
  audit: "Find pods that started before a source last changed. Needs no controller.",
  doctor: "Check the installation and all annotations, or with -f the files of a repository.",
  completion: "Print the script that completes commands in bash, zsh or fish.",
} as const;

export type Command = keyof typeof COMMANDS;

export function isCommand(word: string | undefined): word is Command {
  return word !== undefined && Object.hasOwn(COMMANDS, word);
}

export function commandList(): string {
  return ["Commands:", ...Object.entries(COMMANDS).map(([name, summary]) => `  ${name.padEnd(12)}${summary}`)].join(
    "\n",
  );
}

export function helpText(): string {
  return [
    "reroll restarts workloads when their ConfigMaps, Secrets or CSI secrets change.",
    "Usage: reroll [flags]\n       reroll COMMAND [--help]",
    commandList(),
    ...SECTIONS.map(({ title, settings }) => [`${title}:`, ...settings.map(settingHelp)].join("\n")),
    `Other:\n  -h, --help\n${INDENT}Print this text.\n  --version\n${INDENT}Print the version.`,
    wrap(
      "Each of Reloader's flags can also be set by an environment variable of the same name, such as LOG_LEVEL. " +
        "The variables for reroll's own flags have a prefix, as in REROLL_DEBOUNCE; --kubeconfig and --context have " +
        "no such variable. A flag overrides its variable.",
      "",
    ),
  ].join("\n\n") + "\n";
}

/** How a user writes the setting: `--debounce=DURATION`, `--hold`, or `POD_NAME=NAME` if it has no flag. */
export function synopsis({ flag, v1Variable, type }: Setting): string {
  return `${flag ? `--${flag}` : v1Variable!.name}${type.placeholder && `=${type.placeholder}`}`;
}

function settingHelp(setting: Setting): string {
  const defaultText = setting.default === false ? "" : setting.type.write(setting.default);
  const text = `${setting.help.replaceAll("`", "")}${defaultText && ` (default ${defaultText})`}`;
  return `  ${synopsis(setting)}${setting.flag ? "" : " (a variable)"}\n${wrap(text, INDENT)}`;
}

function wrap(text: string, indent: string): string {
  const lines = text.match(new RegExp(`\\S.{0,${WIDTH - indent.length - 1}}(?= |$)`, "g")) ?? [];
  return lines.map((line) => indent + line).join("\n");
}
