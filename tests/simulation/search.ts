/**
 * `deno task simulate [HISTORIES [FIRST_SEED]]` plays seeded histories until one violates a guarantee, and then shrinks
 * that history.
 */

import * as fc from "fast-check";
import { histories } from "./history.ts";
import { Run } from "./run.ts";

export interface Result {
  rolls: number;
  forgiven: number;
  failure?: string;
}

export async function search(count: number, firstSeed: number, progress = (_done: number) => {}): Promise<Result> {
  const result: Result = { rolls: 0, forgiven: 0 };
  // Shrinking only ever moves on to a smaller history that fails, so the last to fail is the smallest.
  let failed: { run: Run; error: unknown } | undefined;
  const property = fc.asyncProperty(fc.noBias(histories), async (history) => {
    const run = new Run(history);
    await run.play().catch((error) => {
      failed = { run, error };
      throw error;
    });
    result.rolls += run.oracle.rolls;
    result.forgiven += run.oracle.forgiven;
  });
  for (let seed = firstSeed; seed < firstSeed + count; seed++) {
    try {
      await fc.assert(property, { seed, numRuns: 1 });
    } catch (error) {
      if (!failed) throw error;
      const { steps: _steps, ...policy } = failed.run.history;
      const lines = [
        JSON.stringify(policy),
        ...failed.run.trace,
        `Seed ${seed}: ${failed.error}`,
        `Replay: deno task simulate 1 ${seed}`,
      ];
      return { ...result, failure: lines.join("\n") };
    }
    progress(seed - firstSeed + 1);
  }
  return result;
}

if (import.meta.main) {
  const [count = 100_000, firstSeed = 1] = Deno.args.map(Number);
  if (![count, firstSeed].every(Number.isSafeInteger) || count < 1) {
    console.error("Usage: deno task simulate [HISTORIES [FIRST_SEED]]");
    Deno.exit(2);
  }
  const { rolls, forgiven, failure } = await search(
    count,
    firstSeed,
    (done) => done % 5000 === 0 && console.log(`${done} of ${count}`),
  );
  console.log(
    failure ??
      `${count} histories, ${rolls} rolls, no promise broken. ${forgiven} stale generations of pods fell under a stated limit.`,
  );
  Deno.exit(failure ? 1 : 0);
}
