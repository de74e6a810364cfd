/** Runs a kubeconfig's exec credential plugin. Its output is a credential, so no error quotes it. */

import { Buffer } from "node:buffer";
import type { Clock } from "../../base/clock.ts";
import { messageOf } from "../../base/text.ts";
import { bearer, checkedPem, type FreshIdentity } from "./identity.ts";
import { Section } from "./kubeconfig_file.ts";

/** Long enough for a person to log in with a browser. */
export const PLUGIN_TIMEOUT_MS = 120_000;
/** The plugin runs again this long before its credential expires, so that it does not expire during a request. */
const EXPIRY_MARGIN_MS = 10_000;
/**
 * The shortest time for which a credential is reused. A plugin with its own cache returns the same credential until it
 * expires, and would otherwise be run for every request within the expiry margin.
 */
const MIN_LIFETIME_MS = 1_000;
const API_VERSIONS = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];

interface ClusterInfo {
  readonly cluster: Section;
  readonly ca: string | undefined;
}

export async function runPlugin(exec: Section, info: ClusterInfo, clock: Clock): Promise<FreshIdentity> {
  const apiVersion = exec.text("apiVersion") ?? "";
  if (!API_VERSIONS.includes(apiVersion)) throw exec.error(`needs an apiVersion of ${API_VERSIONS.join(" or ")}`);
  const mode = exec.text("interactiveMode");
  const interactive = mode !== "Never" && Deno.stdin.isTerminal();
  if (mode === "Always" && !interactive) throw exec.error("needs a terminal, and standard input is not one");

  const spec = { interactive, cluster: exec.flag("provideClusterInfo") ? describeCluster(info) : undefined };
  const child = spawn(exec, interactive, JSON.stringify({ apiVersion, kind: "ExecCredential", spec }));
  return parseCredential(await outputOf(child, exec, clock), exec, clock);
}

function describeCluster({ cluster, ca }: ClusterInfo): Record<string, unknown> {
  return {
    server: cluster.text("server"),
    "certificate-authority-data": ca && Buffer.from(ca).toString("base64"),
    "proxy-url": cluster.text("proxy-url"),
    config: cluster.sections("extensions")
      .find((extension) => extension.text("name") === "client.authentication.k8s.io/exec")?.raw("extension"),
  };
}

function spawn(exec: Section, interactive: boolean, execInfo: string): Deno.ChildProcess {
  // As with kubectl, a bare command name is looked up on PATH, and a path is relative to the kubeconfig.
  const command = /[\\/]/.test(exec.text("command") ?? "") ? exec.path("command") : exec.text("command");
  if (!command) throw exec.error("has no command");
  const args = exec.texts("args");
  const env = Object.fromEntries(exec.sections("env").map((one) => [one.text("name") ?? "", one.text("value") ?? ""]));
  try {
    return new Deno.Command(command, {
      args,
      env: { ...env, KUBERNETES_EXEC_INFO: execInfo },
      stdin: interactive ? "inherit" : "null",
      stdout: "piped",
      stderr: "inherit",
    }).spawn();
  } catch (error) {
    const hint = error instanceof Deno.errors.NotFound && exec.text("installHint");
    throw exec.error(`could not be started: ${messageOf(error)}${hint ? `. ${hint}` : ""}`);
  }
}

async function outputOf(child: Deno.ChildProcess, exec: Section, clock: Clock): Promise<string> {
  const reader = child.stdout.getReader();
  let timedOut = false;
  const cancel = clock.after(PLUGIN_TIMEOUT_MS, () => {
    timedOut = true;
    // Stop reading too, because a child process of the plugin may keep the pipe open after the plugin is killed.
    reader.cancel().catch(() => {});
    try {
      child.kill("SIGKILL");
    } catch {
      // The plugin has already exited.
    }
  });
  try {
    const chunks: Uint8Array[] = [];
    for (let read = await reader.read(); !read.done; read = await reader.read()) chunks.push(read.value);
    const { success, code } = await child.status;
    if (timedOut) throw exec.error(`did not finish within ${PLUGIN_TIMEOUT_MS / 1000} s`);
    if (!success) throw exec.error(`failed with exit code ${code}`);
    return new TextDecoder().decode(Buffer.concat(chunks));
  } finally {
    cancel();
  }
}

function parseCredential(output: string, exec: Section, clock: Clock): FreshIdentity {
  let reply: unknown;
  try {
    reply = JSON.parse(output);
  } catch {
    throw exec.error("printed something that is not JSON");
  }
  const status = new Section(reply, "output of the plugin", `the ${exec.origin}`).section("status");
  const token = status.text("token");
  const cert = status.text("clientCertificateData");
  const key = status.text("clientKeyData");
  if (!cert !== !key || !token && !cert) throw exec.error("gave neither a token nor a certificate with its key");

  const expiry = status.text("expirationTimestamp");
  const lifetimeMs = expiry ? Date.parse(expiry) - clock.now() : Infinity;
  if (Number.isNaN(lifetimeMs)) throw exec.error("gave an expirationTimestamp that is not a time");
  return {
    identity: {
      headers: token ? bearer(token, `the ${exec.origin}`) : {},
      cert: cert && checkedPem(cert, `The certificate from the ${exec.origin}`),
      key: key && checkedPem(key, `The key from the ${exec.origin}`),
    },
    freshForMs: Math.max(MIN_LIFETIME_MS, lifetimeMs - EXPIRY_MARGIN_MS),
  };
}
