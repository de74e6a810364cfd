/** The credentials that the kubelet gives a pod. */

import type { Clock } from "../../base/clock.ts";
import { decodeUtf8, mayUseVariable, readBytes, rotatingFile, variable } from "./files_and_env.ts";
import { bearer, checkedPem, type Credentials, CredentialsError, renewing, REREAD_FILES_MS } from "./identity.ts";

const SERVICE_ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount";

export async function inClusterCredentials(clock: Clock): Promise<Credentials> {
  const host = variable("KUBERNETES_SERVICE_HOST")?.replace(/^\[(.*)\]$/, "$1");
  const port = variable("KUBERNETES_SERVICE_PORT");
  if (!host || !port) {
    throw new CredentialsError("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not both set");
  }
  const url = URL.parse(`https://${host.includes(":") ? `[${host}]` : host}:${port}`);
  if (!url || url.href !== `${url.origin}/`) {
    throw new CredentialsError("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT do not form a valid address");
  }

  const folder = variable("REROLL_SERVICE_ACCOUNT_DIR") ?? SERVICE_ACCOUNT_DIR;
  const token = rotatingFile(`${folder}/token`, decodeUtf8);
  const ca = rotatingFile(`${folder}/ca.crt`, decodeUtf8);
  const identitySource = await renewing(clock, async () => ({
    identity: { headers: bearer(await token(), `${folder}/token`), ca: checkedPem(await ca(), `${folder}/ca.crt`) },
    freshForMs: REREAD_FILES_MS,
  }));
  const namespace = await readBytes(`${folder}/namespace`)
    .then((bytes) => decodeUtf8(bytes).trim() || undefined, () => undefined);

  exemptFromProxy(host);
  // Deno would add the cluster's CA to the public roots, and any public CA could then pass for the API server.
  // This list of stores is empty. Alerts and the webhook name their roots themselves.
  if (mayUseVariable("DENO_TLS_CA_STORE")) Deno.env.set("DENO_TLS_CA_STORE", ",");
  return { ...identitySource, server: url.origin, namespace };
}

/**
 * Adds the API server to `NO_PROXY`. Deno applies `HTTPS_PROXY` to every HTTP client, but a proxy that was set for
 * alerts cannot reach the API server's in-cluster address.
 *
 * Once `NO_PROXY` is set, Deno ignores `no_proxy`, so its entries must be copied. Without permission for both
 * variables, this does nothing.
 */
function exemptFromProxy(host: string): void {
  if (!mayUseVariable("NO_PROXY") || !mayUseVariable("no_proxy")) return;
  const exempt = (variable("NO_PROXY") ?? variable("no_proxy"))?.split(",") ?? [];
  if (!exempt.includes(host)) Deno.env.set("NO_PROXY", [...exempt, host].join(","));
}
