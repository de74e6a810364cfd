import { join } from "node:path";
import { Component } from "../control_plane/component.ts";
import type { ControlPlane } from "../control_plane/control_plane.ts";
import { findProgram } from "../programs/find.ts";
import { CONTAINERD_SOCKET } from "./containerd.ts";
import { NODE_ADDRESS } from "./network.ts";

export const NODE_NAME = "node";

const CONFIGURATION = {
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  containerRuntimeEndpoint: `unix://${CONTAINERD_SOCKET}`,
  // Only what runs in the node's network namespace can reach the kubelet.
  authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
  authorization: { mode: "AlwaysAllow" },
  maxPods: 250,
  resolvConf: "",
  // The kubelet leaves the host as it is, and takes it as it is.
  protectKernelDefaults: true,
  makeIPTablesUtilChains: false,
  oomScoreAdj: 0,
  failSwapOn: false,
  // No image can be pulled again, and a full disk of the host must evict no pod.
  imageGCHighThresholdPercent: 100,
  evictionHard: { "nodefs.available": "0%", "imagefs.available": "0%" },
  localStorageCapacityIsolation: false,
};

interface NodeObject {
  spec: { taints?: unknown[] };
  status: { conditions: { type: string; status: string }[] };
}

export async function prepareKubelet(plane: ControlPlane): Promise<Component> {
  const config = join(plane.dir, "kubelet.json");
  // By default the kubelet would create this folder under /usr.
  const volumePluginDir = join(plane.dir, "volume-plugins");
  await Deno.writeTextFile(config, JSON.stringify({ ...CONFIGURATION, volumePluginDir }));
  const command = [
    await findProgram("kubelet"),
    `--config=${config}`,
    `--kubeconfig=${plane.kubeconfig}`,
    `--node-ip=${NODE_ADDRESS}`,
  ];
  async function takesPods() {
    const { spec, status } = await plane.request<NodeObject>("GET", `/api/v1/nodes/${NODE_NAME}`);
    return !spec.taints?.length && status.conditions.some(({ type, status }) => type === "Ready" && status === "True");
  }
  return new Component("kubelet", command, takesPods);
}
