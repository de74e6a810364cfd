import { createHash } from "node:crypto";
import { join } from "node:path";
import { tempDir } from "../at_exit.ts";
import { run } from "../child.ts";
import type { EnvtestRelease } from "./catalog.ts";

/** This machine, as envtest's archives name it. */
export const PLATFORM = `${Deno.build.os}-${Deno.build.arch === "x86_64" ? "amd64" : "arm64"}`;

/** Installs the packages of `spec` with micromamba, mamba or conda, so that its programs are in `prefix/bin`. */
export async function installFromConda(conda: string, spec: string, prefix: string): Promise<void> {
  await run(conda, [
    "create",
    "--yes",
    "--quiet",
    "--prefix",
    prefix,
    "--override-channels",
    "-c",
    "conda-forge",
    ...spec.split(" "),
  ]);
}

/**
 * Takes one program out of the first of these packages that the system's apt sources offer, into `prefix/bin`.
 * The package is only unpacked, so this needs no root and starts no service.
 */
export async function installFromApt(aptGet: string, packages: readonly string[], program: string, prefix: string) {
  using download = tempDir("download");
  const cwd = download.path;
  await Deno.mkdir(join(cwd, "lists", "partial"), { recursive: true });
  const ownState = ["-qq", "-o", `Dir::State::Lists=${join(cwd, "lists")}`, "-o", `Dir::Cache=${cwd}`];
  await run(aptGet, [...ownState, "update"]);
  const failures = [];
  for (const name of packages) {
    try {
      await run(aptGet, [...ownState, "download", name], { cwd });
      await run("sh", ["-c", 'dpkg-deb --extract "$0"_*.deb unpacked', name], { cwd });
      await Deno.mkdir(join(prefix, "bin"), { recursive: true });
      return await Deno.copyFile(join(cwd, "unpacked/usr/bin", program), join(prefix, "bin", program));
    } catch (error) {
      failures.push(error instanceof Error ? error.message : error);
    }
  }
  throw new Error(failures.join("\n"));
}

/** Downloads the envtest archive and, only if its checksum is the pinned one, unpacks it into `prefix/bin`. */
export async function installFromEnvtest(release: EnvtestRelease, prefix: string): Promise<void> {
  const expected = release.sha512[PLATFORM];
  if (!expected) throw new Error(`there is no archive for ${PLATFORM}`);
  const url = `${release.baseUrl}/envtest-${release.version}/envtest-${release.version}-${PLATFORM}.tar.gz`;
  const response = await fetch(url, { signal: AbortSignal.timeout(15 * 60_000) });
  const bytes = await response.bytes();
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  const actual = createHash("sha512").update(bytes).digest("hex");
  if (actual !== expected) throw new Error(`${url} has the checksum ${actual}, not ${expected}`);

  using download = tempDir("download");
  const archive = join(download.path, "envtest.tar.gz");
  const bin = join(prefix, "bin");
  await Deno.writeFile(archive, bytes);
  await Deno.mkdir(bin, { recursive: true });
  await run("tar", ["-xzf", archive, "-C", bin, "--strip-components=2", "--no-same-owner"]);
}
