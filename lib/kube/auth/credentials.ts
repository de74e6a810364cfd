/** Finds the API server's address and the credentials for it. There is no default address. */

import type { Clock } from "../../base/clock.ts";
import { readBytes, UnreadableFile, variable } from "./files_and_env.ts";
import { type Credentials, CredentialsError, type CredentialsOptions } from "./identity.ts";
import { inClusterCredentials } from "./in_cluster.ts";

/**
 * Uses the first that is present of `--kubeconfig`, `KUBECONFIG`, the pod's service account and `~/.kube/config`.
 *
 * If `--kubeconfig` or `KUBECONFIG` is set but unusable, this throws instead of trying the next place, because that
 * might lead to a different cluster.
 */
export async function findCredentials(options: CredentialsOptions, clock: Clock): Promise<Credentials> {
  const { context, cluster, user, server, token, as } = options;
  const read = async (path: string) => ({ path, bytes: await readBytes(path) });
  const fromFiles = async (files: { path: string; bytes: Uint8Array }[]) => {
    // Imported on demand, so that a pod that uses its service account never loads the YAML parser or text decoders.
    const { kubeconfigCredentials } = await import("./kubeconfig.ts");
    return kubeconfigCredentials(files, options, clock);
  };
  const tried: string[] = [];
  const noCredentials = () => new CredentialsError(`Found no credentials for a cluster. Tried ${tried.join("; ")}`);
  const recordFailure = (place: string) => (error: unknown) => {
    if (!(error instanceof CredentialsError)) throw error;
    tried.push(`${place}: ${error.message}`);
    return undefined;
  };

  if (options.kubeconfig) {
    const file = await read(options.kubeconfig).catch(recordFailure("--kubeconfig"));
    if (!file) throw noCredentials();
    return fromFiles([file]);
  }
  tried.push("--kubeconfig: not given");

  const paths = variable("KUBECONFIG")?.split(Deno.build.os === "windows" ? ";" : ":").filter(Boolean) ?? [];
  if (paths.length > 0) {
    const files = [];
    for (const path of new Set(paths)) {
      try {
        files.push(await read(path));
      } catch (error) {
        recordFailure("KUBECONFIG")(error);
        // As with kubectl, a file in KUBECONFIG that does not exist is skipped.
        if (!(error instanceof UnreadableFile && error.missing)) throw noCredentials();
      }
    }
    if (files.length === 0) throw noCredentials();
    return fromFiles(files);
  }
  tried.push("KUBECONFIG: not set");

  const inCluster = "the pod's service account";
  const flag = Object.entries({ context, cluster, user, server, token, as }).find(([, value]) => value)?.[0];
  if (flag) tried.push(`${inCluster}: skipped, because --${flag} asks for a kubeconfig`);
  else {
    const credentials = await inClusterCredentials(clock).catch(recordFailure(inCluster));
    if (credentials) return credentials;
  }

  const home = variable("HOME") ?? variable("USERPROFILE");
  if (!home) tried.push("~/.kube/config: HOME is not set");
  const file = home && await read(`${home}/.kube/config`).catch(recordFailure("~/.kube/config"));
  if (!file && !server) throw noCredentials();
  return fromFiles(file ? [file] : []);
}
