/** Reads the progress of a rollout from a workload's spec and status. Each kind reports it differently. */

import { dig, listAt, numberAt, textAt } from "../base/json.ts";

/** The state of a workload's rollout, in the same form for every kind. */
export interface Progress {
  /** The generation that the status describes. Infinity for a Job, a CronJob, or a custom kind that reports none. */
  readonly observedGeneration: number;
  /** Every pod that the update strategy replaces is updated and available. */
  readonly complete: boolean;
  /** The workload's own controller reports that the rollout failed. */
  readonly failed: boolean;
  readonly paused: boolean;
  /**
   * Which pods the workload's controller replaces when the pod template changes. "some" also covers the cases where
   * reroll cannot be sure that it replaces all.
   */
  readonly replaces: "all" | "some" | "none";
  /** The desired number of pods, if known. */
  readonly replicas: number | undefined;
}

const statusCount = (object: unknown, field: string): number => numberAt(object, "status", field) ?? 0;
const desiredReplicas = (object: unknown): number => numberAt(object, "spec", "replicas") ?? 1;
const isPaused = (object: unknown): boolean => dig(object, "spec", "paused") === true;
const isOnDelete = (object: unknown): boolean => textAt(object, "spec", "updateStrategy", "type") === "OnDelete";

function condition(object: unknown, type: string): unknown {
  return listAt(object, "status", "conditions").find((entry) => textAt(entry, "type") === type);
}

export function deploymentProgress(object: unknown): Progress {
  const replicas = desiredReplicas(object);
  const updated = statusCount(object, "updatedReplicas");
  return {
    observedGeneration: statusCount(object, "observedGeneration"),
    complete: updated >= replicas && statusCount(object, "replicas") <= updated &&
      statusCount(object, "availableReplicas") >= replicas,
    failed: textAt(condition(object, "Progressing"), "reason") === "ProgressDeadlineExceeded",
    paused: isPaused(object),
    replaces: "all",
    replicas,
  };
}

export function statefulSetProgress(object: unknown): Progress {
  const replicas = desiredReplicas(object);
  const partition = numberAt(object, "spec", "updateStrategy", "rollingUpdate", "partition") ?? 0;
  return {
    observedGeneration: statusCount(object, "observedGeneration"),
    complete: statusCount(object, "updatedReplicas") >= replicas - partition &&
      statusCount(object, "readyReplicas") >= replicas,
    failed: false,
    paused: false,
    replaces: isOnDelete(object) ? "none" : partition > 0 ? "some" : "all",
    replicas,
  };
}

export function daemonSetProgress(object: unknown): Progress {
  const nodes = numberAt(object, "status", "desiredNumberScheduled");
  return {
    observedGeneration: statusCount(object, "observedGeneration"),
    complete:
      Math.min(statusCount(object, "updatedNumberScheduled"), statusCount(object, "numberAvailable")) >= (nodes ?? 0),
    failed: false,
    paused: false,
    replaces: isOnDelete(object) ? "none" : "all",
    replicas: statusCount(object, "observedGeneration") > 0 ? nodes : undefined,
  };
}

export function deploymentConfigProgress(object: unknown): Progress {
  const triggers = dig(object, "spec", "triggers");
  const automatic = !Array.isArray(triggers) || triggers.some((trigger) => textAt(trigger, "type") === "ConfigChange");
  return { ...deploymentProgress(object), replaces: automatic ? "all" : "none" };
}

export function rolloutProgress(object: unknown): Progress {
  const phase = textAt(object, "status", "phase");
  const restartAt = textAt(object, "spec", "restartAt");
  const restarting = restartAt !== undefined && textAt(object, "status", "restartedAt") !== restartAt;
  return {
    // Argo Rollouts writes `observedGeneration` as a string.
    observedGeneration: Number(dig(object, "status", "observedGeneration")) || 0,
    complete: phase === "Healthy" && !restarting,
    failed: phase === "Degraded",
    paused: isPaused(object),
    replaces: "all",
    replicas: desiredReplicas(object),
  };
}

/**
 * Uses whichever of the conventional status fields the custom kind has. reroll does not know its update strategy, so it
 * never assumes that all pods are replaced.
 */
export function customProgress(object: unknown): Progress {
  const ready = textAt(condition(object, "Ready"), "status");
  const replicas = numberAt(object, "spec", "replicas");
  const updated = numberAt(object, "status", "updatedReadyReplicas") ?? numberAt(object, "status", "updatedReplicas");
  return {
    observedGeneration: numberAt(object, "status", "observedGeneration") ?? Infinity,
    complete: (ready ?? "True") === "True" && (updated ?? Infinity) >= (replicas ?? 0),
    failed: false,
    paused: isPaused(object),
    replaces: isOnDelete(object) ? "none" : "some",
    replicas,
  };
}

const NO_ROLLOUT: Progress = {
  observedGeneration: Infinity,
  complete: true,
  failed: false,
  paused: false,
  replaces: "some",
  replicas: undefined,
};

/** Jobs and CronJobs have no rollout, so they always count as complete. */
export function batchProgress(): Progress {
  return NO_ROLLOUT;
}
