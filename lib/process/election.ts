/** Runs leader election, which decides whether this replica may write. */

import type { Api } from "../api/types.ts";
import type { Clock } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import { runElection } from "../kube/lease.ts";
import type { Settings } from "../options/settings.ts";
import type { Log } from "../report/log.ts";

/** The replica that takes part in the election. Its methods are called as the state of the Lease changes. */
export interface ElectionCallbacks {
  lead(): void;
  standBy(): void;
  otherLeaderRenewed(): void;
}

interface Parts {
  readonly flags: Settings;
  readonly api: Api;
  readonly clock: Clock;
  readonly log: Log;
}

/**
 * Takes part in the election until the signal aborts. Without `--enable-ha`, the contender leads at once and this
 * returns.
 */
export async function campaign(
  { flags, api, clock, log }: Parts,
  callbacks: ElectionCallbacks,
  signal: AbortSignal,
): Promise<void> {
  // A dry run writes nothing, so it must not take the Lease away from a controller that does.
  if (!flags.enableHa || flags.dryRun) return callbacks.lead();
  const lease = { namespace: flags.leaseNamespace || flags.podNamespace, name: flags.leaseName };
  let lastError: string | undefined;
  await runElection({
    ...flags,
    ...lease,
    api,
    clock,
    identity: flags.podName,
    onLeading() {
      lastError = undefined;
      log.info("Leading", lease);
      callbacks.lead();
    },
    onStandby() {
      log.info("Standing by", lease);
      callbacks.standBy();
    },
    onOtherLeaderRenewed: () => callbacks.otherLeaderRenewed(),
    onError(thrown) {
      const error = messageOf(thrown);
      if (error !== lastError) log.warning("Could not read or write the Lease", { ...lease, error });
      lastError = error;
    },
  }, signal);
}
