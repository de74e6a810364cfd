/** Trims a pod template to what the cache keeps of it. */

import { dig, isObject, listAt, objectAt, parseOrUndefined, textAt } from "../base/json.ts";
import { interner, sharedIfEmpty } from "../base/memory.ts";
import { digestOf } from "../hash/digest.ts";
import { PINS_ANNOTATION, pinsIn, pinsMarker } from "./pins.ts";
import { readReferences, type Reference } from "./references.ts";

export const MARKER_ANNOTATION = "reloader.stakater.com/last-reloaded-from";
/**
 * A limit, because comparing the markers of two templates takes quadratic time. reroll appends its variables, so the
 * last ones are kept.
 */
const MAX_MARKER_VARIABLES = 2000;
const MARKER_VARIABLE = /^STAKATER_[A-Z0-9_]*_(CONFIGMAP|SECRET|SECRETPROVIDERCLASS)$/;

/** An environment variable or annotation that reroll or Reloader put into a pod template to roll the workload. */
export interface Marker {
  readonly hash: string;
  /** Where the variable is: the index of its container, and its index in `env`. Missing for the annotation. */
  readonly variable?: { readonly name: string; readonly container: number; readonly index: number };
}

export interface Container {
  readonly name: string;
  /** Whether the container has an `env` list. If not, a JSON Patch must create the list. */
  readonly hasEnv: boolean;
}

/**
 * What reroll keeps of a pod template: enough to find its sources, to notice that it changed, and to patch it without
 * reading the workload again.
 */
export interface Template {
  /** A digest of the whole template except its markers. */
  readonly digest: string;
  readonly markers: readonly Marker[];
  readonly containers: readonly Container[];
  readonly references: readonly Reference[];
  /** This and `hasAnnotations` tell a JSON Patch which maps it must create before it adds the marker annotation. */
  readonly hasMetadata: boolean;
  readonly hasAnnotations: boolean;
  /** The text of `reroll.dev/pins`. */
  readonly pins?: string;
  /** Set with `pins`: a digest of the pod spec without its markers. */
  readonly spec?: string;
}

function markerName(variable: unknown): string | undefined {
  if (!isObject(variable) || typeof variable.name !== "string" || variable.valueFrom !== undefined) return undefined;
  return MARKER_VARIABLE.test(variable.name) ? variable.name : undefined;
}

export function* markersIn(template: unknown): Generator<Marker> {
  const annotation = textAt(template, "metadata", "annotations", MARKER_ANNOTATION);
  if (annotation !== undefined) yield { hash: textAt(parseOrUndefined(annotation), "hash") ?? digestOf(annotation) };
  const pins = pinsIn(template);
  if (pins !== undefined) yield { hash: pinsMarker(pins) };
  for (const [container, spec] of listAt(template, "spec", "containers").entries()) {
    const env = listAt(spec, "env");
    for (let index = 0; index < env.length; index++) {
      const name = markerName(env[index]);
      if (name) yield { hash: textAt(env[index], "value") ?? "", variable: { name, container, index } };
    }
  }
}

/** Gives the same digest whether `annotations` or `env` is missing, is empty, or has only markers. */
function digestWithoutMarkers(template: unknown): string {
  const { [MARKER_ANNOTATION]: _marker, [PINS_ANNOTATION]: _pins, ...annotations } =
    objectAt(template, "metadata", "annotations") ?? {};
  // Leave out `creationTimestamp`: some versions of the API server return it as null here, and others omit it.
  const { annotations: _all, creationTimestamp: _null, ...metadata } = objectAt(template, "metadata") ?? {};
  return digestOf(JSON.stringify([annotations, metadata, ...specWithoutMarkers(template)]));
}

/**
 * It leaves out the template's metadata, so a chart's checksum or `kubectl rollout restart` does not change it. The
 * order of fields does not count, because a ControllerRevision has them in another order than its workload.
 */
export function specDigestOf(template: unknown): string {
  return digestOf(JSON.stringify(specWithoutMarkers(template), withSortedFields));
}

function withSortedFields(_name: string, value: unknown): unknown {
  return isObject(value) ? Object.fromEntries(Object.keys(value).sort().map((name) => [name, value[name]])) : value;
}

function specWithoutMarkers(template: unknown): unknown[] {
  const { containers: _containers, ...spec } = objectAt(template, "spec") ?? {};
  const containers = listAt(template, "spec", "containers").map((container) => {
    const { env: _env, ...rest } = isObject(container) ? container : {};
    return [rest, listAt(container, "env").filter((variable) => !markerName(variable))];
  });
  return [spec, containers];
}

const internContainers = interner<readonly Container[]>();

/** The checks and the clean-up of copies tell by a template's identity whether it has changed. */
function keepIfEqual(cached: Template | undefined, fresh: Template): Template {
  const isEqual = cached?.digest === fresh.digest && cached.pins === fresh.pins &&
    cached.hasMetadata === fresh.hasMetadata && cached.hasAnnotations === fresh.hasAnnotations &&
    JSON.stringify([cached.markers, cached.containers]) === JSON.stringify([fresh.markers, fresh.containers]);
  return isEqual ? cached : fresh;
}

/** Trims a pod template. Returns `cached`, the cache's earlier version of it, if the template has not changed. */
export function readTemplate(template: unknown, cached?: Template): Template {
  const pins = pinsIn(template);
  const digest = digestWithoutMarkers(template);
  const trimmed = {
    digest,
    markers: sharedIfEmpty(
      [...markersIn(template)].filter(({ variable }, index, all) =>
        !variable || index >= all.length - MAX_MARKER_VARIABLES
      ),
    ),
    containers: internContainers(
      listAt(template, "spec", "containers")
        .map((spec) => ({ name: textAt(spec, "name") ?? "", hasEnv: Array.isArray(dig(spec, "env")) })),
    ),
    references: cached?.digest === digest ? cached.references : readReferences(dig(template, "spec")),
    hasMetadata: objectAt(template, "metadata") !== undefined,
    hasAnnotations: objectAt(template, "metadata", "annotations") !== undefined,
  };
  if (pins === undefined) return keepIfEqual(cached, trimmed);
  return keepIfEqual(cached, {
    ...trimmed,
    pins,
    spec: cached?.digest === digest && cached.spec || specDigestOf(template),
  });
}

/** Identifies a template including its markers. It differs between two templates that produce different pods. */
export function fingerprint({ digest, markers }: Template): string {
  return [digest, ...markers.map((marker) => marker.hash)].join();
}
