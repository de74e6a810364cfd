/** The annotation mistakes of one manifest, which no API server has checked. */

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

const OUR_KEYS = /reloader\.stakater\.com\/|^reroll\.dev\/|^wave\.pusher\.com\//;

function kindOf(object: unknown, settings: Settings): Kind | undefined {
  const group = textAt(object, "apiVersion")?.split("/")[0];
  const stem = textAt(object, "kind")?.toLowerCase().replace(/y$/, "") ?? "";
  return everyKind(settings).find(({ resource }) =>
    (group ?? resource.group) === resource.group &&
    ["s", "es", "ys", "ies"].some((end) => stem + end === resource.plural)
  );
}

/** YAML reads a bare `true` or `5` as no text, and the API server then refuses the whole object. */
function* unquoted(metadata: unknown, settings: Settings): Generator<string> {
  const entries = ["annotations", "labels"].flatMap((field) => Object.entries(objectAt(metadata, field) ?? {}));
  for (const [key, value] of entries) {
    if (typeof value === "string" || value === null) continue;
    if (!OUR_KEYS.test(key) && !Object.values(settings).includes(key)) continue;
    const fix = typeof value === "object" ? "write one text, with commas between names" : `write "${value}", in quotes`;
    yield `${quote(key)} has a value that is not text, which the API server refuses: ${fix}`;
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

  const mistakes = [...unquoted(raw.metadata, settings)];
  if (workloadKind) {
    mistakes.push(...unquoted(dig(raw, ...workloadKind.templatePath, "metadata"), settings));
    mistakes.push(...readWorkload(workloadKind, object, settings).mistakes);
  }
  if (SOURCE_KINDS.some((source) => source === kind)) mistakes.push(...findSourceMistakes(object, settings));
  if (kind === "Namespace") mistakes.push(...readPolicyOverrides(metadata.annotations).problems);
  return mistakes.map((mistake) => ({ ...finding("problem", "annotation", { kind, namespace, name }, mistake), at }));
}
