import { systemClock } from "../../lib/base/clock.ts";
import { KubeClient } from "../../lib/kube/client.ts";
import type { Cluster } from "../support/cluster.ts";

/** The real client, with the method and status of each request that it has made. */
export function clientOf(cluster: Cluster, token = cluster.adminToken) {
  const identity = { headers: { authorization: `Bearer ${token}` }, ca: Deno.readTextFileSync(cluster.caFile) };
  const requests: string[] = [];
  const client = new KubeClient(
    { server: cluster.server, current: () => Promise.resolve(identity), invalidate() {} },
    { clock: systemClock, userAgent: "test", onRequest: ({ method, code }) => requests.push(`${method} ${code}`) },
  );
  return Object.assign(client, { requests, [Symbol.dispose]: () => client.close() });
}
