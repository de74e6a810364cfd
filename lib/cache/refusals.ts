/**
 * Tells a missing right from the 403s of an API server that is starting, which forbids every request until it has read
 * its roles. reroll goes on without what it may not read, so believing such a 403 would let rolls past a hold or a cap.
 */

import { failedWith } from "../api/errors.ts";
import type { Api, Resource } from "../api/types.ts";
import { type Clock, exponentialBackoffMs, sleep } from "../base/clock.ts";
import type { Watcher } from "../watch/events.ts";

interface Parts {
  readonly api: Api;
  readonly clock: Clock;
}

/** `GET /api/v1`, which Kubernetes' default roles allow every account. */
const DISCOVERY: Resource = { group: "", version: "v1", plural: "" };
/** A cluster may forbid discovery for good, so the wait for it must end. */
const LONGEST_WAIT_MS = 60_000;

/** Resolves once the API server no longer forbids a request that every account may make. */
export async function untilAuthorizing({ api, clock }: Parts, signal: AbortSignal): Promise<void> {
  const deadline = clock.monotonic() + LONGEST_WAIT_MS;
  for (let attempt = 1; !signal.aborted && clock.monotonic() < deadline; attempt++) {
    try {
      return void await api.request({ method: "GET", resource: DISCOVERY, signal });
    } catch (error) {
      if (!failedWith(error, "forbidden", "network", "server", "throttled")) return;
    }
    await sleep(clock, exponentialBackoffMs(250, 4000, attempt), signal);
  }
}

/**
 * Wraps a watcher, so that a collection that has never been listed is reported as forbidden only if a second list, made
 * once the API server authorizes requests, is forbidden too.
 */
export function confirmingRefusals(watcher: Watcher, parts: Parts): Watcher {
  return {
    list: (target, emit, signal) => watcher.list(target, emit, signal),
    watch(target, emit, signal) {
      let state: "unread" | "confirming" | "known" = "unread";
      async function isStillForbidden(): Promise<boolean> {
        await untilAuthorizing(parts, signal);
        return watcher.list(target, () => {}, signal).then(() => false, (error) => failedWith(error, "forbidden"));
      }
      return watcher.watch(target, (event) => {
        if (event.type === "listEnded") state = "known";
        if (state === "known" || event.type !== "health" || event.health !== "forbidden") return emit(event);
        if (state === "confirming") return;
        state = "confirming";
        void isStillForbidden().then((isForbidden) => {
          if (state === "known" || signal.aborted) return;
          state = isForbidden ? "known" : "unread";
          if (isForbidden) emit(event);
        });
      }, signal);
    },
  };
}
