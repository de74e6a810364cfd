/** The chart and `install.yaml` of a release. Both name its image. */
import { cpSync } from "node:fs";
import { join } from "node:path";
import { parseDocument, stringify } from "yaml";
import { VERSION } from "../../lib/base/release.ts";
import { tempDir } from "../at_exit.ts";
import { run } from "../child.ts";
import { findProgram } from "../programs/find.ts";
import { projectPath } from "../project.ts";

export interface Image {
  readonly repository: string;
  readonly digest?: string | undefined;
}

function copyOfManifests() {
  const copy = tempDir("manifests");
  cpSync(projectPath("manifests"), copy.path, { recursive: true });
  return copy;
}

export async function installYaml({ repository, digest }: Image): Promise<string> {
  using copy = copyOfManifests();
  const images = [{ name: "reroll", newName: repository, newTag: VERSION, digest }];
  await Deno.writeTextFile(join(copy.path, "kustomization.yaml"), stringify({ resources: ["base"], images }));
  return await run(await findProgram("kustomize"), ["build", copy.path]);
}

/** The digest stays out of the chart's values: it would win over a tag that a user sets. */
export async function packageChart({ repository }: Image, folder: string): Promise<void> {
  using copy = copyOfManifests();
  const file = join(copy.path, "chart/values.yaml");
  const values = parseDocument(await Deno.readTextFile(file));
  values.setIn(["image", "repository"], repository);
  await Deno.writeTextFile(file, values.toString());
  await run(await findProgram("helm"), ["package", join(copy.path, "chart"), `--destination=${folder}`]);
}
