/** Finds the annotation mistakes in one manifest. No API server has validated it, so any field may have any type. */

import type { KubeObject } from "../../api/types.ts";
import { dig, objectAt, textAt, textsAt } from "../../base/json.ts";
import { quote } from "../../base/text.ts";
import { readPolicyOverrides } from "../../options/overrides.ts";
import type { Settings } from "../../options/settings.ts";
import { SOURCE_KINDS } from "../../source/source.ts";
import type { Kind } from "../../workload/kinds.ts";
import { findSourceMistakes } from "../../workload/mistakes.ts";
import { readWorkload } from "../../workload/workload.ts";
import { type Finding, finding } from "../reports.ts";
import { everyKind } from "../target.ts";
import type { Manifest } from "./manifests.ts";

/** Matches the annotation and label keys of Reloader, reroll and Wave. */
const CONTROLLER_KEYS = /reloader\.stakater\.com\/|^reroll\.dev\/|^wave\.pusher\.com\//;

/** A manifest names its Kind, but a custom kind is configured by its plural. So this tries the usual plural endings. */
function kindOf(object: unknown, settings: Settings): Kind | undefined {
  const group = textAt(object, "apiVersion")?.split("/")[0];
  const stem = textAt(object, "kind")?.toLowerCase().replace(/y$/, "") ?? "";
  return everyKind(settings).find(({ resource }) =>
    (group ?? resource.group) === resource.group &&
    ["s", "es", "ys", "ies"].some((end) => stem + end === resource.plural)
  );
}

/**
 * Finds the controller's annotations and labels whose value is not a string. YAML reads an unquoted `true` or `5` as a
 * boolean or a number, and the API server then rejects the whole object.
 */
function* nonStringValues(metadata: unknown, settings: Settings): Generator<string> {
  const entries = ["annotations", "labels"].flatMap((field) => Object.entries(objectAt(metadata, field) ?? {}));
  for (const [key, value] of entries) {
    if (typeof value === "string" || value === null) continue;
    if (!CONTROLLER_KEYS.test(key) && !Object.values(settings).includes(key)) continue;
    const fix = typeof value === "object"
      ? "write one string, with commas between the names"
      : `write "${value}", in quotes`;
    yield `${quote(key)} has a value that is not a string, which the API server refuses: ${fix}`;
  }
}

export function lint({ object: raw, at }: Manifest, settings: Settings): Finding[] {
  const kind = textAt(raw, "kind") ?? "";
  const name = textAt(raw, "metadata", "name") ?? textAt(raw, "metadata", "generateName") ?? "";
  const namespace = textAt(raw, "metadata", "namespace") ?? "";
  const texts = (field: string) => Object.fromEntries(textsAt(raw, "metadata", field));
  const metadata = { name, namespace, uid: "", resourceVersion: "0", annotations: texts("annotations") };
  const object: KubeObject = { ...raw, metadata: { ...objectAt(raw, "metadata"), ...metadata, managedFields: [] } };
  const workloadKind = kindOf(raw, settings);

  const mistakes = [...nonStringValues(raw.metadata, settings)];
  if (workloadKind) {
    mistakes.push(...nonStringValues(dig(raw, ...workloadKind.templatePath, "metadata"), settings));
    mistakes.push(...readWorkload(workloadKind, object, settings).mistakes);
  }
  if (SOURCE_KINDS.some((source) => source === kind)) mistakes.push(...findSourceMistakes(object, settings));
  if (kind === "Namespace") mistakes.push(...readPolicyOverrides(metadata.annotations).problems);
  return mistakes.map((mistake) => ({ ...finding("problem", "annotation", { kind, namespace, name }, mistake), at }));
}
