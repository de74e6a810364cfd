/** Splits a command line into flags and arguments by the rules of Go's pflag, which Reloader uses. */
import { nearest, quote } from "../base/text.ts";

export interface FlagSpec {
  readonly name: string;
  /** One letter, used with one dash. */
  readonly short?: string;
  /** A boolean flag. Without `=VALUE` it means "true", and it never takes the next argument as its value. */
  readonly isSwitch?: boolean;
}

export interface CommandLine {
  /** All the values given for each flag, in order, keyed by the flag's long name. */
  readonly flags: ReadonlyMap<string, readonly string[]>;
  readonly positionals: readonly string[];
}

/** An error message never quotes a flag's value, because the value may contain a token. */
export function tokenize(args: readonly string[], specs: readonly FlagSpec[]): CommandLine | { error: string } {
  const flags = new Map<string, string[]>();
  const positionals: string[] = [];
  const remaining = [...args];

  /** Stores the flag's value. Returns false if the flag needs a value and none is left. */
  function storeValue(spec: FlagSpec, attached: string | undefined): boolean {
    const value = attached ?? (spec.isSwitch ? "true" : remaining.shift());
    if (value !== undefined) flags.set(spec.name, [...flags.get(spec.name) ?? [], value]);
    return value !== undefined;
  }

  for (let arg = remaining.shift(); arg !== undefined; arg = remaining.shift()) {
    if (arg === "--") {
      positionals.push(...remaining.splice(0));
    } else if (arg.startsWith("--")) {
      const equals = arg.indexOf("=");
      const name = arg.slice(2, equals < 0 ? undefined : equals);
      const spec = specs.find((spec) => spec.name === name);
      if (!spec) return { error: unknownFlag(arg, specs) };
      if (!storeValue(spec, equals < 0 ? undefined : arg.slice(equals + 1))) {
        return { error: `--${name} needs a value` };
      }
    } else if (arg.startsWith("-") && arg !== "-") {
      // Short switches can be combined, as in `-Av`. The first flag that needs a value takes the remaining letters as
      // that value: `-Anprod` is `-A -n prod`.
      for (let letters = arg.slice(1); letters !== "";) {
        const spec = specs.find((spec) => spec.short === letters[0]);
        if (!spec) return { error: unknownFlag(arg, specs) };
        const rest = letters.slice(1);
        const attached = /^=./s.test(rest) ? rest.slice(1) : spec.isSwitch || rest === "" ? undefined : rest;
        if (!storeValue(spec, attached)) return { error: `-${spec.short} needs a value` };
        letters = attached === undefined ? rest : "";
      }
    } else {
      positionals.push(arg);
    }
  }
  return { flags, positionals };
}

function unknownFlag(arg: string, specs: readonly FlagSpec[]): string {
  const written = /^[\w-]*/.exec(arg)![0];
  const word = written.replace(/^-+/, "");
  const names = specs.map((spec) => spec.name);
  if (written === `--${word}` && names.includes(word)) {
    return `${written} must be followed by "=" and its value, or by its value as a separate argument`;
  }
  const guess = word.length < 2 ? undefined : nearest(word, names) ?? names.find((name) => name.startsWith(word));
  return `unknown flag ${quote(written)}${guess ? `; did you mean --${guess}?` : ""}`;
}
