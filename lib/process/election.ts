/** Whether this replica is the one that writes. */

import type { Api } from "../api/types.ts";
import type { Clock } from "../base/clock.ts";
import { messageOf } from "../base/text.ts";
import { runElection } from "../kube/lease.ts";
import type { Settings } from "../options/settings.ts";
import type { Log } from "../report/log.ts";

export interface Contender {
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

/** Without `--enable-ha` the contender leads at once. With it, this resolves once the signal has ended the campaign. */
export async function campaign(
  { flags, api, clock, log }: Parts,
  contender: Contender,
  signal: AbortSignal,
): Promise<void> {
  // A dry run writes nothing, so it must not keep a real controller from the Lease.
  if (!flags.enableHa || flags.dryRun) return contender.lead();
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
      contender.lead();
    },
    onStandby() {
      log.info("Standing by", lease);
      contender.standBy();
    },
    onOtherLeaderRenewed: () => contender.otherLeaderRenewed(),
    onError(thrown) {
      const error = messageOf(thrown);
      if (error !== lastError) log.warning("Could not read or write the Lease", { ...lease, error });
      lastError = error;
    },
  }, signal);
}
