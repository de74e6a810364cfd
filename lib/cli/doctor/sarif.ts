/** Findings as SARIF 2.1.0, from which GitHub and GitLab annotate a pull request. */

import { isAbsolute } from "node:path";
import { pathToFileURL } from "node:url";
import { VERSION } from "../../base/release.ts";
import { type Finding, nameOf } from "../reports.ts";

const LEVELS = { problem: "error", unchecked: "warning", note: "note" };

function locationsOf(at: string | null) {
  const [, path, line] = /^(.*):(\d+)$/s.exec(at ?? "") ?? [];
  if (!path) return [];
  const uri = isAbsolute(path)
    ? pathToFileURL(path).href
    : path.replace(/^\.\//, "").split(/[\\/]/).map(encodeURIComponent).join("/");
  return [{ physicalLocation: { artifactLocation: { uri }, region: { startLine: Number(line) } } }];
}

export function toSarif(findings: readonly Finding[]): object {
  const rules = [...new Set(findings.map(({ check }) => check))].map((id) => ({ id }));
  const results = findings.map(({ level, check, object, at, message }) => ({
    ruleId: check,
    level: LEVELS[level],
    // SARIF reads square brackets as a link.
    message: { text: (object ? `${nameOf(object)}: ${message}` : message).replace(/[[\]]/g, "\\$&") },
    locations: locationsOf(at),
  }));
  return {
    $schema: "https://json.schemastore.org/sarif-2.1.0.json",
    version: "2.1.0",
    runs: [{ tool: { driver: { name: "reroll", version: VERSION, rules } }, results }],
  };
}
