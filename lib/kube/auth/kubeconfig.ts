/** Credentials from a kubeconfig. Loaded only when there is one. */

import { Buffer } from "node:buffer";
import type { Clock } from "../../base/clock.ts";
import { rotatingFile } from "./files_and_env.ts";
import { bearer, checkedPem, type Credentials, type Reading, renewing, REREAD_FILES_MS } from "./identity.ts";
import { runPlugin } from "./kubeconfig_exec.ts";
import { type KubeconfigFile, type Section, selectContext } from "./kubeconfig_file.ts";

/** Gives who the user is. The cluster's CA is only for a plugin that asks for it. */
type ReadUser = (ca: string | undefined) => Promise<Reading>;

const anonymous: ReadUser = () => Promise.resolve({ identity: { headers: {} }, freshForMs: Infinity });

export async function kubeconfigCredentials(
  files: readonly KubeconfigFile[],
  context: string | undefined,
  clock: Clock,
): Promise<Credentials> {
  const { name, namespace, cluster, user } = selectContext(files, context);
  const url = serverOf(cluster);
  const proxy = proxyOf(cluster);
  const impersonation = impersonationOf(user);
  const readCa = pemReader(cluster, "certificate-authority");
  // As with kubectl, credentials never travel in the clear. Plain HTTP is for `kubectl proxy`, which adds its own.
  const readUser = url.protocol === "https:" ? userReader(user, cluster, clock) : anonymous;

  const source = await renewing(clock, async () => {
    const ca = await readCa();
    const { identity, freshForMs } = await readUser(ca);
    return { identity: { ...identity, headers: { ...identity.headers, ...impersonation }, ca }, freshForMs };
  });
  return {
    ...source,
    server: url.origin + url.pathname.replace(/\/+$/, ""),
    namespace,
    proxy,
    origin: `context ${JSON.stringify(name)} of ${files.map(({ path }) => path).join(", ")}`,
  };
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
  // The password is kept out of the URL, which errors may quote.
  const address = { url: `${url.protocol}//${url.host}` };
  if (!url.username) return address;
  try {
    const basicAuth = { username: decodeURIComponent(url.username), password: decodeURIComponent(url.password) };
    return { ...address, basicAuth };
  } catch {
    throw cluster.error("has a proxy-url with a stray % in its user or password; write it as %25");
  }
}

/** `KEY-data` comes before the file that `KEY` names. */
function pemReader(section: Section, key: string): () => Promise<string | undefined> {
  const data = section.text(`${key}-data`);
  if (data) {
    const pem = checkedPem(Buffer.from(data, "base64").toString(), `The ${key}-data of the ${section.origin}`);
    return () => Promise.resolve(pem);
  }
  const path = section.path(key);
  if (!path) return () => Promise.resolve(undefined);
  const read = rotatingFile(path);
  return async () => checkedPem(await read(), path);
}

/** `tokenFile` comes before `token`, as it is the one that stays fresh. */
function authorizationReader(user: Section): () => Promise<Record<string, string> | undefined> {
  const path = user.path("tokenFile");
  if (path) {
    const read = rotatingFile(path);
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

/** Ignoring any of this would act with other rights than the user asked for. */
function impersonationOf(user: Section): Record<string, string> {
  const groups = user.texts("as-groups");
  // `fetch` joins repeated headers with commas, and the server would read them as one name.
  if (groups.length > 1 || user.section("as-user-extra").keys().length > 0) {
    throw user.error("has several as-groups or an as-user-extra, which is not supported: use `kubectl proxy`");
  }
  const headers: Record<string, string> = {};
  for (const [part, value] of Object.entries({ user: user.text("as"), uid: user.text("as-uid"), group: groups[0] })) {
    // A header is a string of bytes, which the server reads as UTF-8.
    if (value) headers[`impersonate-${part}`] = Buffer.from(value).toString("latin1");
  }
  return headers;
}
