/** Time as a dependency, so that tests and the simulation can run it. */

export type Cancel = () => void;

export interface Clock {
  /** Milliseconds since the epoch. May jump. */
  now(): number;
  /** Milliseconds since an arbitrary start. Never jumps. */
  monotonic(): number;
  after(delayMs: number, callback: () => void): Cancel;
}

/** `setTimeout` fires at once for anything longer. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

const pending = new Set<Cancel>();

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(delayMs, callback) {
    const fire = () => {
      pending.delete(cancel);
      callback();
    };
    const arm = (leftMs: number): ReturnType<typeof setTimeout> =>
      leftMs > LONGEST_TIMEOUT_MS
        ? setTimeout(() => timer = arm(leftMs - LONGEST_TIMEOUT_MS), LONGEST_TIMEOUT_MS)
        : setTimeout(fire, Math.max(0, leftMs));
    const cancel = () => {
      pending.delete(cancel);
      clearTimeout(timer);
    };
    let timer = arm(delayMs);
    pending.add(cancel);
    return cancel;
  },
};

/** The system clock's timers that have neither fired nor been cancelled. */
export function pendingTimers(): number {
  return pending.size;
}

/** Resolves after the delay, or as soon as the signal aborts. Never rejects. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = () => {
      cancel();
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const cancel = clock.after(delayMs, wake);
    signal?.addEventListener("abort", wake);
  });
}

/** The delay before the nth attempt (from 1) of something that doubles its patience up to a limit. */
export function doubling(firstMs: number, limitMs: number, attempt: number): number {
  return Math.min(limitMs, firstMs * 2 ** (attempt - 1));
}

/** RFC 3339 in whole seconds. */
export function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");
}
