/** Reloader v1, with the rights and variables that its chart gives it by default. */
import { join } from "node:path";
import { Child } from "../child.ts";
import { writeKubeconfig } from "../control_plane/kubeconfig.ts";
import { assertIsolated } from "./isolation.ts";
import type { SourceKind } from "./objects.ts";
import { probe, type Subject } from "./subject.ts";
import { CHART_NAMESPACE as NAME } from "./rights.ts";

const ADDRESS = "127.0.0.1:9090";

/** With `limited`, it gets the `GOMEMLIMIT` that its chart derives from a memory limit of 256 MiB. */
export function peer(executable: string, limited: boolean): Subject {
  assertIsolated();
  return {
    name: limited ? "limitedPeer" : "peer",
    async prepare(cluster) {
      const { plane, chartToken } = cluster;
      const kubeconfig = join(plane.dir, "peer-kubeconfig");
      await writeKubeconfig(kubeconfig, { server: plane.server, caFile: plane.caFile, token: chartToken });
      const env = {
        KUBECONFIG: kubeconfig,
        RELOADER_NAMESPACE: NAME,
        RELOADER_DEPLOYMENT_NAME: NAME,
        ...limited && { GOMEMLIMIT: "256MiB" },
      };
      return () => {
        const child = new Child("Reloader", [executable], { env });
        return {
          pid: child.pid,
          address: () => ADDRESS,
          // It has no probe for its first sync, but counts each object that its informers hand over.
          async isSynced() {
            const metrics = await probe(ADDRESS, "/metrics");
            const kinds = ["configmaps", "secrets"] as const;
            return metrics !== undefined && kinds.every((kind) => added(metrics, kind) >= cluster.count(kind));
          },
          hasAdopted: () => true,
          assertRunning: () => child.assertRunning(),
          [Symbol.asyncDispose]: async () => void await child.kill(),
        };
      };
    },
  };
}

function added(metrics: string, kind: SourceKind): number {
  const series = new RegExp(`^reloader_events_received_total\\{event_type="add",resource_type="${kind}"\\} (.+)`, "mi");
  return Number(series.exec(metrics)?.[1] ?? 0);
}
