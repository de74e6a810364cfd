/** Builds credentials from a kubeconfig. `credentials.ts` imports this module only when it has found one. */

import { Buffer } from "node:buffer";
import type { Clock } from "../../base/clock.ts";
import { rotatingFile } from "./files_and_env.ts";
import { bearer, checkedPem, type Credentials, type FreshIdentity, renewing, REREAD_FILES_MS } from "./identity.ts";
import { runPlugin } from "./kubeconfig_exec.ts";
import { decodeFile, type KubeconfigFile, type Section, selectContext } from "./kubeconfig_file.ts";

/** Reads the user's credentials. `ca` is the cluster's CA, which only an exec plugin with `provideClusterInfo` uses. */
type ReadUser = (ca: string | undefined) => Promise<FreshIdentity>;

const anonymous: ReadUser = () => Promise.resolve({ identity: { headers: {} }, freshForMs: Infinity });

export async function kubeconfigCredentials(
  files: readonly KubeconfigFile[],
  context: string | undefined,
  clock: Clock,
): Promise<Credentials> {
  const { namespace, cluster, user } = selectContext(files, context);
  const url = serverOf(cluster);
  const proxy = proxyOf(cluster);
  const impersonation = impersonationOf(user);
  const readCa = pemReader(cluster, "certificate-authority");
  // As with kubectl, credentials are never sent over plain HTTP. HTTP is for `kubectl proxy`, which adds its own.
  const readUser = url.protocol === "https:" ? userReader(user, cluster, clock) : anonymous;

  const identitySource = await renewing(clock, async () => {
    const ca = await readCa();
    const { identity, freshForMs } = await readUser(ca);
    return { identity: { ...identity, headers: { ...identity.headers, ...impersonation }, ca }, freshForMs };
  });
  return { ...identitySource, server: url.origin + url.pathname.replace(/\/+$/, ""), namespace, proxy };
}

function serverOf(cluster: Section): URL {
  const server = cluster.text("server");
  if (!server) throw cluster.error("has no server");
  const url = URL.parse(server.includes("://") ? server : `https://${server}`);
  if (!url || !/^https?:$/.test(url.protocol)) throw cluster.error("has a server that is not an http or https URL");
  if (url.protocol === "http:") return url;

  if (cluster.flag("insecure-skip-tls-verify")) {
    throw cluster.error(
      "sets insecure-skip-tls-verify, which is not supported: give its certificate-authority, or use `kubectl proxy`",
    );
  }
  if ((cluster.text("tls-server-name") ?? url.hostname) !== url.hostname) {
    throw cluster.error(
      "sets tls-server-name, which is not supported: use a name from its certificate as the server, or `kubectl proxy`",
    );
  }
  return url;
}

function proxyOf(cluster: Section): Deno.Proxy | undefined {
  const text = cluster.text("proxy-url");
  if (!text) return undefined;
  const url = URL.parse(text);
  if (!url || !/^(https?|socks5h?):$/.test(url.protocol)) {
    throw cluster.error("has a proxy-url that is not an http, https or socks5 URL");
  }
  // The password is passed apart from the URL, because error messages may quote the URL.
  const address = { url: `${url.protocol}//${url.host}` };
  if (!url.username) return address;
  try {
    const basicAuth = { username: decodeURIComponent(url.username), password: decodeURIComponent(url.password) };
    return { ...address, basicAuth };
  } catch {
    throw cluster.error("has a proxy-url with a stray % in its user or password; write it as %25");
  }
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
  if (user.raw("auth-provider")) throw user.error("has an auth-provider, which is not supported: use an exec plugin");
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

/**
 * The impersonation headers for the user's `as` fields. A field that cannot be sent is an error, because ignoring it
 * would make reroll act with other rights than the user asked for.
 */
function impersonationOf(user: Section): Record<string, string> {
  const groups = user.texts("as-groups");
  // `fetch` joins repeated headers with commas, so the API server would read several groups as one name.
  if (groups.length > 1 || user.section("as-user-extra").keys().length > 0) {
    throw user.error("has several as-groups or an as-user-extra, which is not supported: use `kubectl proxy`");
  }
  const headers: Record<string, string> = {};
  for (const [part, value] of Object.entries({ user: user.text("as"), uid: user.text("as-uid"), group: groups[0] })) {
    // `fetch` sends each character of a header as one byte, and the API server decodes those bytes as UTF-8.
    if (value) headers[`impersonate-${part}`] = Buffer.from(value).toString("latin1");
  }
  return headers;
}
