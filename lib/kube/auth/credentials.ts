/** Finds out which cluster to talk to, and as whom. It never guesses an address. */

import type { Clock } from "../../base/clock.ts";
import { readText, UnreadableFile, variable } from "./files_and_env.ts";
import { type Credentials, CredentialsError } from "./identity.ts";
import { inClusterCredentials } from "./in_cluster.ts";

export interface CredentialsOptions {
  readonly kubeconfig?: string;
  readonly context?: string;
}

/**
 * Takes the first of `--kubeconfig`, `KUBECONFIG`, the pod's service account and `~/.kube/config`.
 * A kubeconfig that was asked for and cannot be used is an error: the next place might be another cluster.
 */
export async function findCredentials(options: CredentialsOptions, clock: Clock): Promise<Credentials> {
  const context = options.context || undefined;
  const read = async (path: string) => ({ path, text: await readText(path) });
  const fromFiles = async (files: { path: string; text: string }[]) => {
    // A pod never pays for the YAML parser.
    const { kubeconfigCredentials } = await import("./kubeconfig.ts");
    return kubeconfigCredentials(files, context, clock);
  };
  const tried: string[] = [];
  const noCredentials = () => new CredentialsError(`Found no credentials for a cluster. Tried ${tried.join("; ")}`);
  const noting = (place: string) => (error: unknown) => {
    if (!(error instanceof CredentialsError)) throw error;
    tried.push(`${place}: ${error.message}`);
    return undefined;
  };

  if (options.kubeconfig) {
    const file = await read(options.kubeconfig).catch(noting("--kubeconfig"));
    if (!file) throw noCredentials();
    return fromFiles([file]);
  }
  tried.push("--kubeconfig: not given");

  const listed = variable("KUBECONFIG")?.split(Deno.build.os === "windows" ? ";" : ":").filter(Boolean) ?? [];
  if (listed.length > 0) {
    const files = [];
    for (const path of new Set(listed)) {
      try {
        files.push(await read(path));
      } catch (error) {
        noting("KUBECONFIG")(error);
        // As for kubectl, the list may name files that do not exist.
        if (!(error instanceof UnreadableFile && error.missing)) throw noCredentials();
      }
    }
    if (files.length === 0) throw noCredentials();
    return fromFiles(files);
  }
  tried.push("KUBECONFIG: not set");

  const inCluster = "the pod's service account";
  if (context) tried.push(`${inCluster}: passed over, since --context asks for a kubeconfig`);
  else {
    const credentials = await inClusterCredentials(clock).catch(noting(inCluster));
    if (credentials) return credentials;
  }

  const home = variable("HOME") ?? variable("USERPROFILE");
  if (!home) tried.push("~/.kube/config: HOME is not set");
  const file = home && await read(`${home}/.kube/config`).catch(noting("~/.kube/config"));
  if (!file) throw noCredentials();
  return fromFiles([file]);
}
