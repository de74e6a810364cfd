/**
 * Builds markers: the edits to a pod template that make a workload replace its pods. They have the names and the format
 * of Reloader's two strategies, `env-vars` and `annotations`.
 */

import { annotate, type Operation } from "../api/json_patch.ts";
import { DIGEST_LENGTH, digester } from "../hash/digest.ts";
import type { Policy } from "../options/settings.ts";
import type { Change } from "../record/change.ts";
import { markerPrefixOf } from "../record/entry.ts";
import type { SourceRef } from "../source/source.ts";
import { PINS_ANNOTATION } from "../workload/pins.ts";
import { MARKER_ANNOTATION, type Template } from "../workload/template.ts";

const HASH_LENGTH = 40;
const digestForEndOfHash = digester(HASH_LENGTH - DIGEST_LENGTH);

/** The markers of one roll, as a JSON Patch. */
export interface Marking {
  /** The paths are relative to the pod template. */
  readonly operations: readonly Operation[];
  /** One of the hashes that the operations write. Finding it in the pod template shows that they were applied. */
  readonly hash: string;
}

/** Builds the markers for `changes`, which must not be empty. */
export function mark(
  template: Template,
  changes: readonly Change[],
  strategy: Policy["reloadStrategy"],
  now: number,
): Marking {
  return strategy === "annotations" || strategy === "in-place"
    ? byAnnotation(template, changes, now)
    : byVariables(template, changes);
}

/** Reloader's name for a source's environment variable, such as STAKATER_MY_CONFIG_CONFIGMAP. */
export function variableName({ kind, name }: SourceRef): string {
  return `STAKATER_${name.toUpperCase().replace(/[^A-Z0-9]+/g, "_").replace(/^_/, "")}_${kind.toUpperCase()}`;
}

/**
 * A marker's hash. The first part identifies the source's data and version. The rest also depends on the hash that it
 * replaces, so the pod template changes even if the data is back to an earlier value.
 */
function hashFor({ id, current }: Change, replaced = ""): string {
  const stamp = markerPrefixOf(id, current);
  return stamp + digestForEndOfHash(stamp, replaced);
}

const containerFor = (template: Template, change: Change): number =>
  change.container < template.containers.length ? change.container : 0;

function byVariables(template: Template, changes: readonly Change[]): Marking {
  const operations: Operation[] = [];
  const containersGivenEnv = new Set<number>();
  let hash = "";
  // The sources `a-b` and `a.b` map to the same variable, so keep only one change for it. Either will do, because a new
  // hash always differs from the one that it replaces.
  const distinct = new Map(
    changes.map((change) => [`${containerFor(template, change)} ${variableName(change.cause)}`, change]),
  );
  for (const change of distinct.values()) {
    const container = containerFor(template, change);
    const name = variableName(change.cause);
    const env = ["spec", "containers", container, "env"];
    const old = template.markers.find(({ variable }) => variable?.name === name && variable.container === container);
    hash = hashFor(change, old?.hash);
    const value = { name, value: hash };
    // Replace a variable in place, and add a new one last. Reordering could break a `$(VAR)` reference in another
    // variable.
    if (old?.variable) operations.push({ op: "replace", path: [...env, old.variable.index], value });
    else if (template.containers[container]?.hasEnv || containersGivenEnv.has(container)) {
      operations.push({ op: "add", path: [...env, "-"], value });
    } else operations.push({ op: "add", path: env, value: [value] });
    containersGivenEnv.add(container);
  }
  return { operations, hash };
}

function byAnnotation(template: Template, changes: readonly Change[], now: number): Marking {
  const latest = changes.reduce((a, b) => b.pending.last.sequence > a.pending.last.sequence ? b : a);
  const hash = hashFor(latest, template.markers.find(({ variable }) => !variable)?.hash);
  const text = JSON.stringify({
    type: latest.cause.kind.toUpperCase(),
    name: latest.cause.name,
    namespace: latest.cause.namespace,
    hash,
    containerRefs: [template.containers[containerFor(template, latest)]?.name ?? ""],
    observedAt: Math.floor(now / 1000),
  });
  const operations: Operation[] = template.hasMetadata
    ? annotate(["metadata"], template.hasAnnotations, new Map([[MARKER_ANNOTATION, text]]))
    : [{ op: "add", path: ["metadata"], value: { annotations: { [MARKER_ANNOTATION]: text } } }];
  return { operations, hash };
}

/** Sets or removes `reroll.dev/pins`. `other` are the markers of the same roll, which may add the annotations' map. */
export function pinOperations(template: Template, pins: string | undefined, other?: Marking): Operation[] {
  if (pins === template.pins) return [];
  const addsMap = other?.operations.some(({ path }) => path[0] === "metadata") ?? false;
  return annotate(["metadata"], template.hasAnnotations || addsMap, new Map([[PINS_ANNOTATION, pins]]));
}
