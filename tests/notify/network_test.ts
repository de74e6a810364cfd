import assert from "node:assert/strict";
import { BlockList } from "node:net";
import * as fc from "fast-check";
import { bypassesProxy, endpointOf, listsExactly } from "../../lib/base/host_list.ts";
import { DEFAULT_NETWORK, routeTo, updateNetwork } from "../../lib/notify/network.ts";
import { createAuthority } from "../support/tls.ts";

const authority = createAuthority();

Deno.test("a bad caCerts keeps the last good one, and does not stop the proxies", () => {
  const good = updateNetwork(DEFAULT_NETWORK, { caCerts: authority.cert, noProxy: "*" }).network;
  for (const caCerts of ["text", authority.cert.slice(0, 100), authority.cert + authority.issue().key]) {
    const { network, problems } = updateNetwork(good, { caCerts, httpsProxy: "proxy.test:3128\n" });
    assert.match(problems.join(), /^caCerts (holds no|has a) PEM/);
    const route = routeTo(network, "https://hooks.test/", "");
    assert.deepEqual([route.caCerts, route.proxy?.url.href], [good.caCerts, "http://proxy.test:3128/"]);
    assert.equal(routeTo(network, "http://hooks.test/", "").proxy, undefined);
  }
});

Deno.test("a bad proxy keeps the last good one, and its password stays out of the problem", () => {
  const good = updateNetwork(DEFAULT_NETWORK, { httpProxy: "http://proxy.test" }).network;
  assert.deepEqual(updateNetwork(good, { httpProxy: "http://me:s3cret@[" }), {
    network: good,
    problems: ["httpProxy is not an http://, https:// or socks5:// URL; its previous value stays"],
  });
});

Deno.test("noProxy covers subdomains and ranges, and dangerousSkipTLSVerify only what it spells out", () => {
  const cases = [
    // The list, the URL, whether it bypasses the proxy, whether it is unverified.
    ["", "https://a.test", false, false],
    ["*", "https://a.test", true, false],
    [" x.test ,\nA.test,", "https://a.test:8443", true, true],
    ["a.test", "https://b.a.test", true, false],
    ["a.test", "https://ba.test", false, false],
    [".a.test", "https://a.test", false, false],
    ["*.a.test", "https://b.a.test", true, false],
    ["a.test:443", "https://a.test", true, true],
    ["a.test:443", "https://a.test:444", false, false],
    ["0.1", "https://10.0.0.1", false, false],
    ["10.0.0.0/8", "https://10.1.2.3", true, false],
    ["10.0.0.0/8", "https://[a00::1]", false, false],
    ["10.0.0.1/99", "https://10.0.0.1", true, false],
    ["10.0.0.1", "https://[::ffff:10.0.0.1]", false, false],
    ["999.0.0.0/8, fe80::1%eth0", "https://[fe80::1]", false, false],
    ["fd00::/8", "https://[fd12::1]", true, false],
    ["fd00::/16", "https://[fd12::1]", false, false],
    ["fd00:0::1", "https://[fd00::1]", true, true],
    ["[fd00::1]:80", "https://[fd00::1]", false, false],
  ] as const;
  for (const [list, url, ...expected] of cases) {
    const endpoint = endpointOf(new URL(url));
    assert.deepEqual([bypassesProxy(list, endpoint), listsExactly(list, endpoint)], expected, `${list} ${url}`);
  }
});

Deno.test("an IPv6 range covers what node:net says that it does", () => {
  const address = fc.array(fc.constantFrom("0", "0", "1", "fd00"), { minLength: 8, maxLength: 8 }).map((g) =>
    g.join(":")
  );
  fc.assert(
    fc.property(address, address, fc.oneof(fc.nat(40), fc.nat(128)), (network, host, prefix) => {
      const range = new BlockList();
      range.addSubnet(network, prefix, "ipv6");
      assert.equal(bypassesProxy(`${network}/${prefix}`, { host, port: 1 }), range.check(host, "ipv6"));
    }),
    { seed: 1, numRuns: 300 },
  );
});
