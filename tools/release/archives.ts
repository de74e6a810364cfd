/** The command line's archives, and the krew manifest that points at them. */
import { createHash } from "node:crypto";
import { basename, join } from "node:path";
import { stringify } from "yaml";
import { VERSION } from "../../lib/base/release.ts";
import { messageOf } from "../../lib/base/text.ts";
import { tempDir } from "../at_exit.ts";
import { build } from "../build.ts";
import { run } from "../child.ts";
import { compile, TARGETS } from "../compile.ts";
import { projectPath } from "../project.ts";
import { WORKSTATION_FLAGS } from "../runtime_flags.ts";

const PROGRAM = "kubectl-reroll";

export interface Archive {
  /** Such as linux/amd64. */
  readonly platform: string;
  readonly path: string;
}

export const sha256OfFile = (path: string): string =>
  createHash("sha256").update(Deno.readFileSync(path)).digest("hex");

/** The bundle as a script that needs Deno on PATH. It stands in for an executable in a dry run. */
async function writeScript(path: string): Promise<void> {
  const bundle = await Deno.readTextFile(await build(path, "cli.ts"));
  const flags = [
    "--quiet",
    "--no-config",
    "--ext=js",
    ...WORKSTATION_FLAGS.filter((flag) => flag.startsWith("--allow")),
  ];
  await Deno.writeTextFile(path, `#!/usr/bin/env -S deno run ${flags.join(" ")}\n${bundle}`);
}

export async function makeArchives(folder: string, isDryRun: boolean): Promise<Archive[]> {
  using content = tempDir("archive");
  const program = join(content.path, PROGRAM);
  await Deno.copyFile(projectPath("LICENSE"), join(content.path, "LICENSE"));
  const archives = [];
  let canCompile = true;
  for (const [platform, target] of TARGETS) {
    try {
      if (canCompile) await compile(PROGRAM, target, content.path);
    } catch (error) {
      if (!isDryRun) throw error;
      canCompile = false;
      console.error(`${messageOf(error)}\nThis dry run packs a script that needs Deno, in place of each executable.`);
      await writeScript(program);
    }
    await Deno.chmod(program, 0o755);
    const path = join(folder, `${PROGRAM}_${VERSION}_${platform.replace("/", "_")}.tar.gz`);
    await run("tar", ["-czf", path, "-C", content.path, PROGRAM, "LICENSE"]);
    archives.push({ platform, path });
  }
  return archives;
}

/** `url` is the repository's page. */
export function krewManifest(archives: readonly Archive[], url: string): string {
  const platforms = archives.map(({ platform, path }) => {
    const [os, arch] = platform.split("/");
    const uri = `${url}/releases/download/v${VERSION}/${basename(path)}`;
    return { selector: { matchLabels: { os, arch } }, uri, sha256: sha256OfFile(path), bin: PROGRAM };
  });
  return stringify({
    apiVersion: "krew.googlecontainertools.github.com/v1alpha2",
    kind: "Plugin",
    metadata: { name: "reroll" },
    spec: {
      version: `v${VERSION}`,
      homepage: url,
      shortDescription: "Find pods on old ConfigMaps and Secrets",
      description: "Shows which pods run on old data, and why the reroll controller did or did not restart a workload.",
      platforms,
    },
  });
}
