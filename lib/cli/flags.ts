/** The flags and the usage of each command. They follow kubectl's conventions. */

import type { Command } from "../options/help.ts";

export interface Flag {
  readonly name: string;
  readonly short?: string;
  /** What `--help` calls its value. A flag without one is a switch. */
  readonly value?: string;
  readonly help: string;
  /** The commands that take this flag. Undefined if all of them do. */
  readonly commands?: readonly Command[];
}

export const FLAGS: readonly Flag[] = [
  { name: "namespace", short: "n", value: "name", help: "The namespace to look at." },
  {
    name: "all-namespaces",
    short: "A",
    commands: ["status", "detach", "history", "audit", "doctor"],
    help: "Look at every namespace.",
  },
  {
    name: "selector",
    short: "l",
    value: "selector",
    commands: ["status", "wait", "approve", "hold", "unhold", "detach", "history"],
    help: "Only the workloads with these labels.",
  },
  { name: "output", short: "o", value: "format", help: "The format of the output." },
  { name: "no-headers", commands: ["status", "wait", "history", "audit"], help: "Leave out the table's first line." },
  {
    name: "watch",
    short: "w",
    commands: ["status"],
    help: "Go on, and print each workload again when its state changes.",
  },
  { name: "controller", commands: ["hold", "unhold"], help: "The whole controller, through its live configuration." },
  { name: "dry-run", commands: ["detach"], help: "Say what would happen, and change nothing." },
  { name: "check", commands: ["status"], help: "Exit 1 if any workload is stale." },
  {
    name: "wait",
    commands: ["status"],
    help:
      "Wait until each roll is written, then exit as --check does. The command wait waits for the pods and the bake.",
  },
  { name: "timeout", value: "duration", commands: ["status", "wait"], help: "The longest to wait (default 5m)." },
  { name: "logs", commands: ["wait"], help: "Also print the last lines of the container that has failed." },
  {
    name: "since",
    value: "duration",
    commands: ["history"],
    help: "Only the deliveries of this last period, such as 12h.",
  },
  {
    name: "filename",
    short: "f",
    value: "path",
    commands: ["wait", "doctor"],
    help: "A file, a folder, or - for standard input. Repeatable.",
  },
  { name: "recursive", short: "R", commands: ["wait", "doctor"], help: "Also read the folders inside a folder." },
  {
    name: "prometheus-url",
    value: "url",
    commands: ["doctor"],
    help: "Check the names in reroll.dev/alerts against the rules of this Prometheus.",
  },
  {
    name: "controller-namespace",
    value: "name",
    help: "The controller's namespace, if it is not found or there are several.",
  },
  { name: "kubeconfig", value: "path", help: "The kubeconfig file." },
  { name: "context", value: "name", help: "The kubeconfig's context to use." },
  { name: "cluster", value: "name", help: "The kubeconfig's cluster to use." },
  { name: "user", value: "name", help: "The kubeconfig's user to use." },
  { name: "server", short: "s", value: "url", help: "The address of the API server." },
  { name: "certificate-authority", value: "path", help: "The file with the API server's CA." },
  { name: "insecure-skip-tls-verify", help: "Do not check the API server's certificate." },
  { name: "token", value: "token", help: "A bearer token for the API server." },
  { name: "as", value: "user", help: "The user to impersonate." },
  { name: "as-group", value: "group", help: "A group to impersonate. Repeatable." },
  { name: "request-timeout", value: "duration", help: "The longest to wait for one reply of the API server." },
  { name: "help", short: "h", help: "Print this text." },
  { name: "version", help: "Print the version." },
];

export const flagsOf = (command: Command): Flag[] =>
  FLAGS.filter(({ commands }) => commands?.includes(command) ?? true);

const HOLD_SYNOPSES = ["KIND/NAME... [flags]", "namespace/NAME... [flags]", "--controller [flags]"];

export const SYNOPSES: Readonly<Record<Command, readonly string[]>> = {
  explain: ["KIND/NAME [flags]"],
  status: ["[KIND | KIND/NAME...] [flags]"],
  wait: ["KIND/NAME... [flags]", "-f PATH [flags]"],
  approve: ["KIND/NAME... [flags]"],
  hold: HOLD_SYNOPSES,
  unhold: HOLD_SYNOPSES,
  diff: ["KIND/NAME [flags]"],
  detach: ["KIND | KIND/NAME... [flags]", "-A [KIND] [flags]", "-l SELECTOR [flags]"],
  history: ["[KIND | KIND/NAME...] [flags]"],
  audit: ["[flags]"],
  doctor: ["[flags]", "-f PATH... [-- CONTROLLER_FLAGS]"],
  completion: ["bash | zsh | fish"],
};

export type Format = "text" | "json" | "yaml" | "wide" | "name" | "sarif";

export function formatsOf(command: Command): Format[] {
  const isList = ["status", "wait", "history", "audit"].includes(command);
  return [
    "text",
    "json",
    "yaml",
    ...isList ? ["wide", "name"] as const : command === "doctor" ? ["sarif"] as const : [],
  ];
}
