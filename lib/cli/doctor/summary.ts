/** How `doctor` ends, with a cluster or without. */

import { type CommandResult, counted, EXIT, type Line } from "../output.ts";
import { type Finding, nameOf, toned } from "../reports.ts";

export function diagnosis(findings: readonly Finding[], examined: string, notes: readonly string[]): CommandResult {
  const count = (level: Finding["level"]) => findings.filter((found) => found.level === level).length;
  const lines: Line[] = findings.map(({ level, check, object, at, message }) => [
    toned(level),
    at ?? check,
    object ? `${nameOf(object)}: ${message}` : message,
  ]);
  const unchecked = count("unchecked") > 0 ? `, and ${counted(count("unchecked"), "check")} not made` : "";
  lines.push(...lines.length > 0 ? [""] : [], `${counted(count("problem"), "problem")} in ${examined}${unchecked}.`);
  const exit = count("problem") > 0 ? EXIT.found : count("unchecked") > 0 ? EXIT.incomplete : EXIT.ok;
  return { exit, json: { findings }, lines, notes };
}
