/** What one workload of an earlier stage can say about a change. */

import { bakeMsOf, repeatsAfterMs } from "../delivery/bake.ts";
import type { Context } from "../delivery/way.ts";
import type { Bake } from "../record/delivery.ts";
import { activeDelivery } from "../delivery/delivery.ts";
import { phaseOf } from "../delivery/phase.ts";
import { formatDuration } from "../options/duration.ts";
import { lacksNoMoreThanBefore } from "../record/availability.ts";
import { isStatusCurrent } from "../record/revisions.ts";
import type { ClusterView, WorkloadState } from "../record/state.ts";
import type { SourceId } from "../source/id.ts";

/** Each `why` completes a sentence about the workload. */
export type Proof =
  | { readonly type: "proved" }
  /** It is on its way to a verdict, which comes at `until` if that is known. At `stuckAt` it has taken too long. */
  | { readonly type: "pending"; readonly why: string; readonly until?: number | undefined; readonly stuckAt?: number }
  /** It has pods, but has not come to a verdict and will not by itself. */
  | { readonly type: "stuck"; readonly why: string; readonly mayBeTheChange: boolean }
  /** Nothing that happens to it says anything about the change. */
  | { readonly type: "none"; readonly why: string };

/** Since when a workload has been available, or unavailable, without a break. */
export interface Availability {
  readonly isAvailable: boolean;
  readonly since: number;
}

export function isAvailable(state: WorkloadState): boolean {
  const { complete, replicas } = state.workload.progress;
  return isStatusCurrent(state) && replicas !== 0 && (complete || lacksNoMoreThanBefore(state));
}

const PROVED: Proof = { type: "proved" };
/**
 * Workloads of later stages show `why` as their reason to wait. It stays the same until the bake ends, because reroll
 * saves the record of each waiting workload and sends an Event whenever that reason changes.
 */
export const UNDER_WAY = { type: "pending", why: "has yet to prove this change" } as const satisfies Proof;
const stuck = (why: string): Proof => ({ type: "stuck", why, mayBeTheChange: true });

function proofOfBake(bake: Bake, context: Context): Proof {
  const { delivery: { alerts }, view } = context;
  const endsAt = bake.at + bakeMsOf(context);
  const until = alerts?.areUnreadable
    ? endsAt
    : Math.max(endsAt, bake.at + (repeatsAfterMs(context) ?? 0)) + view.settings.rolloutTimeoutMs;
  if (view.now() < until) return { ...UNDER_WAY, stuckAt: until };
  return alerts?.areUnreadable
    ? { type: "stuck", why: "cannot end its bake while its alerts cannot be read", mayBeTheChange: false }
    : stuck("has not ended its bake");
}

/** `bakeMs` is how long the workload must have been available if its pods got the change without a bake. */
export function proofOf(
  state: WorkloadState,
  id: SourceId,
  { isAvailable, since, bakeMs }: Availability & { readonly bakeMs: number },
  view: ClusterView,
): Proof {
  const { workload: { progress, pause }, sources, shortfall } = state;
  const delivery = activeDelivery(state);
  const { stale, ahead } = sources.get(id) ?? {};
  const isOnItsWay = stale || ahead || delivery?.sources.includes(id);
  const hasBaked = !isOnItsWay && state.proved?.includes(id);
  if (progress.replicas === 0) return hasBaked ? PROVED : { type: "none", why: "has no pods" };

  if (isOnItsWay) {
    if (shortfall?.isDown) return { type: "none", why: "was unavailable before this change" };
    const isPaused = progress.paused && !pause?.pausedByReroll && (stale || !delivery?.bake);
    if (isPaused) return { type: "none", why: "is paused" };
    if (stale || ahead) return UNDER_WAY;
    const { name } = phaseOf(state, view);
    if (name === "baking" && delivery?.bake) return proofOfBake(delivery.bake, { state, delivery, view });
    if (delivery?.notAtFault?.includes(id)) return { type: "none", why: "had failed before this change" };
    if (name === "failed") return stuck("has failed");
    if (name === "blocked" || name === "stopped") return stuck("has old pods that nothing replaces");
    if (name === "spreading" && delivery?.bake) {
      return { type: "pending", why: "has pods that have restarted, or are not ready" };
    }
    if (name !== "done") return UNDER_WAY;
  }
  if (!isAvailable) {
    if (progress.available === 0 && !hasBaked) return { type: "none", why: "has no available pod" };
    const [why, until] = ["has pods that are not available", since + view.settings.rolloutTimeoutMs];
    return view.now() < until ? { type: "pending", why, stuckAt: until } : stuck(why);
  }
  return hasBaked || view.now() >= since + bakeMs
    ? PROVED
    : { type: "pending", why: `must stay available for ${formatDuration(bakeMs)}`, until: since + bakeMs };
}
