/** What Linux says of a process. */
import { setTimeout as sleep } from "node:timers/promises";
import { sum } from "./statistics.ts";
import { existsSync } from "node:fs";

/** Resident memory now, and its high-water mark. A megabyte is a million bytes. */
export function memoryOf(pid: number): { residentMb: number; peakMb: number } {
  const status = Deno.readTextFileSync(`/proc/${pid}/status`);
  const megabytes = (field: string) => {
    const kibibytes = new RegExp(`^${field}:\\s+(\\d+) kB`, "m").exec(status)?.[1];
    if (!kibibytes) throw new Error(`Process ${pid} has no ${field}: it has ended`);
    return Number(kibibytes) * 1024 / 1e6;
  };
  return { residentMb: megabytes("VmRSS"), peakMb: megabytes("VmHWM") };
}

/**
 * Returns a function that gives the milliseconds of CPU used since this call. It adds up the scheduler's figures for
 * each thread, since the process's own count in steps of 10 ms. A thread that ends in between is left out.
 */
export function cpuMeter(pid: number): () => number {
  const before = nanosecondsByThread(pid);
  return () => sum([...nanosecondsByThread(pid)].map(([thread, now]) => now - (before.get(thread) ?? 0))) / 1e6;
}

/** Waits, for at most ten seconds, until the process has next to nothing to do. */
export async function untilQuiet(pid: number): Promise<void> {
  for (let attempt = 0; attempt < 40; attempt++) {
    const usedMs = cpuMeter(pid);
    await sleep(250);
    if (usedMs() < 2) return;
  }
}

function nanosecondsByThread(pid: number): Map<string, number> {
  const times = new Map<string, number>();
  for (const { name } of Deno.readDirSync(`/proc/${pid}/task`)) {
    try {
      times.set(name, parseInt(Deno.readTextFileSync(`/proc/${pid}/task/${name}/schedstat`)));
    } catch {
      // The thread has just ended.
    }
  }
  if (times.size === 0) throw new Error(`Cannot read the CPU time of process ${pid} from /proc`);
  return times;
}

/** The milliseconds of CPU that the process has used since it started, in steps of 10. */
export function totalCpuMs(pid: number): number {
  const fields = Deno.readTextFileSync(`/proc/${pid}/stat`).split(") ")[1]?.split(" ") ?? [];
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

export function socketsOf(pid: number): number {
  return [...Deno.readDirSync(`/proc/${pid}/fd`)].filter(({ name }) => {
    try {
      return Deno.readLinkSync(`/proc/${pid}/fd/${name}`).startsWith("socket:");
    } catch {
      // The descriptor has just been closed.
      return false;
    }
  }).length;
}

/** Gives the process a CPU limit, as a kubelet would. It needs root. Disposing of the result lifts the limit. */
export function throttle(pid: number, cores: number): Disposable {
  const isV1 = existsSync("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  const parent = isV1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
  const folder = `${parent}/reroll-bench-${pid}`;
  Deno.mkdirSync(folder);
  Deno.writeTextFileSync(`${folder}/${isV1 ? "cpu.cfs_quota_us" : "cpu.max"}`, String(cores * 100_000));
  Deno.writeTextFileSync(`${folder}/cgroup.procs`, String(pid));
  return {
    [Symbol.dispose]() {
      if (existsSync(`/proc/${pid}`)) Deno.writeTextFileSync(`${parent}/cgroup.procs`, String(pid));
      Deno.removeSync(folder);
    },
  };
}
