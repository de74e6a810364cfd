import { accessSync, constants, existsSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { keysOf, type ScenarioName, SCENARIOS } from "./results.ts";
import { FULL } from "./sizes.ts";
import { bundleIn } from "./subject.ts";

export const USAGE = `Usage: deno task bench [options]

  --peer PATH    Measure this Reloader v1 executable too, in a network namespace that has only loopback
  --earlier DIR  Measure the reroll in this other clone too, after \`deno task build\` there
  --quick        Run every step on tiny clusters, to show that the benchmark works
  --only NAMES   Some of the scenarios below, with commas between them; or none, to report on --json
  --repeat N     Runs of each subject: 3, or 1 with --quick. The peer runs tenfold, large and fanout once
  --json FILE    Write the results. Those that FILE holds of other scenarios are kept
  --chart FILE   Draw them as an SVG
  --keep         Measure nothing: seed the reference cluster, or that of --only, and leave it running

Scenarios:
${keysOf(SCENARIOS).map((name) => `  ${name.padEnd(15)}${SCENARIOS[name]}`).join("\n")}

docs/performance.md describes the reference cluster. The plain cluster has ${FULL.namespaces} namespaces,
each with ${FULL.workloads} small Deployments and ${4 * FULL.workloads} ConfigMaps and Secrets
of ${FULL.sourceBytes} bytes.

REROLL_BIN names an executable or a bundle to measure in place of a fresh build.
The exit status is 1 if a scenario fails, or if reroll misses a roll or makes an extra one. Speed never decides it.`;

export interface Options {
  help: boolean;
  quick: boolean;
  keep: boolean;
  only: ScenarioName[];
  repeat: number;
  peer?: string;
  earlier?: string;
  json?: string;
  chart?: string;
}

export function parseOptions(args: string[]): Options {
  const [text, flag] = [{ type: "string" }, { type: "boolean" }] as const;
  const options = {
    peer: text,
    earlier: text,
    quick: flag,
    only: text,
    repeat: text,
    json: text,
    chart: text,
    keep: flag,
    help: flag,
  };
  const { help = false, quick = false, keep = false, peer, earlier, json, chart, ...values } =
    parseArgs({ args, options }).values;

  const repeat = Number(values.repeat ?? (quick ? 1 : 3));
  if (!Number.isInteger(repeat) || repeat < 1) throw new Error(`--repeat takes a count from 1, not "${values.repeat}"`);
  const only = selection(values.only ?? (keep ? "reference" : keysOf(SCENARIOS).join(",")));
  if (keep && (only.length !== 1 || peer || earlier)) {
    throw new Error("--keep takes one scenario, and no --peer or --earlier");
  }
  if (only.length === 0 && !json) throw new Error("--only none needs --json, the results to report on");
  if (only.length === 0 && json && !existsSync(json)) throw new Error(`--json: there are no results in ${json}`);
  if (peer !== undefined && !(can(peer, constants.X_OK) && statSync(peer).isFile())) {
    throw new Error(`--peer: ${peer} is not an executable`);
  }
  for (const file of earlier === undefined ? [] : [join(earlier, "deno.json"), bundleIn(earlier)]) {
    if (!can(file, constants.R_OK)) throw new Error(`--earlier: cannot read ${file}. Give a clone that has been built`);
  }
  for (const file of [json, chart]) {
    if (file && !can(dirname(file), constants.W_OK)) throw new Error(`Cannot write into the folder of ${file}`);
    if (file && existsSync(file) && statSync(file).isDirectory()) throw new Error(`${file} is a folder, not a file`);
  }
  if (json && chart && resolve(json) === resolve(chart)) throw new Error("--chart would overwrite the file of --json");
  return {
    help,
    quick,
    keep,
    only,
    repeat,
    peer: peer && resolve(peer),
    earlier: earlier && resolve(earlier),
    json,
    chart,
  };
}

function selection(list: string): ScenarioName[] {
  if (list === "none") return [];
  const names = list.split(",").map((name) => name.trim());
  const unknown = names.find((name) => !Object.hasOwn(SCENARIOS, name));
  if (unknown === undefined) return keysOf(SCENARIOS).filter((name) => names.includes(name));
  throw new Error(`--only: there is no scenario "${unknown}". There are: ${keysOf(SCENARIOS).join(", ")}`);
}

function can(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}
