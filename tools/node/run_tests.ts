/** `deno task test:node`: starts one node and runs `tests/node` on it. Arguments go to `deno test`. */
import { exitOnSignal } from "../at_exit.ts";
import { runTests } from "../test_run.ts";
import { moveIntoNamespaces, startNode } from "./node.ts";

await moveIntoNamespaces();
exitOnSignal();
const { server, caFile, adminToken, kubeconfig, dir, auditLog, etcdUrl } = await startNode();

const hasPath = Deno.args.some((argument, index) => !argument.startsWith("-") && Deno.args[index - 1] !== "--filter");
// One file runs at a time: some install a reroll that acts on every namespace, and all share the namespace reroll.
Deno.exit(
  await runTests([...Deno.args, ...hasPath ? [] : ["tests/node"]], {
    REROLL_NODE: JSON.stringify({ server, caFile, adminToken, kubeconfig, dir, auditLog, etcdUrl }),
  }),
);
