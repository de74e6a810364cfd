import { run } from "../../../tools/child.ts";
import { AdminClient } from "../../../tools/control_plane/api.ts";
import { connect } from "../../../tools/control_plane/connection.ts";
import { findProgram } from "../../../tools/programs/find.ts";
import { type Cluster, eventually } from "../../support/cluster.ts";

export { NODE_NAME } from "../../../tools/node/kubelet.ts";

export interface NodeCluster extends Cluster {
  /** Runs helm as the administrator and returns its output. */
  helm(...args: string[]): Promise<string>;
  kustomize(...args: string[]): Promise<string>;
}

/**
 * Connects to the node of this `deno task test:node`: `await using cluster = nodeCluster()`, in a file or in one test.
 * Disposing of it deletes its namespaces, and so their pods. Files run one after another on the same node, so each must
 * undo what it changed outside its namespaces.
 */
export function nodeCluster(): NodeCluster {
  const given = Deno.env.get("REROLL_NODE");
  if (!given) throw new Error("This test needs a real node. Run it with deno task test:node.");
  const node: Pick<Cluster, "server" | "caFile" | "adminToken" | "kubeconfig" | "dir" | "auditLog" | "etcdUrl"> = JSON
    .parse(given);
  const admin = new AdminClient(node.server, node.caFile, node.adminToken);
  const stopping = new AbortController();
  const namespaces: string[] = [];
  const auditStart = Deno.readFileSync(node.auditLog).lastIndexOf("\n".charCodeAt(0)) + 1;

  async function stop() {
    for (const name of namespaces.splice(0)) await (await admin.fetch("DELETE", `/api/v1/namespaces/${name}`)).bytes();
    stopping.abort();
    admin.disconnect();
  }

  return {
    ...node,
    ...connect(admin, node),
    stopped: stopping.signal,
    get etcd(): never {
      throw new Error("All test files share the node's etcd. To stop one, use startCluster.");
    },
    get apiserver(): never {
      throw new Error("All test files share the node's API server. To stop one, use startCluster.");
    },
    async namespace(metadata) {
      const name = `test-${crypto.randomUUID().slice(0, 8)}`;
      await admin.request("POST", "/api/v1/namespaces", { metadata: { ...metadata, name } });
      namespaces.push(name);
      // No pod is admitted before the controller manager has created this account.
      await eventually(() => admin.request("GET", `/api/v1/namespaces/${name}/serviceaccounts/default`));
      return name;
    },
    async audit() {
      const text = new TextDecoder().decode((await Deno.readFile(node.auditLog)).subarray(auditStart));
      // What follows the last newline is empty, or still being written.
      return text.split("\n").slice(0, -1).map((line) => JSON.parse(line));
    },
    async helm(...args) {
      const env = { HELM_CACHE_HOME: node.dir, HELM_CONFIG_HOME: node.dir, HELM_DATA_HOME: node.dir };
      return run(await findProgram("helm"), [`--kubeconfig=${node.kubeconfig}`, ...args], { env });
    },
    kustomize: async (...args) => run(await findProgram("kustomize"), args),
    stop,
    [Symbol.asyncDispose]: stop,
  };
}
