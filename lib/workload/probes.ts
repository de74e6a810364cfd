import { dig, listAt, numberAt, textAt } from "../base/json.ts";

/** The ports on which a kubelet probes a container over HTTP. */
export function probePortsOf(container: unknown): number[] {
  const ports = ["livenessProbe", "readinessProbe", "startupProbe"].map((probe) => {
    const port = dig(container, probe, "httpGet", "port");
    return numberAt(port) ??
      numberAt(listAt(container, "ports").find((named) => port && dig(named, "name") === port), "containerPort");
  });
  return [...new Set(ports.filter((port) => port !== undefined))];
}

/** Both of Reloader's charts give their container this variable, and reroll's own manifests do not. */
export const RELOADER_CHART_VARIABLE = "GOMAXPROCS";

export function isFromReloaderChart(container: unknown): boolean {
  return listAt(container, "env").some((variable) => textAt(variable, "name") === RELOADER_CHART_VARIABLE);
}
