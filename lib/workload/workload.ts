/** Trims a workload from the API server to what the cache keeps of it, and parses its annotations. */

import type { Version } from "../api/resource_version.ts";
import type { Address, KubeObject, ObjectReference } from "../api/types.ts";
import { dig, listAt, textAt, textsAt } from "../base/json.ts";
import { interner, sharedIfEmpty } from "../base/memory.ts";
import { digestOf } from "../hash/digest.ts";
import { type Overrides, readPolicyOverrides } from "../options/overrides.ts";
import { ROLLOUT_STRATEGY_ANNOTATION, type Settings } from "../options/settings.ts";
import { type ConditionReason, conditionReasonsIn } from "./conditions.ts";
import { type FollowRules, readFollowRules } from "./follow_rules.ts";
import { type Kind, KINDS, ownsBarePods, templateIn } from "./kinds.ts";
import { findMistakes } from "./mistakes.ts";
import { type Pause, readPause } from "./pause.ts";
import type { Progress } from "./progress.ts";
import { MAX_REFERENCES, type Reference } from "./references.ts";
import { mistakeIn, nearestChoice } from "./reload_call.ts";
import { readTemplate, type Template } from "./template.ts";

export const RECORD_ANNOTATION = "reroll.dev/seen";
export const RUN_SUSPENDED_ANNOTATION = "reroll.dev/run-suspended";
export const APPROVE_ANNOTATION = "reroll.dev/approve";
export const DELIVERED_LABEL = "reroll.dev/delivered";
export const REPLACES_ANNOTATION = "reroll.dev/replaces";

/** The fields that only an Argo Rollout has. */
export interface ArgoRolloutFields {
  /** The `rollout-strategy` annotation is "restart": reroll sets `spec.restartAt` instead of changing the template. */
  readonly restart: boolean;
  readonly restartAt: string | undefined;
  /** `spec.workloadRef`: the object whose pod template the Rollout uses instead of its own. */
  readonly workloadRef: { readonly kind: string; readonly name: string } | undefined;
  /** Argo's own hash of the pod template. Only a new one means a new rollout. */
  readonly podHash: string | undefined;
  /** The generation of the `workloadRef` object that the Rollout's status describes. */
  readonly workloadObservedGeneration: number;
}

/** The fields that only a CronJob has. */
export interface CronJobFields {
  readonly suspended: boolean;
  /** `reroll.dev/run-suspended` is "true": reroll starts a Job even while the CronJob is suspended. */
  readonly runSuspended: boolean;
  /** Set if `concurrencyPolicy` allows only one Job at a time. */
  readonly oneAtATime: "Forbid" | "Replace" | undefined;
}

/**
 * One version of a Deployment, StatefulSet, Job or other object with a pod template, trimmed to the fields that reroll
 * uses. It is immutable: each update from the API server produces a new one.
 */
export interface Workload {
  readonly kind: Kind;
  /** The `kind` of the object. Unlike `kind.name`, it is the real name for a custom kind too. */
  readonly kindName: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly version: Version;
  readonly generation: number;
  readonly terminating: boolean;
  /** Whether `metadata.annotations` exists. If not, a JSON Patch must create the map. */
  readonly hasAnnotations: boolean;
  readonly hasLabels: boolean;
  /** In Unix seconds. */
  readonly createdAt: number;
  /** The unparsed record: the text of the `reroll.dev/seen` annotation. */
  readonly stored: string | undefined;
  /** Undefined if the workload follows no source. */
  readonly followRules: FollowRules | undefined;
  /** The policy settings in the workload's own `reroll.dev/NAME` annotations. */
  readonly overrides: Overrides;
  /** The same for its pod template's annotations, which are often all that an operator lets its users write. */
  readonly templateOverrides: Overrides;
  /** Messages for the user about mistakes in the workload's annotations, and how to fix them. */
  readonly mistakes: readonly string[];
  readonly template: Template;
  /** Set once its pods have been read, to their references merged with the pod template's. Ask `referencesOf`. */
  readonly podReferences?: readonly Reference[] | undefined;
  readonly progress: Progress;
  /** The value of the label `reroll.dev/delivered`. */
  readonly delivered?: string | undefined;
  /** The reasons of the conditions that reroll has written into the status, if there are any. */
  readonly conditions?: readonly ConditionReason[] | undefined;
  /** The text of `reroll.dev/approve`. */
  readonly approval?: string | undefined;
  /** The kind of its controller, if this is a Job or that kind is in `--ignored-owner-kinds`. It then follows nothing. */
  readonly ignoredOwner?: string;
  readonly pause?: Pause;
  readonly argo?: ArgoRolloutFields;
  readonly cron?: CronJobFields;
  /** For a workload of bare pods. Without a subresource for its status, each write to that raises its generation. */
  readonly specDigest?: string;
  /** Set if this Job is a spare: the suspended copy that exists while reroll replaces a Job. */
  readonly isSpare?: true;
  /** For an Argo Rollout with a `workloadRef`, the Deployment that `template` comes from. */
  readonly templateOwner?: Workload;
}

export function addressOf({ kind, namespace, name }: Workload): Address {
  return { resource: kind.resource, namespace, name };
}

/** The sources that the workload's pods use, as far as reroll knows. */
export function referencesOf({ podReferences, template }: Workload): readonly Reference[] {
  return podReferences ?? template.references;
}

export function referenceOf({ kind: { resource }, kindName, namespace, name, uid }: Workload): ObjectReference {
  const apiVersion = resource.group ? `${resource.group}/${resource.version}` : resource.version;
  return { apiVersion, kind: kindName, namespace, name, uid };
}

function kindSpecificFields(kind: Kind, object: KubeObject, settings: Settings): Partial<Workload> | undefined {
  const annotations = object.metadata.annotations ?? {};
  switch (kind.name) {
    case "Deployment": {
      const pause = readPause(object, settings);
      return pause && { pause };
    }
    case "Rollout": {
      const name = textAt(object, "spec", "workloadRef", "name");
      const argo: ArgoRolloutFields = {
        restart: annotations[ROLLOUT_STRATEGY_ANNOTATION] === "restart",
        restartAt: textAt(object, "spec", "restartAt"),
        workloadRef: name ? { kind: textAt(object, "spec", "workloadRef", "kind") ?? "", name } : undefined,
        podHash: /^\w{1,64}$/.exec(textAt(object, "status", "currentPodHash") ?? "")?.[0],
        workloadObservedGeneration: Number(dig(object, "status", "workloadObservedGeneration")) || 0,
      };
      return { argo };
    }
    case "CronJob": {
      const cron: CronJobFields = {
        suspended: dig(object, "spec", "suspend") === true,
        runSuspended: (annotations[RUN_SUSPENDED_ANNOTATION] ??
          textAt(templateIn(kind, object), "metadata", "annotations", RUN_SUSPENDED_ANNOTATION)) === "true",
        oneAtATime: (["Forbid", "Replace"] as const).find((policy) =>
          policy === dig(object, "spec", "concurrencyPolicy")
        ),
      };
      return { cron };
    }
    case "Job":
      return REPLACES_ANNOTATION in annotations ? { isSpare: true, followRules: undefined } : undefined;
    case "custom":
      return ownsBarePods(kind) ? { specDigest: digestOf(JSON.stringify(object.spec ?? null)) } : undefined;
    default:
      return undefined;
  }
}

function ifOwnerIsIgnored(
  workloadKind: Kind,
  { metadata }: KubeObject,
  { ignoredOwnerKinds }: Settings,
): Partial<Workload> | undefined {
  const owner = listAt(metadata, "ownerReferences").find((owner) => dig(owner, "controller") === true);
  if (!owner) return undefined;
  const [kind = "", group] = [textAt(owner, "kind"), textAt(owner, "apiVersion")?.split("/")[0]];
  // A roll deletes a Job and runs it again. Only the Job's controller knows whether that work may be repeated. A spare
  // has the owners of the Job that it stands in for, but is reroll's own.
  const isControlledJob = workloadKind === KINDS.Job && metadata.annotations?.[REPLACES_ANNOTATION] === undefined;
  const isIgnored = isControlledJob || ignoredOwnerKinds.includes(kind) ||
    ignoredOwnerKinds.includes(`${kind}.${group}`);
  return isIgnored ? { followRules: undefined, ignoredOwner: kind } : undefined;
}

/** Whether the object is a Job that a CronJob owns. reroll rolls the CronJob, and never such a Job itself. */
export function isRunOfCronJob(kind: Kind, object: KubeObject): boolean {
  return kind === KINDS.Job &&
    listAt(object.metadata, "ownerReferences").some((owner) => textAt(owner, "kind") === "CronJob");
}

const internProgress = interner<Progress>();

/**
 * Trims an object to a `Workload`. Where `cached`, the cache's earlier version of it, has an equal pod template, the
 * result has the same object for it.
 * `followsCached` says that the object is the next version of `cached`, so that an equal generation means an equal spec.
 */
export function readWorkload(
  kind: Kind,
  object: KubeObject,
  settings: Settings,
  cached?: Workload,
  followsCached = false,
): Workload {
  const { namespace = "", name, uid, resourceVersion, generation = 0, deletionTimestamp, annotations, labels } =
    object.metadata;
  const podTemplate = templateIn(kind, object);
  const annotationSets = {
    workload: new Map(textsAt(annotations)),
    template: new Map(textsAt(podTemplate, "metadata", "annotations")),
  };
  const { followRules, problems } = readFollowRules(kind, annotationSets, settings);
  const policy = readPolicyOverrides(annotations);
  const templatePolicy = readPolicyOverrides(Object.fromEntries(annotationSets.template));
  problems.push(...policy.problems, ...templatePolicy.problems.map((problem) => `On the pod template, ${problem}`));
  const choice = nearestChoice(policy.overrides, templatePolicy.overrides);
  // reroll checks the port and the container on each pod, not on the template: a webhook may add them.
  const refusal = choice && mistakeIn(choice, settings.reloadPaths);
  if (refusal) problems.push(`${refusal}; a change restarts the pods instead`);
  // Most watch events are for a write to the status.
  const hasSameSpec = followsCached && generation > 0 && cached?.generation === generation;
  const template = hasSameSpec ? cached.template : readTemplate(podTemplate, cached?.template);
  if (followRules && template.references.length === MAX_REFERENCES) {
    problems.push(
      `The pod template refers to ${MAX_REFERENCES} sources or more: only the first ${MAX_REFERENCES} count`,
    );
  }
  const conditions = conditionReasonsIn(kind, object);
  const workload: Workload = {
    kind,
    kindName: kind.name === "custom" ? textAt(object, "kind") ?? kind.resource.plural : kind.name,
    namespace,
    name,
    uid,
    version: resourceVersion,
    generation,
    terminating: deletionTimestamp !== undefined,
    hasAnnotations: annotations !== undefined,
    hasLabels: labels !== undefined,
    createdAt: Date.parse(object.metadata.creationTimestamp ?? "") / 1000 || 0,
    stored: annotations?.[RECORD_ANNOTATION],
    followRules,
    overrides: policy.overrides,
    templateOverrides: templatePolicy.overrides,
    mistakes: sharedIfEmpty([...problems, ...findMistakes(kind, object, annotationSets, settings)]),
    template,
    progress: internProgress(kind.progress(object)),
    delivered: labels?.[DELIVERED_LABEL],
    conditions: conditions.length > 0 ? conditions : undefined,
    approval: annotations?.[APPROVE_ANNOTATION],
  };
  return Object.assign(workload, kindSpecificFields(kind, object, settings), ifOwnerIsIgnored(kind, object, settings));
}

/** Returns the Argo Rollout with the pod template of the Deployment that its `workloadRef` names. */
export function withTemplateOf(rollout: Workload, templateOwner: Workload): Workload {
  const caughtUp = (rollout.argo?.workloadObservedGeneration ?? 0) >= templateOwner.generation;
  // The Rollout and the Deployment come from separate watches, so reroll cannot order a change of this template against
  // a change of a source. "unknown" stops it from assuming that such a change gave all pods the new data.
  const progress: Progress = {
    ...rollout.progress,
    // Until Argo has seen the Deployment's template, the whole status describes an earlier one.
    observedGeneration: caughtUp ? rollout.progress.observedGeneration : -1,
    replaces: "unknown",
  };
  const { template, templateOverrides } = templateOwner;
  return { ...rollout, template, templateOverrides, progress, templateOwner };
}

/** Whether the pod template has a marker whose hash ends in `marker`, or an Argo Rollout's `restartAt` equals it. */
export function hasMarker({ template, argo }: Workload, marker: string): boolean {
  return template.markers.some(({ hash }) => hash.endsWith(marker)) || argo?.restartAt === marker;
}

/**
 * How reroll received a version of a workload. A watch event reports one change, so its resourceVersion says when that
 * change happened. A read shows only the result of any number of changes.
 */
export type ReadOrigin =
  | { readonly by: "watch" }
  /**
   * A list, a GET or the reply to a write. `startSequence` is the sequence number at which the request began. Every
   * change that the read reveals happened after resourceVersion `since`.
   */
  | { readonly by: "read"; readonly startSequence: number; readonly since: Version };

/** The earliest resourceVersion at which the workload, received at `version`, may have reached its current state. */
export function baselineOf(origin: ReadOrigin, version: Version): Version {
  return origin.by === "watch" ? version : origin.since;
}
