/** The change to a pod template that makes a workload replace its pods, under Reloader's two strategies. */

import { annotate, type Operation } from "../api/json_patch.ts";
import { DIGEST_LENGTH, longDigestOf } from "../hash/digest.ts";
import type { Policy } from "../options/settings.ts";
import { stampOf } from "../record/entry.ts";
import type { Change } from "../record/sources.ts";
import type { SourceRef } from "../source/source.ts";
import { MARKER_ANNOTATION, type Template } from "../workload/template.ts";

const HASH_LENGTH = 40;

export interface Marking {
  /** Relative to the template. */
  readonly operations: readonly Operation[];
  /** One of the hashes that they write, by which the write can be recognised. */
  readonly hash: string;
}

export function variableName({ kind, name }: SourceRef): string {
  return `STAKATER_${name.toUpperCase().replace(/[^A-Z0-9]+/g, "_").replace(/^_/, "")}_${kind.toUpperCase()}`;
}

/** It depends on the marker that it replaces, so the template changes even where the data is back to what it was. */
function hashFor({ id, current }: Change, replaced = ""): string {
  const stamp = stampOf(id, current);
  return stamp + longDigestOf(HASH_LENGTH - DIGEST_LENGTH, stamp, replaced);
}

const containerFor = (template: Template, change: Change): number =>
  change.container < template.containers.length ? change.container : 0;

function byVariables(template: Template, changes: readonly Change[]): Marking {
  const operations: Operation[] = [];
  const given = new Set<number>();
  let hash = "";
  // `a-b` and `a.b` have one variable between them. Either's hash will do, as it always differs from the last.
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
    // In place or at the end: moving a variable could break another's `$(VAR)`.
    if (old?.variable) operations.push({ op: "replace", path: [...env, old.variable.index], value });
    else if (template.containers[container]?.hasEnv || given.has(container)) {
      operations.push({ op: "add", path: [...env, "-"], value });
    } else operations.push({ op: "add", path: env, value: [value] });
    given.add(container);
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

/** `changes` is never empty. */
export function mark(
  template: Template,
  changes: readonly Change[],
  strategy: Policy["reloadStrategy"],
  now: number,
): Marking {
  return strategy === "annotations" ? byAnnotation(template, changes, now) : byVariables(template, changes);
}
