import { join } from "node:path";
import { run } from "../child.ts";
import { findProgram } from "../programs/find.ts";
import type { AdminClient } from "./api.ts";

export interface ServiceAccount {
  namespace: string;
  name: string;
}

/** What the administrator can do with a control plane, from any process. */
export interface Connection {
  readonly request: AdminClient["request"];
  readonly fetch: AdminClient["fetch"];
  /** Runs kubectl as the administrator and returns its output. */
  kubectl(...args: string[]): Promise<string>;
  /** A token for a service account that exists, given as an object or as `namespace/name`. */
  tokenFor(account: ServiceAccount | string): Promise<string>;
}

export function connect(admin: AdminClient, { kubeconfig, dir }: { kubeconfig: string; dir: string }): Connection {
  return {
    request: admin.request.bind(admin),
    fetch: admin.fetch.bind(admin),
    async kubectl(...args) {
      const isolated = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(dir, "kubectl-cache")}`];
      return run(await findProgram("kubectl"), [...isolated, ...args], { env: { KUBERC: "off" } });
    },
    async tokenFor(account) {
      const [namespace, name] = typeof account === "string" ? account.split("/") : [account.namespace, account.name];
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`;
      const spec = { expirationSeconds: 7 * 24 * 3600 };
      return (await admin.request<{ status: { token: string } }>("POST", path, { spec })).status.token;
    },
  };
}
