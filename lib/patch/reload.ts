/** The two requests of a delivery in place. */
import { ignoringFailures } from "../api/errors.ts";
import { PODS } from "../api/resources.ts";
import type { Api, KubeObject, ProxyReply } from "../api/types.ts";

const CALL_TIMEOUT_MS = 30_000;

/** Any write to a pod makes its kubelet refresh its volumes at once. */
export async function annotatePod(
  api: Api,
  pod: KubeObject,
  key: string,
  value: string,
  dryRun?: "All",
): Promise<void> {
  const { namespace, name } = pod.metadata;
  // If a new pod has taken the name, annotating it does no harm.
  const body = { metadata: { annotations: { [key]: value } } };
  const request = api.request({
    method: "PATCH",
    resource: PODS,
    namespace,
    name,
    body,
    query: { dryRun },
    metadataOnly: true,
  });
  await ignoringFailures(request, "not-found");
}

/** Resolves to the HTTP status with which the app answers. Rejects if the API server cannot reach the pod. */
export async function callPod(
  api: Api,
  { metadata: { namespace, name } }: KubeObject,
  port: number,
  path: string,
): Promise<number> {
  const { status } = await api.request<ProxyReply>({
    method: "POST",
    resource: PODS,
    namespace,
    name: `${name}:${port}`,
    subresource: "proxy",
    proxyPath: path,
    timeoutMs: CALL_TIMEOUT_MS,
  });
  return status;
}
