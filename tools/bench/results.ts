/** The figures of a run, and the JSON file that gathers those of several. */
import type { Figure } from "./figures.ts";

/** In the order in which they run, which lets one cluster grow into the next. */
export const SCENARIOS = {
  empty: "An empty cluster",
  replicated: "One change in many namespaces, under Reloader's chart",
  reference: "The reference cluster",
  throttled: "The same at a tenth of a core",
  featuresOff: "One change on the reference cluster",
  featuresOn: "The same with pins, stages, conditions and the bake",
  tenthOff: "One change on a tenth of the reference cluster",
  tenthOn: "That tenth with pins, stages, conditions and the bake",
  named: "Many empty namespaces, by name",
  tenth: "A tenth of the plain cluster",
  plain: "The plain cluster",
  tenfold: "The same with ten times the bytes in each source",
  large: "Large Secrets, one rewritten",
  fanout: "One Secret, many followers",
  latency: "One change at a time",
  swapped: "The same under Reloader's chart",
  pinned: "Ten edits of a large ConfigMap that many workloads pin",
  fewPinned: "Clean-up of copies in one namespace",
  manyPinned: "The same with ten times the workloads",
  delivery: "Deliveries to the end of their bake",
  conditions: "The same, while half of the workloads ask for conditions",
} as const;

export const SUBJECTS = {
  reroll: "reroll",
  earlier: "Earlier build",
  peer: "Reloader",
  limitedPeer: "With GOMEMLIMIT",
  floor: "Bare client",
} as const;

export type ScenarioName = keyof typeof SCENARIOS;
export type SubjectName = keyof typeof SUBJECTS;

export interface ScenarioResult {
  measuredAt: string;
  /** The machine and the versions. */
  setting: Record<string, string>;
  sources: number;
  workloads: number;
  /** One value for each repeat. */
  samples: Partial<Record<SubjectName, Partial<Record<Figure, number[]>>>>;
}

export interface Results {
  format: 1;
  quick: boolean;
  scenarios: Partial<Record<ScenarioName, ScenarioResult>>;
}

export function keysOf<Key extends string>(record: Record<Key, unknown>): Key[] {
  return Object.keys(record) as Key[];
}

export function samplesOf(results: Results, scenario: ScenarioName, subject: SubjectName, figure: Figure): number[] {
  // JSON holds null for a figure that could not be taken.
  return results.scenarios[scenario]?.samples[subject]?.[figure]?.filter(Number.isFinite) ?? [];
}

/** The results that a run adds to: those in `file`, if it exists. A file that holds anything else is refused. */
export function loadResults(file: string | undefined, quick: boolean): Results {
  const none: Results = { format: 1, quick, scenarios: {} };
  if (file === undefined) return none;
  let stored: Partial<Results> | null;
  try {
    stored = JSON.parse(Deno.readTextFileSync(file).trim() || JSON.stringify(none));
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) return none;
    throw new Error(`Cannot add results to ${file}: ${error instanceof Error ? error.message : error}`);
  }
  if (stored?.format !== 1 || !stored.scenarios) throw new Error(`${file} does not hold results of this benchmark`);
  if (stored.quick !== quick) {
    throw new Error(`${file} holds a ${quick ? "full" : "quick"} run, and the two do not mix`);
  }
  return { ...none, scenarios: stored.scenarios };
}
