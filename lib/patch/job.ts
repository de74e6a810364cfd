/**
 * Rolls a Job. Its pod template is immutable, so reroll deletes the Job and creates it again. First it creates a spare:
 * a suspended copy under another name. If the process dies after the deletion, any leader can create the Job from the
 * spare.
 */

import type { V1DeleteOptions, V1Job, V1JobSpec, V1LabelSelector, V1ObjectMeta } from "@kubernetes/client-node";
import { ignoringFailures } from "../api/errors.ts";
import { applyTo } from "../api/json_patch.ts";
import { isDnsSubdomain } from "../api/names.ts";
import type { Address, Api, KubeObject } from "../api/types.ts";
import { parseOrUndefined, textAt } from "../base/json.ts";
import { KINDS } from "../workload/kinds.ts";
import { spareName } from "../workload/spare.ts";
import { readTemplate, type Template } from "../workload/template.ts";
import { RECORD_ANNOTATION, REPLACES_ANNOTATION } from "../workload/workload.ts";
import type { Marking } from "./markers.ts";

/** The labels that the API server derives from a Job's name and uid. A copy must get its own. */
const GENERATED_LABELS = [
  "controller-uid",
  "job-name",
  "batch.kubernetes.io/controller-uid",
  "batch.kubernetes.io/job-name",
];

/** The fields of the original Job that its spare must not share. The spare keeps them as JSON in an annotation. */
interface OriginalFields {
  readonly name: string;
  readonly uid: string;
  readonly finalizers: string[] | undefined;
  readonly suspend: boolean | undefined;
  readonly ttlSecondsAfterFinished: number | undefined;
  readonly manual: ManualSelector | undefined;
}

/** For a Job with `manualSelector: true`: its selector, and all the labels of the Job and of its pod template. */
interface ManualSelector {
  readonly selector: V1LabelSelector | undefined;
  readonly labels: V1ObjectMeta["labels"];
  readonly podLabels: V1ObjectMeta["labels"];
}

/** The result of trying to replace a Job from its spare. */
export type Replacement =
  /** `job` is undefined if someone else created it at the same moment. */
  | { readonly outcome: "replaced"; readonly job: KubeObject | undefined }
  /** The old Job has been deleted, but a finalizer keeps it, and so its name is still taken. */
  | { readonly outcome: "terminating" }
  /** The spare's annotation is not one that reroll wrote, or it names a Job that `mayDelete` refused. */
  | { readonly outcome: "stray-spare" };

/**
 * Creates the Job's spare, with the markers in its pod template, or returns the Job that already has the spare's name.
 * If the API server would reject the new Job, this throws while nothing has been deleted yet.
 */
export async function createSpare(
  api: Api,
  job: KubeObject,
  mark: (template: Template) => Marking,
): Promise<KubeObject> {
  const { namespace, name, uid, finalizers, labels } = job.metadata;
  const { template, suspend, ttlSecondsAfterFinished, manualSelector, selector } = specOf(job);
  applyTo(template, mark(readTemplate(template)).operations);
  const manual = manualSelector ? { selector, labels, podLabels: template.metadata?.labels } : undefined;
  const original: OriginalFields = { name, uid, finalizers, suspend, ttlSecondsAfterFinished, manual };
  // Create the new Job as a dry run. The old Job still has the name, so a conflict is expected. The API server checks
  // the name after admission, so a conflict means that the new Job is otherwise acceptable.
  await ignoringFailures(
    api.request({ ...jobs(namespace), method: "POST", body: replacementFrom(job, original), query: { dryRun: "All" } }),
    "conflict",
  );

  const annotations = {
    ...without(job.metadata.annotations, [RECORD_ANNOTATION]),
    [REPLACES_ANNOTATION]: JSON.stringify(original),
  };
  const spare = copyOf(job, { name: spareName(name, uid), annotations }, {
    suspend: true,
    ttlSecondsAfterFinished: undefined,
  });
  return await ignoringFailures(api.request({ ...jobs(namespace), method: "POST", body: spare }), "conflict") ??
    await api.request({ ...jobs(namespace, spareName(name, uid)), method: "GET" });
}

/**
 * Deletes the old Job, creates the new one from the spare, and deletes the spare.
 * Each request is safe to repeat, so this leader or another can call this again after an interruption.
 */
export async function replaceFromSpare(
  api: Api,
  spare: KubeObject,
  mayDelete: (job: KubeObject) => boolean,
): Promise<Replacement> {
  const original = originalFieldsIn(spare);
  if (!original) return { outcome: "stray-spare" };
  const { namespace } = spare.metadata;
  const getJob = () => ignoringFailures(api.request({ ...jobs(namespace, original.name), method: "GET" }), "not-found");

  let job = await getJob();
  if (job?.metadata.uid === original.uid) {
    if (job.metadata.deletionTimestamp) return { outcome: "terminating" };
    if (!mayDelete(job)) return { outcome: "stray-spare" };
    await deleteJob(api, job);
    job = await getJob();
    if (job?.metadata.uid === original.uid) return { outcome: "terminating" };
  }
  job ??= await ignoringFailures(
    api.request({ ...jobs(namespace), method: "POST", body: replacementFrom(spare, original) }),
    "conflict",
  );
  await deleteJob(api, spare);
  return { outcome: "replaced", job };
}

/** Reads a spare's annotation. Undefined unless it names the Job from which the spare's own name is derived. */
function originalFieldsIn({ metadata }: KubeObject): OriginalFields | undefined {
  const json = parseOrUndefined(metadata.annotations?.[REPLACES_ANNOTATION] ?? "");
  const name = textAt(json, "name");
  const uid = textAt(json, "uid");
  if (!name || !isDnsSubdomain(name) || !uid || metadata.name !== spareName(name, uid)) return undefined;
  // The other fields are not checked here. They only go into the new Job, which the API server validates.
  return json as OriginalFields;
}

/** The Job to create under the original name. `job` is the original or its spare. */
function replacementFrom(job: KubeObject, original: OriginalFields): V1Job {
  const { name, finalizers, suspend, ttlSecondsAfterFinished, manual } = original;
  const annotations = without(job.metadata.annotations, [RECORD_ANNOTATION, REPLACES_ANNOTATION]);
  return copyOf(job, { name, annotations, finalizers }, { suspend, ttlSecondsAfterFinished }, manual);
}

/**
 * A copy of `job` to create, with the fields in `metadata` and `spec` overridden. Its selector and generated labels
 * are left for the API server to fill in, unless `manual` gives them.
 */
function copyOf(job: KubeObject, metadata: V1ObjectMeta, spec: Partial<V1JobSpec>, manual?: ManualSelector): V1Job {
  const { selector: _selector, manualSelector: _manualSelector, template, ...otherFields } = specOf(job);
  const labels = manual?.labels ?? without(job.metadata.labels, GENERATED_LABELS);
  const podLabels = manual?.podLabels ?? without(template.metadata?.labels, GENERATED_LABELS);
  return {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: { labels, ownerReferences: job.metadata.ownerReferences, ...metadata },
    spec: {
      ...otherFields,
      ...manual !== undefined && { manualSelector: true, selector: manual?.selector },
      template: { ...template, metadata: { ...template.metadata, labels: podLabels } },
      ...spec,
    },
  };
}

function deleteJob(api: Api, { metadata: { namespace, name, uid } }: KubeObject): Promise<unknown> {
  const body: V1DeleteOptions = { propagationPolicy: "Background", preconditions: { uid } };
  return ignoringFailures(api.request({ ...jobs(namespace, name), method: "DELETE", body }), "not-found", "conflict");
}

/** The API server validates every Job that it stores, so the spec has this shape. */
function specOf(job: KubeObject): V1JobSpec {
  return job.spec as V1JobSpec;
}

function jobs(namespace: string | undefined, name?: string): Address {
  return { resource: KINDS.Job.resource, namespace, name };
}

function without(map: Record<string, string> | undefined, keys: readonly string[]): Record<string, string> {
  return Object.fromEntries(Object.entries(map ?? {}).filter(([key]) => !keys.includes(key)));
}
