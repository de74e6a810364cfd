/**
 * A Job's template is immutable, so it is rolled by deleting it and creating it again.
 * In between it lives on as a spare: a suspended copy under another name, from which any leader can finish the work.
 */

import { tolerating } from "../api/errors.ts";
import { applyTo } from "../api/json_patch.ts";
import { isDnsSubdomain } from "../api/names.ts";
import type { Address, Api, KubeObject } from "../api/types.ts";
import { dig, type JsonObject, objectAt, parseOrUndefined, textAt } from "../base/json.ts";
import { KINDS } from "../workload/kinds.ts";
import { spareName } from "../workload/spare.ts";
import { readTemplate, type Template } from "../workload/template.ts";
import { RECORD_ANNOTATION, REPLACES_ANNOTATION } from "../workload/workload.ts";
import type { Marking } from "./markers.ts";

const GENERATED_LABELS = [
  "controller-uid",
  "job-name",
  "batch.kubernetes.io/controller-uid",
  "batch.kubernetes.io/job-name",
];

const jobs = (namespace: string | undefined, name?: string): Address => ({
  resource: KINDS.Job.resource,
  namespace,
  name,
});

function without(map: JsonObject | undefined, keys: readonly string[]): JsonObject {
  return Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !keys.includes(key)));
}

/** What a spare cannot have for itself, kept in its annotation. */
interface SetAside {
  readonly name: string;
  readonly uid: string;
  readonly finalizers: unknown;
  readonly suspend: unknown;
  readonly ttlSecondsAfterFinished: unknown;
  /** With a selector of the user's own: that, and all the labels of the Job and of its pods. */
  readonly manual: unknown;
}

/** A Job under a new name, less what the server generated for the old one. */
function copyOf(job: KubeObject, metadata: JsonObject, spec: JsonObject, manual?: unknown): JsonObject {
  const template = objectAt(job, "spec", "template");
  const labelsOf = (holder: unknown, kept: string) =>
    dig(manual, kept) ?? without(objectAt(holder, "metadata", "labels"), GENERATED_LABELS);
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { labels: labelsOf(job, "labels"), ownerReferences: job.metadata.ownerReferences, ...metadata },
    spec: {
      ...without(objectAt(job, "spec"), ["selector", "manualSelector"]),
      ...manual !== undefined && { manualSelector: true, selector: dig(manual, "selector") },
      template: {
        ...template,
        metadata: { ...objectAt(template, "metadata"), labels: labelsOf(template, "podLabels") },
      },
      ...spec,
    },
  };
}

function replacementFrom(
  job: KubeObject,
  { name, finalizers, suspend, ttlSecondsAfterFinished, manual }: SetAside,
): JsonObject {
  const annotations = without(job.metadata.annotations, [RECORD_ANNOTATION, REPLACES_ANNOTATION]);
  return copyOf(job, { name, annotations, finalizers }, { suspend, ttlSecondsAfterFinished }, manual);
}

/** Makes the spare. Nothing is deleted yet, and a replacement that the server would refuse fails here. */
export async function createSpare(
  api: Api,
  job: KubeObject,
  mark: (template: Template) => Marking,
): Promise<KubeObject> {
  const { namespace, name, uid, finalizers, labels } = job.metadata;
  const template = dig(job, "spec", "template");
  applyTo(template, mark(readTemplate(template)).operations);
  const setAside: SetAside = {
    name,
    uid,
    finalizers,
    suspend: dig(job, "spec", "suspend"),
    ttlSecondsAfterFinished: dig(job, "spec", "ttlSecondsAfterFinished"),
    manual: dig(job, "spec", "manualSelector") === true
      ? { selector: dig(job, "spec", "selector"), labels, podLabels: dig(template, "metadata", "labels") }
      : undefined,
  };
  // Admission runs before the name is checked, so a conflict means that all else is in order.
  const trial = replacementFrom(job, setAside);
  await tolerating(
    api.request({ ...jobs(namespace), method: "POST", body: trial, query: { dryRun: "All" } }),
    "conflict",
  );

  const annotations = {
    ...without(job.metadata.annotations, [RECORD_ANNOTATION]),
    [REPLACES_ANNOTATION]: JSON.stringify(setAside),
  };
  const spare = copyOf(job, { name: spareName(name, uid), annotations }, {
    suspend: true,
    ttlSecondsAfterFinished: undefined,
  });
  return await tolerating(api.request({ ...jobs(namespace), method: "POST", body: spare }), "conflict") ??
    await api.request({ ...jobs(namespace, spareName(name, uid)), method: "GET" });
}

function setAsideIn({ metadata }: KubeObject): SetAside | undefined {
  const json = parseOrUndefined(metadata.annotations?.[REPLACES_ANNOTATION] ?? "");
  const name = textAt(json, "name");
  const uid = textAt(json, "uid");
  if (!name || !isDnsSubdomain(name) || !uid || metadata.name !== spareName(name, uid)) return undefined;
  const [finalizers, suspend, ttlSecondsAfterFinished, manual] = [
    "finalizers",
    "suspend",
    "ttlSecondsAfterFinished",
    "manual",
  ].map((field) => dig(json, field));
  return { name, uid, finalizers, suspend, ttlSecondsAfterFinished, manual };
}

function remove(api: Api, { metadata: { namespace, name, uid } }: KubeObject): Promise<unknown> {
  const body = { propagationPolicy: "Background", preconditions: { uid } };
  return tolerating(api.request({ ...jobs(namespace, name), method: "DELETE", body }), "not-found", "conflict");
}

export type Replacement =
  | { readonly outcome: "replaced"; readonly job: KubeObject | undefined }
  /** A finalizer keeps the old Job's name taken. */
  | { readonly outcome: "terminating" }
  /** The annotation is not one that reroll wrote, or it names a Job that follows nothing. */
  | { readonly outcome: "not-ours" };

/** Every step may be repeated, by this leader or another. */
export async function replaceFromSpare(
  api: Api,
  spare: KubeObject,
  mayDelete: (job: KubeObject) => boolean,
): Promise<Replacement> {
  const setAside = setAsideIn(spare);
  if (!setAside) return { outcome: "not-ours" };
  const { namespace } = spare.metadata;
  const underTheName = () => tolerating(api.request({ ...jobs(namespace, setAside.name), method: "GET" }), "not-found");

  let job = await underTheName();
  if (job?.metadata.uid === setAside.uid) {
    if (job.metadata.deletionTimestamp) return { outcome: "terminating" };
    if (!mayDelete(job)) return { outcome: "not-ours" };
    await remove(api, job);
    job = await underTheName();
    if (job?.metadata.uid === setAside.uid) return { outcome: "terminating" };
  }
  job ??= await tolerating(
    api.request({ ...jobs(namespace), method: "POST", body: replacementFrom(spare, setAside) }),
    "conflict",
  );
  await remove(api, spare);
  return { outcome: "replaced", job };
}
