/** Matches a URL against the comma-separated lists of hosts in `noProxy` and `dangerousSkipTLSVerify`. */

import process from "node:process";

export interface Endpoint {
  /** The name or address, in lower case. An IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number;
}

const DEFAULT_PORTS: Readonly<Record<string, number>> = {
  "http:": 80,
  "https:": 443,
  "socks5:": 1080,
  "socks5h:": 1080,
};

export function endpointOf({ protocol, hostname, port }: URL): Endpoint {
  return { host: hostname.replace(/^\[|\]$/g, ""), port: Number(port || DEFAULT_PORTS[protocol]) };
}

/** True if the list has the endpoint as `host:port`, or as a host alone, which covers all its ports. */
export function listsExactly(list: string, endpoint: Endpoint): boolean {
  return hostsFor(list, endpoint.port).some((host) => sameHost(host, endpoint.host));
}

/**
 * Applies Go's rules for NO_PROXY. An item is `*`, an IP address, a CIDR range or a domain. A domain covers its
 * subdomains too. With a leading `.` or `*.`, it covers only its subdomains.
 */
export function bypassesProxy(noProxy: string, { host, port }: Endpoint): boolean {
  return hostsFor(noProxy, port).some((item) => {
    if (item === "*" || sameHost(item, host)) return true;
    if (!familyOf(host)) return host.endsWith(item.replace(/^(\*?\.)?/, "."));
    const [, network = "", prefixLength] = /^(.+)\/(\d+)$/.exec(item) ?? [];
    return inSubnet(host, network, Number(prefixLength));
  });
}

/** The hosts of the items that have this port or no port. */
function hostsFor(list: string, port: number): string[] {
  return list.toLowerCase().split(/[\s,]+/).filter(Boolean).flatMap((item) => {
    const parts = /^\[(.+)\](?::(\d+))?$/.exec(item) ?? /^([^:]+):(\d+)$/.exec(item);
    if (!parts) return [item];
    return parts[2] === undefined || Number(parts[2]) === port ? [parts[1]!] : [];
  });
}

/** One IPv6 address has many spellings, so comparing the text is not enough. */
function sameHost(a: string, b: string): boolean {
  return a === b || inSubnet(a, b, Infinity);
}

/** False unless both are IP addresses of one family. A prefix longer than the address covers that address alone. */
function inSubnet(address: string, network: string, prefixLength: number): boolean {
  const family = familyOf(address);
  if (!family || family !== familyOf(network)) return false;
  const subnet = new (net().BlockList)();
  subnet.addSubnet(network, Math.min(prefixLength, family === "ipv4" ? 32 : 128), family);
  return subnet.check(address, family);
}

/** The family of an IP address, or `undefined` for anything else. */
export function familyOf(host: string): "ipv4" | "ipv6" | undefined {
  if (net().isIPv4(host)) return "ipv4";
  // `isIPv6` accepts a zone, as in `fe80::1%eth0`, but `BlockList` throws on one.
  return net().isIPv6(host) && !host.includes("%") ? "ipv6" : undefined;
}

/** Loads `node:net` on first use, because it costs up to 2 MB of resident memory. */
function net() {
  return process.getBuiltinModule("node:net");
}
