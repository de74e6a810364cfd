/** How far a workload's rollout has come, read from its status as each kind writes it. */

import { dig, listAt, numberAt, textAt } from "../base/json.ts";

export interface Progress {
  /** The generation that the status speaks of. */
  readonly observedGeneration: number;
  /** Every pod that the strategy replaces is new and available. */
  readonly complete: boolean;
  /** The workload's own controller has given up. */
  readonly failed: boolean;
  readonly paused: boolean;
  /** Which pods a change of the template replaces. */
  readonly replaces: "all" | "some" | "none";
  readonly replicas: number | undefined;
}

const counted = (object: unknown, field: string): number => numberAt(object, "status", field) ?? 0;
const wanted = (object: unknown): number => numberAt(object, "spec", "replicas") ?? 1;
const isPaused = (object: unknown): boolean => dig(object, "spec", "paused") === true;
const isOnDelete = (object: unknown): boolean => textAt(object, "spec", "updateStrategy", "type") === "OnDelete";

function condition(object: unknown, type: string): unknown {
  return listAt(object, "status", "conditions").find((entry) => textAt(entry, "type") === type);
}

export function deploymentProgress(object: unknown): Progress {
  const replicas = wanted(object);
  const updated = counted(object, "updatedReplicas");
  return {
    observedGeneration: counted(object, "observedGeneration"),
    complete: updated >= replicas && counted(object, "replicas") <= updated &&
      counted(object, "availableReplicas") >= replicas,
    failed: textAt(condition(object, "Progressing"), "reason") === "ProgressDeadlineExceeded",
    paused: isPaused(object),
    replaces: "all",
    replicas,
  };
}

export function statefulSetProgress(object: unknown): Progress {
  const replicas = wanted(object);
  const partition = numberAt(object, "spec", "updateStrategy", "rollingUpdate", "partition") ?? 0;
  return {
    observedGeneration: counted(object, "observedGeneration"),
    complete: counted(object, "updatedReplicas") >= replicas - partition &&
      counted(object, "readyReplicas") >= replicas,
    failed: false,
    paused: false,
    replaces: isOnDelete(object) ? "none" : partition > 0 ? "some" : "all",
    replicas,
  };
}

export function daemonSetProgress(object: unknown): Progress {
  const nodes = numberAt(object, "status", "desiredNumberScheduled");
  return {
    observedGeneration: counted(object, "observedGeneration"),
    complete: Math.min(counted(object, "updatedNumberScheduled"), counted(object, "numberAvailable")) >= (nodes ?? 0),
    failed: false,
    paused: false,
    replaces: isOnDelete(object) ? "none" : "all",
    replicas: counted(object, "observedGeneration") > 0 ? nodes : undefined,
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
    // Argo writes this number as text.
    observedGeneration: Number(dig(object, "status", "observedGeneration")) || 0,
    complete: phase === "Healthy" && !restarting,
    failed: phase === "Degraded",
    paused: isPaused(object),
    replaces: "all",
    replicas: wanted(object),
  };
}

/** Goes by whichever of the usual fields a custom kind has. Nothing says that it replaces every pod. */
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

export function batchProgress(): Progress {
  return NO_ROLLOUT;
}
