/** The credentials that the kubelet gives a pod. */

import type { Clock } from "../../base/clock.ts";
import { mayUseVariable, readText, rotatingFile, variable } from "./files_and_env.ts";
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
    throw new CredentialsError("KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT do not make an address");
  }

  const folder = variable("REROLL_SERVICE_ACCOUNT_DIR") ?? SERVICE_ACCOUNT_DIR;
  const token = rotatingFile(`${folder}/token`);
  const ca = rotatingFile(`${folder}/ca.crt`);
  const source = await renewing(clock, async () => ({
    identity: { headers: bearer(await token(), `${folder}/token`), ca: checkedPem(await ca(), `${folder}/ca.crt`) },
    freshForMs: REREAD_FILES_MS,
  }));
  const namespace = await readText(`${folder}/namespace`).then((text) => text.trim() || undefined, () => undefined);

  exemptFromProxy(host);
  return { ...source, server: url.origin, namespace, origin: "the pod's service account" };
}

/**
 * A proxy that is set for alerts cannot reach the cluster's own address. Deno applies `HTTPS_PROXY` to every client,
 * and only `NO_PROXY` turns that off. That variable hides `no_proxy`, so both have to be within reach.
 */
function exemptFromProxy(host: string): void {
  if (!mayUseVariable("NO_PROXY") || !mayUseVariable("no_proxy")) return;
  const exempt = (variable("NO_PROXY") ?? variable("no_proxy"))?.split(",") ?? [];
  if (!exempt.includes(host)) Deno.env.set("NO_PROXY", [...exempt, host].join(","));
}
