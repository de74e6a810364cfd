/** Starts the controller with its real I/O: the API client, and the HTTP listeners for metrics and health. */

import { systemClock } from "../base/clock.ts";
import { VERSION } from "../base/release.ts";
import { messageOf } from "../base/text.ts";
import { findCredentials } from "../kube/auth/credentials.ts";
import { KubeClient } from "../kube/client.ts";
import type { Settings } from "../options/settings.ts";
import type { Log } from "../report/log.ts";
import { Metrics } from "../report/metrics.ts";
import { serve } from "../server.ts";
import { createWatcher } from "../watch/list_watch.ts";
import { unopenedProbeAddresses } from "./probe_ports.ts";
import { Process } from "./process.ts";

const USER_AGENT = `reroll/${VERSION}`;

/** Resolves after a clean shutdown. Rejects only if the controller cannot start. */
export async function runController(flags: Settings, log: Log, stop: AbortSignal): Promise<void> {
  const clock = systemClock;
  const credentials = await findCredentials(flags, clock);
  const metrics: Metrics = new Metrics({ byNamespace: flags.metricsByNamespace }, () => process.role.gauges());
  const api = new KubeClient(credentials, {
    clock,
    userAgent: USER_AGENT,
    readOnly: flags.dryRun,
    onRequest: (request) => metrics.onRequest(request),
  });
  const watcher = createWatcher(api, clock, {
    onEmitError: (error) =>
      log.error("Could not process a watch event", { error: error instanceof Error ? error.stack : messageOf(error) }),
  });
  const process = new Process({ flags, log, clock, api, watcher, metrics, userAgent: USER_AGENT });
  const endpoints = { metrics: () => metrics.render(), readiness: () => process.problems() };
  const listeners = [...new Set([flags.metricsAddr, flags.healthAddr])].filter(Boolean).map((address) =>
    serve(address, endpoints, log)
  );

  log.info("Starting", { version: VERSION, server: credentials.server, dryRun: flags.dryRun || undefined });
  const openingProbePorts = unopenedProbeAddresses({ api, clock, log }, flags, stop)
    .then((addresses) => addresses.forEach((address) => listeners.push(serve(address, endpoints, log))))
    .catch((error) => log.warning("Could not open a port that the kubelet probes", { error: messageOf(error) }));
  await Promise.all([process.run(stop), openingProbePorts]);
  await Promise.all(listeners.map((listener) => listener.close()));
  api.close();
  log.info("Stopped");
}
