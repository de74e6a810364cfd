/** A pod template, reduced to what it takes to match it, to notice that it changed, and to patch it unread. */

import { dig, isObject, listAt, objectAt, parseOrUndefined, textAt } from "../base/json.ts";
import { compact, interner } from "../base/memory.ts";
import { digestOf } from "../hash/digest.ts";
import { readReferences, type Reference } from "./references.ts";

export const MARKER_ANNOTATION = "reloader.stakater.com/last-reloaded-from";
/** The markers of two templates are compared each with each. Ours are added at the end, so the last ones are kept. */
const MAX_MARKER_VARIABLES = 2000;
const MARKER_VARIABLE = /^STAKATER_[A-Z0-9_]*_(CONFIGMAP|SECRET|SECRETPROVIDERCLASS)$/;

/** What reroll, or Reloader before it, put into a template to roll it. */
export interface Marker {
  readonly hash: string;
  /** Without it, the marker is the annotation. */
  readonly variable?: { readonly name: string; readonly container: number; readonly index: number };
}

export interface Container {
  readonly name: string;
  readonly hasEnv: boolean;
}

export interface Template {
  /** Of everything but the markers. */
  readonly digest: string;
  readonly markers: readonly Marker[];
  readonly containers: readonly Container[];
  readonly references: readonly Reference[];
  readonly hasMetadata: boolean;
  readonly hasAnnotations: boolean;
}

function markerName(variable: unknown): string | undefined {
  const name = textAt(variable, "name");
  return name && MARKER_VARIABLE.test(name) && dig(variable, "valueFrom") === undefined ? name : undefined;
}

function* markersIn(template: unknown): Generator<Marker> {
  const annotation = textAt(template, "metadata", "annotations", MARKER_ANNOTATION);
  if (annotation !== undefined) yield { hash: textAt(parseOrUndefined(annotation), "hash") ?? digestOf(annotation) };
  for (const [container, spec] of listAt(template, "spec", "containers").entries()) {
    for (const [index, variable] of listAt(spec, "env").entries()) {
      const name = markerName(variable);
      if (name) yield { hash: textAt(variable, "value") ?? "", variable: { name, container, index } };
    }
  }
}

/** Reads the same whether a map or list is missing, empty, or holds only markers. */
function digestWithoutMarkers(template: unknown): string {
  const { [MARKER_ANNOTATION]: _marker, ...annotations } = objectAt(template, "metadata", "annotations") ?? {};
  // Some versions of the API server print a null `creationTimestamp` here, and some do not.
  const { annotations: _all, creationTimestamp: _null, ...metadata } = objectAt(template, "metadata") ?? {};
  const { containers: _containers, ...spec } = objectAt(template, "spec") ?? {};
  const containers = listAt(template, "spec", "containers").map((container) => {
    const { env: _env, ...rest } = isObject(container) ? container : {};
    return [rest, listAt(container, "env").filter((variable) => !markerName(variable))];
  });
  return digestOf(JSON.stringify([annotations, metadata, spec, containers]));
}

const sharedContainers = interner<readonly Container[]>();

export function readTemplate(template: unknown): Template {
  return {
    digest: digestWithoutMarkers(template),
    markers: compact(
      [...markersIn(template)].filter(({ variable }, index, all) =>
        !variable || index >= all.length - MAX_MARKER_VARIABLES
      ),
    ),
    containers: sharedContainers(compact(
      listAt(template, "spec", "containers")
        .map((spec) => ({ name: textAt(spec, "name") ?? "", hasEnv: Array.isArray(dig(spec, "env")) })),
    )),
    references: readReferences(dig(template, "spec")),
    hasMetadata: objectAt(template, "metadata") !== undefined,
    hasAnnotations: objectAt(template, "metadata", "annotations") !== undefined,
  };
}

/** Differs between two templates that give different pods. */
export function fingerprint({ digest, markers }: Template): string {
  return [digest, ...markers.map((marker) => marker.hash)].join();
}
