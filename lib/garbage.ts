/**
 * Runs a full garbage collection before V8 would start one. V8 spreads its own over many steps, and frees no young
 * object until the last step. If one runs while reroll reads a list, the process grows by tens of megabytes.
 */

import { type Clock, systemClock } from "./base/clock.ts";

/** reroll reads the heap's size this long after a call of `limitGarbage`, so that reading it delays no roll. */
const CHECK_AFTER_MS = 10;
/** reroll lets garbage grow to this share of the live heap, because V8 takes longer to collect a larger heap. */
const GARBAGE_SHARE = 0.08;
const MIN_GARBAGE_BYTES = 3_000_000;

export interface Heap {
  usedBytes(): number;
  /** A "minor" collection frees only young objects, and is much faster than a "major" one. */
  collect(options: { type: "minor" | "major" }): void;
}

function limitFor(liveBytes: number): number {
  return liveBytes + Math.max(MIN_GARBAGE_BYTES, liveBytes * GARBAGE_SHARE);
}

/** Creates a function that schedules a check. The check collects garbage if the heap has grown past its limit. */
export function garbageLimiter(heap: Heap, clock: Clock): () => void {
  let limitBytes = Infinity;
  let isScheduled = false;
  function check(): void {
    isScheduled = false;
    const usedBytes = heap.usedBytes();
    // The limit also falls when V8 has collected by itself, as it does while the process is idle.
    limitBytes = Math.min(limitBytes, limitFor(usedBytes));
    if (usedBytes <= limitBytes) return;
    heap.collect({ type: "minor" });
    if (heap.usedBytes() <= limitBytes) return;
    heap.collect({ type: "major" });
    limitBytes = limitFor(heap.usedBytes());
  }
  return () => {
    if (!isScheduled) clock.after(CHECK_AFTER_MS, check);
    isScheduled = true;
  };
}

const { gc } = globalThis as { gc?: Heap["collect"] };

/** Schedules a garbage collection if one is due. Does nothing unless V8 runs with `--expose-gc`. */
export const limitGarbage = gc
  ? garbageLimiter({ usedBytes: () => Deno.memoryUsage().heapUsed, collect: gc }, systemClock)
  : () => {};
