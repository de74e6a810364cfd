/** Builds credentials from a kubeconfig. `credentials.ts` imports this module only when it has found one. */

import { Buffer } from "node:buffer";
import type { Clock } from "../../base/clock.ts";
import { rotatingFile, variable } from "./files_and_env.ts";
import {
  bearer,
  checkedPem,
  type Credentials,
  type CredentialsOptions,
  type FreshIdentity,
  renewing,
  REREAD_FILES_MS,
} from "./identity.ts";
import { runPlugin } from "./kubeconfig_exec.ts";
import { decodeFile, type KubeconfigFile, type Section, selectContext } from "./kubeconfig_file.ts";
import { bypassesProxy, endpointOf } from "../../base/host_list.ts";
import { objectAt } from "../../base/json.ts";
import { type Transport, withTransport } from "./kubeconfig_transport.ts";

/** Reads the user's credentials. `ca` is the cluster's CA, which only an exec plugin with `provideClusterInfo` uses. */
type ReadUser = (ca: string | undefined) => Promise<FreshIdentity>;

const anonymous: ReadUser = () => Promise.resolve({ identity: { headers: {} }, freshForMs: Infinity });

export async function kubeconfigCredentials(
  files: readonly KubeconfigFile[],
  options: CredentialsOptions,
  clock: Clock,
): Promise<Credentials> {
  const { namespace, cluster, user } = selectContext(files, options);
  const url = serverOf(cluster);
  const server = url.origin + url.pathname.replace(/\/+$/, "");
  // As with kubectl, credentials are never sent over plain HTTP. HTTP is for `kubectl proxy`, which adds its own.
  const isSecure = url.protocol === "https:";
  const transport: Transport = {
    cluster: {
      server,
      skipTLSVerify: cluster.flag("insecure-skip-tls-verify"),
      tlsServerName: cluster.text("tls-server-name"),
      proxyUrl: proxyOf(cluster, url),
    },
    authProvider: isSecure && !user.text("token") ? authProviderOf(user) : undefined,
    impersonation: impersonationOf(user),
  };
  const readCa = pemReader(cluster, "certificate-authority");
  const readUser = isSecure ? userReader(user, cluster, clock) : anonymous;
  const identitySource = await renewing(clock, async () => {
    const ca = await readCa();
    const { identity, freshForMs } = await readUser(ca);
    checkClientCertificate(identity.cert, user);
    return { identity: await withTransport({ ...identity, ca }, transport), freshForMs };
  });
  return { ...identitySource, server, namespace };
}

function serverOf(cluster: Section): URL {
  const server = cluster.text("server");
  if (!server) throw cluster.error("has no server");
  const url = URL.parse(server.includes("://") ? server : `https://${server}`);
  if (!url || !/^https?:$/.test(url.protocol)) throw cluster.error("has a server that is not an http or https URL");
  return url;
}

/** As kubectl chooses it: `proxy-url` always applies, and the variables never do for a server on loopback. */
function proxyOf(cluster: Section, server: URL): string | undefined {
  const fromEnvironment = (name: string) => variable(name) ?? variable(name.toLowerCase());
  const isDirect = bypassesProxy(`localhost,127.0.0.0/8,::1,${fromEnvironment("NO_PROXY") ?? ""}`, endpointOf(server));
  const name = server.protocol === "https:" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const text = cluster.text("proxy-url") ?? (isDirect ? undefined : fromEnvironment(name));
  if (!text) return undefined;
  const url = URL.parse(text.includes("://") ? text : `http://${text}`);
  if (!url || !/^(https?|socks5h?):$/.test(url.protocol)) {
    throw cluster.error(`has a proxy-url, or a ${name}, that is not an http, https or socks5 URL`);
  }
  // Like kubectl, let a SOCKS proxy resolve the server's name.
  return url.href.replace(/^socks5:/, "socks5h:");
}

function authProviderOf(user: Section): Transport["authProvider"] {
  if (!user.raw("auth-provider")) return undefined;
  const provider = user.section("auth-provider");
  // A refresh token is often good for one use. reroll cannot save the next one, so using it would log kubectl out.
  const { "refresh-token": _unused, ...config } = objectAt(provider.raw("config")) ?? {};
  return { name: provider.text("name"), config };
}

/** Deno's TLS library reads no X.509 version 1 certificate, and its own error blames the key. */
function checkClientCertificate(pem: string | undefined, user: Section): void {
  const der = Buffer.from(pem?.replace(/-----.*-----/g, "") ?? "", "base64");
  const afterHeader = (at: number) => at + 2 + ((der[at + 1] ?? 0) > 0x80 ? der[at + 1]! - 0x80 : 0);
  // Only later versions begin with a version field. Version 1 begins with the serial number, an INTEGER.
  if (der[afterHeader(afterHeader(0))] !== 0x02) return;
  throw user.error(
    "has an X.509 version 1 client certificate, which Deno cannot use: give --token, or run `kubectl proxy` and give " +
      "its address as --server",
  );
}

/** Returns a reader for a PEM field such as `client-key`. Inline data (`client-key-data`) wins over the file. */
function pemReader(section: Section, key: string): () => Promise<string | undefined> {
  const data = section.text(`${key}-data`);
  if (data) {
    const pem = checkedPem(Buffer.from(data, "base64").toString(), `The ${key}-data of the ${section.origin}`);
    return () => Promise.resolve(pem);
  }
  const path = section.path(key);
  if (!path) return () => Promise.resolve(undefined);
  const read = rotatingFile(path, decodeFile);
  return async () => checkedPem(await read(), path);
}

/** Returns a reader for the Authorization header. `tokenFile` wins over `token`, because the file can be rotated. */
function authorizationReader(user: Section): () => Promise<Record<string, string> | undefined> {
  const path = user.path("tokenFile");
  if (path) {
    const read = rotatingFile(path, decodeFile);
    return async () => bearer(await read(), path);
  }
  const token = user.text("token");
  if (token) return () => Promise.resolve(bearer(token, `the ${user.origin}`));
  const username = user.text("username");
  const basic = Buffer.from(`${username}:${user.text("password") ?? ""}`).toString("base64");
  return () => Promise.resolve(username ? { authorization: `Basic ${basic}` } : undefined);
}

function userReader(user: Section, cluster: Section, clock: Clock): ReadUser {
  const readAuthorization = authorizationReader(user);
  const readCert = pemReader(user, "client-certificate");
  const readKey = pemReader(user, "client-key");
  return async (ca) => {
    const [headers, cert, key] = await Promise.all([readAuthorization(), readCert(), readKey()]);
    if (!cert !== !key) throw user.error("needs both a client-certificate and a client-key");
    if (!headers && !cert && user.raw("exec")) return runPlugin(user.section("exec"), { cluster, ca }, clock);
    return { identity: { headers: headers ?? {}, cert, key }, freshForMs: REREAD_FILES_MS };
  };
}

function impersonationOf(user: Section): Record<string, string[]> {
  const extra = user.section("as-user-extra");
  const parts: [string, (string | undefined)[]][] = [
    ["user", [user.text("as")]],
    ["uid", [user.text("as-uid")]],
    ["group", user.texts("as-groups")],
    ...extra.keys().map((key): [string, string[]] => [`extra-${encodeURIComponent(key)}`, extra.texts(key)]),
  ];
  // Each character of a header is sent as one byte, and the API server decodes those bytes as UTF-8.
  const encoded = (values: (string | undefined)[]) =>
    values.flatMap((value) => value ? Buffer.from(value).toString("latin1") : []);
  return Object.fromEntries(
    parts.map(([part, values]) => [`impersonate-${part}`, encoded(values)]).filter(([, values]) => values?.length),
  );
}
