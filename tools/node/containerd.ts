import { join } from "node:path";
import { run } from "../child.ts";
import { Component } from "../control_plane/component.ts";
import { POD_RANGE } from "./network.ts";
import { CNI_PLUGINS } from "./requirements.ts";

/** Not containerd's default, so that no command here can reach a containerd of the host. */
export const CONTAINERD_SOCKET = "/run/reroll-node/containerd.sock";
export const PAUSE_IMAGE = "localhost/pause:1";

export async function prepareContainerd(dir: string): Promise<Component> {
  const networks = join(dir, "cni");
  const bridge = { type: "bridge", isDefaultGateway: true, ipam: { type: "host-local", subnet: POD_RANGE } };
  await Deno.mkdir(networks);
  await Deno.writeTextFile(
    join(networks, "pods.conflist"),
    JSON.stringify({ cniVersion: "1.0.0", name: "pods", plugins: [bridge] }),
  );

  const config = join(dir, "containerd.toml");
  await Deno.writeTextFile(
    config,
    `version = 2
    # This plugin would create /opt/containerd on the host.
    disabled_plugins = ["io.containerd.internal.v1.opt"]
    grpc.address = "${CONTAINERD_SOCKET}"
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "${PAUSE_IMAGE}"
    restrict_oom_score_adj = true
    disable_apparmor = true
    disable_hugetlb_controller = true
    cni = { bin_dir = "${CNI_PLUGINS}", conf_dir = ${JSON.stringify(networks)} }`,
  );
  return new Component("containerd", ["containerd", `--config=${config}`], async () => Boolean(await ctr("version")));
}

/** Runs containerd's client on the kubelet's images and containers. */
export function ctr(...args: string[]): Promise<string> {
  return run("ctr", [`--address=${CONTAINERD_SOCKET}`, "--namespace=k8s.io", ...args]);
}
