import { existsSync } from "node:fs";

export const BUSYBOX = "/usr/bin/busybox";
export const CNI_PLUGINS = "/usr/lib/cni";

/** The Debian packages that a node needs, each with files of which any one shows that it is installed. */
const PACKAGES = {
  "buildah": ["/usr/bin/buildah"],
  "busybox-static": ["/var/lib/dpkg/info/busybox-static.list"],
  "containerd": ["/usr/bin/containerd"],
  "containernetworking-plugins": [`${CNI_PLUGINS}/bridge`],
  "iproute2": ["/bin/ip"],
  // Docker's package of containerd has the second, and conflicts with Debian's runc.
  "runc": ["/usr/sbin/runc", "/usr/bin/runc"],
};

export interface Host {
  os: string;
  uid: number | null;
  has(path: string): boolean;
}

/** Why this machine cannot run a node and what to do about it, or `undefined` if it can. */
export function unmetRequirement(host: Host = { os: Deno.build.os, uid: Deno.uid(), has: existsSync }) {
  if (host.os !== "linux") return `A real node needs Linux and root, and this is ${host.os}. Use a Linux machine.`;
  if (host.uid !== 0) return "A real node needs root, to make namespaces and cgroups. Run this again under sudo.";
  const missing = Object.entries(PACKAGES).filter(([, paths]) => !paths.some((path) => host.has(path))).map(([name]) =>
    name
  );
  if (missing.length > 0) return `A real node needs more Debian packages. Run: apt-get install ${missing.join(" ")}`;
}
