/** The kubelet manages every cgroup that it can see, so it is given a cgroup of its own as the root. */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { run } from "../child.ts";

const ROOT = "/sys/fs/cgroup";

interface Hierarchy {
  type: string;
  path: string;
  options: string;
}

const fieldsOf = (file: string, separator: string) =>
  readFileSync(file, "utf8").trim().split("\n").map((line) => line.split(separator));

function hierarchies(): Hierarchy[] {
  return fieldsOf("/proc/mounts", " ")
    .map(([, path = "", type = "", options = ""]) => ({ type, path, options }))
    .filter(({ type, path }) => type.startsWith("cgroup") && path.startsWith(ROOT));
}

/** The folder in which a node's cgroup is made. Below the caller's own cgroup, the caller's limits still hold. */
function parentIn({ type, path, options }: Hierarchy): string {
  // Under cgroup v2, a cgroup that has processes cannot hand controllers to its children.
  if (path === ROOT) return ROOT;
  const own = fieldsOf("/proc/self/cgroup", ":").find(([, controllers = ""]) =>
    type === "cgroup2" ? controllers === "" : options.split(",").includes(controllers.split(",")[0]!)
  );
  return join(path, own?.[2] ?? "");
}

/** The folders of a cgroup with this name, one in each hierarchy. */
export function cgroupFolders(name: string): string[] {
  return hierarchies().map((hierarchy) => join(parentIn(hierarchy), name));
}

export function createCgroup(folder: string): void {
  mkdirSync(folder);
  // Under cgroup v1, a new cpuset has no CPUs and takes no process.
  if (!existsSync(join(folder, "cpuset.cpu_exclusive"))) return;
  for (const file of ["cpuset.cpus", "cpuset.mems"]) {
    writeFileSync(join(folder, file), readFileSync(join(dirname(folder), file)));
  }
}

/** Removes a cgroup and those below it. Throws while one of them still has a process. */
export function removeCgroup(folder: string): void {
  if (!existsSync(folder)) return;
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    if (entry.isDirectory()) removeCgroup(join(folder, entry.name));
  }
  rmdirSync(folder);
}

/** Mounts /sys again in new namespaces, so that it shows their network and starts at their cgroup. */
export async function remountSys(): Promise<void> {
  const mounted = hierarchies();
  await run("umount", ["--recursive", ROOT]);
  await run("mount", ["-t", "sysfs", "sysfs", "/sys"]);
  const isV2 = mounted.some(({ path }) => path === ROOT);
  if (!isV2) await run("mount", ["-t", "tmpfs", "tmpfs", ROOT]);
  for (const { type, path, options } of mounted) {
    mkdirSync(path, { recursive: true });
    await run("mount", ["-t", type, "-o", options, type, path]);
  }
  if (isV2) moveProcessesTo(join(ROOT, "init"));
}

function moveProcessesTo(folder: string): void {
  mkdirSync(folder);
  for (const [pid] of fieldsOf(join(ROOT, "cgroup.procs"), " ")) writeFileSync(join(folder, "cgroup.procs"), pid!);
}
