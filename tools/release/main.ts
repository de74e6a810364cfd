/** `deno task release`: writes the files of a release. It publishes nothing: the workflow does that. */
import { readdirSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { VERSION } from "../../lib/base/release.ts";
import { messageOf } from "../../lib/base/text.ts";
import { projectPath } from "../project.ts";
import { krewManifest, makeArchives, sha256OfFile } from "./archives.ts";
import { type Image, installYaml, packageChart } from "./manifests.ts";
import { outdatedFiles } from "./version.ts";

const USAGE = `Usage: deno task release --dry-run [--out=DIR]
       deno task release --image=REPOSITORY --digest=sha256:… --url=URL_OF_THE_GIT_REPOSITORY [--out=DIR]
       deno task release --sync-version    # after you have changed the version in deno.json`;

/** Writes into `folder`, which must be empty. */
async function release(folder: string, image: Image, url: string, isDryRun: boolean): Promise<void> {
  const [outdated] = outdatedFiles();
  if (outdated) {
    throw new Error(`${outdated[0]} does not have the version ${VERSION}. Run deno task release --sync-version`);
  }
  await Deno.mkdir(folder, { recursive: true });
  if (readdirSync(folder).length > 0) throw new Error(`${folder} is not empty`);

  await Deno.writeTextFile(join(folder, "install.yaml"), await installYaml(image));
  await packageChart(image, folder);
  await Deno.writeTextFile(join(folder, "krew-reroll.yaml"), krewManifest(await makeArchives(folder, isDryRun), url));
  const names = readdirSync(folder).sort();
  await Deno.writeTextFile(
    join(folder, "checksums.txt"),
    names.map((name) => `${sha256OfFile(join(folder, name))}  ${name}\n`).join(""),
  );
  console.log(`Wrote into ${folder}:\n${[...names, "checksums.txt"].join("\n")}`);
}

async function main(): Promise<void> {
  const [text, flag] = [{ type: "string" }, { type: "boolean" }] as const;
  const options = {
    "dry-run": flag,
    "sync-version": flag,
    "help": flag,
    "image": text,
    "digest": text,
    "url": text,
    "out": text,
  };
  const { values } = parseArgs({ args: Deno.args, options });
  if (values.help) return console.log(USAGE);
  if (values["sync-version"]) {
    return outdatedFiles().forEach(([path, text]) => Deno.writeTextFileSync(projectPath(path), text));
  }

  const { "dry-run": isDryRun = false, image, digest, url, out } = values;
  if (!isDryRun && !(image && digest && url)) throw new Error(USAGE);
  if (digest && !/^sha256:[0-9a-f]{64}$/.test(digest)) throw new Error("--digest must be sha256: and 64 hex digits");
  const folder = out ? resolve(Deno.env.get("INIT_CWD") ?? ".", out) : projectPath("dist/release");
  if (!out) rmSync(folder, { recursive: true, force: true });
  await release(folder, { repository: image ?? "reroll", digest }, url ?? "https://example.com/reroll", isDryRun);
}

try {
  await main();
} catch (error) {
  console.error(messageOf(error));
  Deno.exit(1);
}
