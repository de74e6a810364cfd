import type { Report, Subject } from "../occurrence.ts";
import type { Finding } from "../record/state.ts";
import { RECORD_ANNOTATION } from "../workload/workload.ts";

/** An undo or a `kubectl replace` alters the record once. Only a writer that keeps at it is worth a Warning. */
const WARN_FROM_ALTERATION = 3;

/** Reports what another writer has done to a workload, for the nth time in a row. */
export function tellOf(finding: Finding, workload: Subject, times: number, report: Report): void {
  switch (finding.type) {
    case "superseded":
      return report({ type: "superseded", workload, causes: finding.causes });
    case "reverted": {
      const message =
        "Another writer took reroll's change back before its rollout had finished, so pods may still run on old data. " +
        "It will not be written again. If an operator owns this template, set reroll.dev/reload-strategy: evict.";
      return report({ type: "warning", workload, reason: "Reverted", message });
    }
    case "recordAltered": {
      if (times < WARN_FROM_ALTERATION) return;
      const message = `Another writer keeps removing or altering ${RECORD_ANNOTATION}. ` +
        "Make it ignore that annotation, or set reroll.dev/state: memory.";
      return report({ type: "warning", workload, reason: "RecordAltered", message });
    }
  }
}
