/** `deno task soak:node [--minutes N] [--seed N]` */

import { exitOnSignal } from "../../../tools/at_exit.ts";
import { moveIntoNamespaces, startNode } from "../../../tools/node/node.ts";
import { nodeCluster } from "../../node/support/cluster.ts";
import { readArguments } from "../arguments.ts";
import { soak } from "./soak.ts";

const { minutes, seed } = readArguments("soak:node", 10);
await moveIntoNamespaces();
exitOnSignal();
const { server, caFile, adminToken, kubeconfig, dir, auditLog, etcdUrl } = await startNode();
Deno.env.set("REROLL_NODE", JSON.stringify({ server, caFile, adminToken, kubeconfig, dir, auditLog, etcdUrl }));

console.log(`Soaking with --minutes ${minutes} --seed ${seed}`);
const { summary, failures } = await soak(nodeCluster(), { durationMs: minutes * 60_000, seed, print: console.log });
console.log([...summary, ...failures, failures.length > 0 ? "Failed" : "Passed"].join("\n"));
Deno.exit(failures.length > 0 ? 1 : 0);
