/** A workload, trimmed to what decisions need. */

import type { Version } from "../api/resource_version.ts";
import type { Address, KubeObject, ObjectReference } from "../api/types.ts";
import { dig, listAt, objectAt, textAt, textsAt } from "../base/json.ts";
import { compact, interner } from "../base/memory.ts";
import { readPolicyOverrides } from "../options/overrides.ts";
import { type Policy, ROLLOUT_STRATEGY_ANNOTATION, type Settings } from "../options/settings.ts";
import { type FollowRules, readFollowRules } from "./follow_rules.ts";
import { type Kind, KINDS } from "./kinds.ts";
import { findMistakes } from "./mistakes.ts";
import { type Pause, readPause } from "./pause.ts";
import type { Progress } from "./progress.ts";
import { MAX_REFERENCES } from "./references.ts";
import { readTemplate, type Template } from "./template.ts";

export const RECORD_ANNOTATION = "reroll.dev/seen";
export const RUN_SUSPENDED_ANNOTATION = "reroll.dev/run-suspended";
export const REPLACES_ANNOTATION = "reroll.dev/replaces";

export interface Argo {
  readonly restart: boolean;
  readonly restartAt: string | undefined;
  /** The object that holds the template in the Rollout's stead. */
  readonly workloadRef: { readonly kind: string; readonly name: string } | undefined;
  readonly workloadObservedGeneration: number;
}

export interface Cron {
  readonly suspended: boolean;
  readonly runSuspended: boolean;
  readonly forbidsConcurrency: boolean;
}

export interface Workload {
  readonly kind: Kind;
  readonly kindName: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly version: Version;
  readonly generation: number;
  readonly terminating: boolean;
  readonly hasAnnotations: boolean;
  /** The record's text. */
  readonly stored: string | undefined;
  /** None where it asks to follow nothing. */
  readonly followRules: FollowRules | undefined;
  readonly overrides: Partial<Policy>;
  /** What is wrong with its annotations, each with its fix. */
  readonly mistakes: readonly string[];
  readonly template: Template;
  readonly progress: Progress;
  readonly pause?: Pause;
  readonly argo?: Argo;
  readonly cron?: Cron;
  /** Set on the suspended copy that stands in for a Job while that is being replaced. */
  readonly isSpare?: true;
  /** The Deployment that `template` belongs to, where it is not the workload's own. */
  readonly templateOwner?: Workload;
}

export function addressOf({ kind, namespace, name }: Workload): Address {
  return { resource: kind.resource, namespace, name };
}

export function referenceOf({ kind: { resource }, kindName, namespace, name, uid }: Workload): ObjectReference {
  const apiVersion = resource.group ? `${resource.group}/${resource.version}` : resource.version;
  return { apiVersion, kind: kindName, namespace, name, uid };
}

function particulars(kind: Kind, object: KubeObject, settings: Settings): Partial<Workload> | undefined {
  const annotations = object.metadata.annotations ?? {};
  switch (kind.name) {
    case "Deployment": {
      const pause = readPause(object, settings);
      return pause && { pause };
    }
    case "Rollout": {
      const name = textAt(object, "spec", "workloadRef", "name");
      const argo: Argo = {
        restart: annotations[ROLLOUT_STRATEGY_ANNOTATION] === "restart",
        restartAt: textAt(object, "spec", "restartAt"),
        workloadRef: name ? { kind: textAt(object, "spec", "workloadRef", "kind") ?? "", name } : undefined,
        workloadObservedGeneration: Number(dig(object, "status", "workloadObservedGeneration")) || 0,
      };
      return { argo };
    }
    case "CronJob": {
      const cron: Cron = {
        suspended: dig(object, "spec", "suspend") === true,
        runSuspended: annotations[RUN_SUSPENDED_ANNOTATION] === "true",
        forbidsConcurrency: textAt(object, "spec", "concurrencyPolicy") === "Forbid",
      };
      return { cron };
    }
    case "Job":
      return REPLACES_ANNOTATION in annotations ? { isSpare: true, followRules: undefined } : undefined;
    default:
      return undefined;
  }
}

/** A CronJob's Jobs are its runs, and never workloads of their own. */
export function isRunOfCronJob(kind: Kind, object: KubeObject): boolean {
  return kind === KINDS.Job &&
    listAt(object.metadata, "ownerReferences").some((owner) => textAt(owner, "kind") === "CronJob");
}

const sharedProgress = interner<Progress>();
const sharedNamespace = interner<string>();

export function readWorkload(kind: Kind, object: KubeObject, settings: Settings): Workload {
  const { namespace = "", name, uid, resourceVersion, generation = 0, deletionTimestamp, annotations } =
    object.metadata;
  const podTemplate = objectAt(object, ...kind.templatePath);
  const places = {
    workload: new Map(textsAt(annotations)),
    template: new Map(textsAt(podTemplate, "metadata", "annotations")),
  };
  const { followRules, problems } = readFollowRules(kind, places, settings);
  const policy = readPolicyOverrides(annotations);
  const template = readTemplate(podTemplate);
  if (followRules && template.references.length === MAX_REFERENCES) {
    problems.push(
      `The pod template refers to ${MAX_REFERENCES} sources or more: only the first ${MAX_REFERENCES} count`,
    );
  }
  const workload: Workload = {
    kind,
    kindName: kind.name === "custom" ? textAt(object, "kind") ?? kind.resource.plural : kind.name,
    namespace: sharedNamespace(namespace),
    name,
    uid,
    version: resourceVersion,
    generation,
    terminating: deletionTimestamp !== undefined,
    hasAnnotations: annotations !== undefined,
    stored: annotations?.[RECORD_ANNOTATION],
    followRules,
    overrides: policy.overrides,
    mistakes: compact([...problems, ...policy.problems, ...findMistakes(kind, object, places, settings)]),
    template,
    progress: sharedProgress(kind.progress(object)),
  };
  return Object.assign(workload, particulars(kind, object, settings));
}

/** An Argo Rollout, with the template that it takes from a Deployment. */
export function withTemplateOf(rollout: Workload, templateOwner: Workload): Workload {
  const caughtUp = (rollout.argo?.workloadObservedGeneration ?? 0) >= templateOwner.generation;
  // Two objects have two streams of versions, so a change of that template proves no order.
  const progress: Progress = { ...rollout.progress, complete: rollout.progress.complete && caughtUp, replaces: "some" };
  return { ...rollout, template: templateOwner.template, progress, templateOwner };
}

/** Whether the workload still has the marker, or the time of restart, that ends in this text. */
export function carries({ template, argo }: Workload, marker: string): boolean {
  return template.markers.some(({ hash }) => hash.endsWith(marker)) || argo?.restartAt === marker;
}

/** How a state of a workload came to be seen, which decides what it proves about order. */
export type ReadOrigin =
  | { readonly by: "watch" }
  /** A list, a GET or the reply to a write. Whatever it shows came about after version `since`. */
  | { readonly by: "read"; readonly startSequence: number; readonly since: Version };

/** The version since which a workload that was sighted at `version` may have been as it is. */
export function baselineOf(origin: ReadOrigin, version: Version): Version {
  return origin.by === "watch" ? version : origin.since;
}
