/**
 * A kubelet takes the machine for its own. So a node runs in network, mount, process and cgroup namespaces that have no
 * link to the outside, and the kernel ends all that is in them when the program that asked for the node ends.
 */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { EXIT_SIGNALS, tempDir } from "../at_exit.ts";
import { run } from "../child.ts";
import { eventually } from "../eventually.ts";
import { cgroupFolders, createCgroup, remountSys, removeCgroup } from "./cgroups.ts";

/** Set in the namespaces, to the id by which the host knows a process in them. */
const HOST_PID = "REROLL_NODE_PID";

/** The kubelet, containerd and the CNI plugins write to fixed paths in these. */
const PRIVATE_FOLDERS = ["/run", "/var/lib", "/var/log"];

/** No namespace covers these, and the kubelet insists on their values. It is shown plain files in their place. */
const KERNEL_SETTINGS = {
  "kernel/keys/root_maxbytes": 25_000_000,
  "kernel/keys/root_maxkeys": 1_000_000,
  "kernel/panic": 10,
  "kernel/panic_on_oops": 1,
  "vm/overcommit_memory": 1,
  "vm/panic_on_oom": 0,
};

const UNSHARE = `export ${HOST_PID}=$$
exec unshare --net --mount --uts --ipc --pid --fork --kill-child --mount-proc "$@"`;

/** The shell stays as process 1, because containerd's shims are left to that process to reap. */
const INIT = `while [ "$1" != -- ]; do echo $$ >"$1/cgroup.procs" || exit; shift; done; shift
exec unshare --cgroup sh -c '"$@"; exit' init "$@"`;

export function isIsolated(): boolean {
  return Deno.env.has(HOST_PID);
}

/** What to put before a command on the host, to run it beside the node. */
export function enterCommand(): string {
  return `nsenter --target=${Deno.env.get(HOST_PID)} --net`;
}

/**
 * Runs a script in new namespaces and returns its exit code. It handles the signals that end this process, because the
 * cgroups can be removed only after the last process in them has ended.
 */
export async function runIsolated(script: string, args: readonly string[]): Promise<number> {
  using scratch = tempDir("node");
  await using cleanup = new AsyncDisposableStack();
  const cgroups = cgroupFolders(`reroll-node-${crypto.randomUUID()}`);
  for (const folder of cgroups) {
    createCgroup(folder);
    cleanup.defer(async () => void await eventually(() => (removeCgroup(folder), true)));
  }

  // No proxy can be reached from in there.
  const inherited = Object.entries(Deno.env.toObject()).filter(([name]) => !/^(https?|all)_proxy$/i.test(name));
  const child = new Deno.Command("setpriv", {
    args: [
      ...["--pdeathsig=KILL", "sh", "-c", UNSHARE, "unshare"],
      ...["sh", "-c", INIT, "init", ...cgroups, "--"],
      ...[Deno.execPath(), "run", "--allow-all", script, ...args],
    ],
    clearEnv: true,
    env: { ...Object.fromEntries(inherited), TMPDIR: scratch.path, PATH: `${Deno.env.get("PATH")}:/usr/sbin:/sbin` },
  }).spawn();

  const interrupted = Promise.withResolvers<number>();
  for (const [signal, code] of EXIT_SIGNALS) Deno.addSignalListener(signal, () => interrupted.resolve(code));
  const code = await Promise.race([child.status.then(({ code }) => code), interrupted.promise]);
  try {
    child.kill("SIGKILL");
  } catch {
    // It has already ended.
  }
  return code;
}

/** Hides from a node all that it could change on the host. Call it in the namespaces of {@link runIsolated}. */
export async function hideHost(hostname: string): Promise<void> {
  if (!isIsolated()) throw new Error("A node would change this machine. Start it in a script that runIsolated runs.");
  await run("hostname", [hostname]);
  await remountSys();
  for (const folder of PRIVATE_FOLDERS) await run("mount", ["-t", "tmpfs", "-o", "mode=755", "tmpfs", folder]);
  await run("mount", ["--make-rshared", "/"]);
  for (const [setting, value] of Object.entries(KERNEL_SETTINGS)) {
    const file = join("/run", setting.replaceAll("/", "."));
    writeFileSync(file, `${value}\n`);
    await run("mount", ["--bind", file, join("/proc/sys", setting)]);
  }
}
