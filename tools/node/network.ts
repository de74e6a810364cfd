import { run } from "../child.ts";

// Both ranges are reserved for documentation.
export const SERVICE_RANGE = "203.0.113.0/24";
export const POD_RANGE = "198.51.100.0/24";

/** It is the address of the Service `kubernetes` too, so pods reach the API server without a kube-proxy. */
export const NODE_ADDRESS = "203.0.113.1";

export async function createNetwork(): Promise<void> {
  await run("ip", ["link", "set", "lo", "up"]);
  await run("ip", ["link", "add", "node0", "up", "type", "bridge"]);
  await run("ip", ["address", "add", `${NODE_ADDRESS}/32`, "dev", "node0"]);
}
