/** The version stands in deno.json. Helm and kustomize cannot read it there, so their two files get it from here. */
import config from "../../deno.json" with { type: "json" };
import { projectPath } from "../project.ts";

const COPIES = {
  "manifests/chart/Chart.yaml": /(?<=^(?:version|appVersion): ).+/gm,
  "manifests/base/deployment.yaml": /(?<=image: reroll:).+/g,
};

/** The files that have another version, each with the text that it should have. */
export function outdatedFiles(): [path: string, text: string][] {
  return Object.entries(COPIES).flatMap(([path, pattern]) => {
    const text = Deno.readTextFileSync(projectPath(path));
    const updated = text.replace(pattern, config.version);
    return updated === text ? [] : [[path, updated]];
  });
}
