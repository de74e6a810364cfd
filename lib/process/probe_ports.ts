/** Reloader's v2 chart probes port 8080, and passes no flag that says so. reroll learns it from its own Deployment. */
import { failedWith } from "../api/errors.ts";
import type { Api } from "../api/types.ts";
import { type Clock, exponentialBackoffMs, sleep } from "../base/clock.ts";
import { listAt } from "../base/json.ts";
import { messageOf } from "../base/text.ts";
import { variable } from "../kube/auth/files_and_env.ts";
import type { Settings } from "../options/settings.ts";
import type { Log } from "../report/log.ts";
import { KINDS } from "../workload/kinds.ts";
import { isFromReloaderChart, probePortsOf, RELOADER_CHART_VARIABLE } from "../workload/probes.ts";

const ATTEMPTS = 4;

/** The addresses that the kubelet probes, and that the settings do not open. Never rejects. */
export async function unopenedProbeAddresses(
  { api, clock, log }: { api: Api; clock: Clock; log: Log },
  { ownNamespace: namespace, ownDeployment: name, metricsAddr, healthAddr }: Settings,
  signal: AbortSignal,
): Promise<string[]> {
  if (healthAddr || !namespace || !name || !variable(RELOADER_CHART_VARIABLE)) return [];
  for (let attempt = 1; !signal.aborted; attempt++) {
    try {
      const deployment = await api.request({
        method: "GET",
        resource: KINDS.Deployment.resource,
        namespace,
        name,
        signal,
      });
      const own = listAt(deployment, "spec", "template", "spec", "containers").find(isFromReloaderChart);
      const host = metricsAddr.replace(/:\d+$/, "");
      return probePortsOf(own).map((port) => `${host}:${port}`).filter((address) => address !== metricsAddr);
    } catch (error) {
      if (failedWith(error, "not-found", "aborted")) break;
      if (attempt === ATTEMPTS || failedWith(error, "forbidden")) {
        const problem = "reroll cannot read its own Deployment to see which port is probed. " +
          "Under Reloader's v2 chart, set the variable HEALTH_ADDR=:8080, or the kubelet keeps restarting this pod";
        log.warning("Check the settings", { problem, error: messageOf(error) });
        break;
      }
      await sleep(clock, exponentialBackoffMs(1000, 8000, attempt), signal);
    }
  }
  return [];
}
