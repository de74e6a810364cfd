/** Counters, gauges and histograms in Prometheus's text format. prom-client would cost 7 MB of resident memory. */

/** Always give the labels of one metric in the same order. Another order would be counted as another series. */
export type MetricLabels = Readonly<Record<string, string>>;

/** One metric with all its series, as lines of the text format. */
export interface Family {
  lines(): Iterable<string>;
}

/** A family whose values are kept elsewhere and read at each scrape. */
export function sampled(
  type: "counter" | "gauge",
  name: string,
  help: string,
  samples: number | readonly (readonly [MetricLabels, number])[],
): Family {
  const rows = typeof samples === "number" ? [[{}, samples] as const] : samples;
  return {
    lines: () => [
      ...heading(name, type, help),
      ...rows.map(([labels, value]) => sample(name, labelText(labels), value)),
    ],
  };
}

export class Counter<L extends MetricLabels = Record<string, never>> implements Family {
  readonly #counts = new Map<string, number>();

  /**
   * The series in `known` are exported as 0 from the start. Otherwise `increase()` would miss their first increment.
   */
  constructor(readonly name: string, readonly help: string, known: readonly L[] = []) {
    for (const labels of known) this.#counts.set(labelText(labels), 0);
  }

  increment(labels: L): void {
    const key = labelText(labels);
    this.#counts.set(key, (this.#counts.get(key) ?? 0) + 1);
  }

  *lines(): Iterable<string> {
    yield* heading(this.name, "counter", this.help);
    for (const [labels, count] of this.#counts) yield sample(this.name, labels, count);
  }
}

interface Distribution {
  /** For each bucket's upper bound, the number of observations less than or equal to it. */
  readonly cumulative: number[];
  count: number;
  sumSeconds: number;
}

export class Histogram<L extends MetricLabels = Record<string, never>> implements Family {
  readonly #distributions = new Map<string, Distribution>();

  constructor(
    readonly name: string,
    readonly help: string,
    readonly boundsSeconds: readonly number[],
    known: readonly L[] = [],
  ) {
    for (const labels of known) this.#distributionOf(labels);
  }

  observe(labels: L, durationMs: number): void {
    const seconds = durationMs / 1000;
    const distribution = this.#distributionOf(labels);
    distribution.count++;
    distribution.sumSeconds += seconds;
    this.boundsSeconds.forEach((bound, index) => {
      if (seconds <= bound) distribution.cumulative[index]!++;
    });
  }

  *lines(): Iterable<string> {
    yield* heading(this.name, "histogram", this.help);
    for (const [labels, { cumulative, count, sumSeconds }] of this.#distributions) {
      const bucket = (bound: number | string, value: number) =>
        sample(`${this.name}_bucket`, `${labels && `${labels},`}le="${bound}"`, value);
      yield* this.boundsSeconds.map((bound, index) => bucket(bound, cumulative[index]!));
      yield bucket("+Inf", count);
      yield sample(`${this.name}_sum`, labels, sumSeconds);
      yield sample(`${this.name}_count`, labels, count);
    }
  }

  #distributionOf(labels: L): Distribution {
    const key = labelText(labels);
    let distribution = this.#distributions.get(key);
    if (!distribution) {
      distribution = { cumulative: this.boundsSeconds.map(() => 0), count: 0, sumSeconds: 0 };
      this.#distributions.set(key, distribution);
    }
    return distribution;
  }
}

export function exposition(families: readonly Family[]): string {
  return families.flatMap((family) => [...family.lines()]).join("\n") + "\n";
}

function labelText(labels: MetricLabels): string {
  return Object.entries(labels)
    .map(([name, value]) => `${name}="${value.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n")}"`)
    .join(",");
}

function sample(name: string, labels: string, value: number): string {
  return labels ? `${name}{${labels}} ${value}` : `${name} ${value}`;
}

function heading(name: string, type: string, help: string): string[] {
  return [`# HELP ${name} ${help}`, `# TYPE ${name} ${type}`];
}
