import { setTimeout as sleep } from "node:timers/promises";

export interface EventuallyOptions {
  /** Generous by default: it bounds a failure, and a loaded machine must not cause one. */
  timeoutMs?: number;
  /** Asked after each failed attempt. What it throws ends the wait at once. */
  check?: () => void;
}

/** Repeats `attempt` until it neither throws nor returns `false`, `null` or `undefined`, and returns its result. */
export async function eventually<T>(
  attempt: () => T | Promise<T>,
  { timeoutMs = 60_000, check }: EventuallyOptions = {},
): Promise<NonNullable<Exclude<T, false>>> {
  // Made before the first await, so that its stack points at the caller.
  const timeout = new Error(`Gave up after ${timeoutMs} ms`);
  const startedAt = performance.now();
  for (;;) {
    let failure: unknown;
    try {
      const result = await attempt();
      if (result !== false && result !== null && result !== undefined) return result as NonNullable<Exclude<T, false>>;
    } catch (error) {
      failure = error;
    }
    check?.();
    if (performance.now() - startedAt > timeoutMs) {
      timeout.message += failure instanceof Error ? `: ${failure.message}` : ` waiting for ${attempt}`;
      timeout.cause = failure;
      throw timeout;
    }
    // Attempts take CPU from what they wait for, so a long wait makes fewer of them.
    await sleep(Math.min(10 + (performance.now() - startedAt) / 5, 1000));
  }
}
