/** Time and timers behind an interface, so that tests and the simulation can supply a virtual clock. */

/** Cancels a timer. Calling it again, or after the timer has fired, does nothing. */
export type Cancel = () => void;

export interface Clock {
  /** Wall-clock time, in milliseconds since the epoch. It jumps when the system time is set. */
  now(): number;
  /** Milliseconds since an arbitrary start. It never jumps, so it is the one to measure durations with. */
  monotonic(): number;
  after(delayMs: number, callback: () => void): Cancel;
}

/** The longest delay that `setTimeout` supports. Given a longer one, it fires at once. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

const activeTimers = new Set<Cancel>();

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(delayMs, callback) {
    const fire = () => {
      activeTimers.delete(cancel);
      callback();
    };
    const arm = (leftMs: number): ReturnType<typeof setTimeout> =>
      leftMs > LONGEST_TIMEOUT_MS
        ? setTimeout(() => timer = arm(leftMs - LONGEST_TIMEOUT_MS), LONGEST_TIMEOUT_MS)
        : setTimeout(fire, Math.max(0, leftMs));
    const cancel = () => {
      activeTimers.delete(cancel);
      clearTimeout(timer);
    };
    let timer = arm(delayMs);
    activeTimers.add(cancel);
    return cancel;
  },
};

/** Counts the timers of `systemClock` that have neither fired nor been cancelled. */
export function pendingTimers(): number {
  return activeTimers.size;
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

/** Exponential backoff: `firstMs` for attempt 1, doubled for each further attempt, up to `limitMs`. */
export function exponentialBackoffMs(firstMs: number, limitMs: number, attempt: number): number {
  return Math.min(limitMs, firstMs * 2 ** (attempt - 1));
}

/** Formats a time as Kubernetes does: RFC 3339, in whole seconds. */
export function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+Z$/, "Z");
}
