/** The settings in force, as the rest of the program reads them. `table.ts` says where each comes from. */

export type LogLevel = "trace" | "debug" | "info" | "warning" | "error" | "fatal";

/** What a workload or its namespace may override with an annotation `reroll.dev/NAME`. */
export interface Policy {
  readonly debounceMs: number;
  readonly debounceMaxMs: number;
  readonly flapLimit: number;
  readonly compare: "whole" | "consumed";
  /** Each is `key` or `source/key`. */
  readonly ignoreKeys: readonly string[];
  readonly mode: "roll" | "notify";
  readonly hold: boolean;
  /** A cron expression; empty for none. */
  readonly window: string;
  readonly windowDurationMs: number;
  readonly windowTimezone: string;
  readonly reloadStrategy: "env-vars" | "annotations" | "evict";
  readonly state: "annotation" | "memory";
}

export interface RolloutLimits {
  readonly maxRollouts: number;
  readonly maxRolloutsPerNamespace: number;
  readonly rolloutTimeoutMs: number;
  readonly haltOnFailure: boolean;
}

/** Reloader's annotation keys, which flags can rename. */
export interface AnnotationNames {
  readonly autoAnnotation: string;
  readonly configMapAutoAnnotation: string;
  readonly secretAutoAnnotation: string;
  readonly secretProviderClassAutoAnnotation: string;
  readonly configMapAnnotation: string;
  readonly secretAnnotation: string;
  readonly secretProviderClassAnnotation: string;
  readonly configMapExcludeAnnotation: string;
  readonly secretExcludeAnnotation: string;
  readonly secretProviderClassExcludeAnnotation: string;
  readonly searchAnnotation: string;
  readonly matchAnnotation: string;
  readonly ignoreAnnotation: string;
  readonly pausePeriodAnnotation: string;
  readonly pausedAtAnnotation: string;
}

export interface AlertSettings {
  readonly alertOnReload: boolean;
  readonly alertWebhookUrl: string;
  readonly alertSink: "slack" | "teams" | "gchat" | "raw";
  readonly alertProxy: string;
  readonly alertAdditionalInfo: string;
  readonly alertStructured: boolean;
  readonly alertFormat: "v1" | "v2";
}

export interface ElectionSettings {
  readonly enableHa: boolean;
  readonly leaseName: string;
  /** Empty means `podNamespace`. */
  readonly leaseNamespace: string;
  readonly leaseDurationMs: number;
  readonly renewDeadlineMs: number;
  readonly retryPeriodMs: number;
  readonly releaseOnCancel: boolean;
  readonly podName: string;
  readonly podNamespace: string;
}

export interface CustomKind {
  readonly group: string;
  readonly version: string;
  readonly plural: string;
  readonly templatePath: readonly string[];
}

export type BuiltInKindName =
  | "Deployment"
  | "StatefulSet"
  | "DaemonSet"
  | "Job"
  | "CronJob"
  | "Rollout"
  | "DeploymentConfig";

export interface Settings extends Policy, RolloutLimits, AnnotationNames, AlertSettings, ElectionSettings {
  readonly autoReloadAll: boolean;
  readonly reloadOnCreate: boolean;
  readonly reloadOnDelete: boolean;
  readonly syncAfterRestart: boolean;
  readonly argoRollouts: boolean;
  readonly openShift: "true" | "false" | "auto";
  readonly csi: boolean;
  readonly wave: boolean;
  readonly dryRun: boolean;
  readonly workloadKinds: readonly CustomKind[];

  /** Empty means the whole cluster. Otherwise the next two are empty. */
  readonly namespaces: readonly string[];
  readonly namespacesToIgnore: readonly string[];
  /** One valid label selector in the API's syntax; empty for none. */
  readonly namespaceSelector: string;
  readonly resourceLabelSelector: string;
  readonly resourcesToIgnore: readonly ("configmaps" | "secrets")[];
  readonly ignoredWorkloadTypes: readonly BuiltInKindName[];

  readonly webhookUrl: string;
  readonly webhookFormat: "v1" | "v2";

  readonly logLevel: LogLevel;
  readonly logFormat: "text" | "json";
  /** `host:port`, as Go writes it; empty for no listener. */
  readonly metricsAddr: string;
  readonly healthAddr: string;
  readonly metricsByNamespace: boolean;
  readonly enablePprof: boolean;
  readonly pprofAddr: string;

  readonly liveConfig: string;
  readonly ownNamespace: string;
  readonly ownDeployment: string;
  readonly kubeconfig: string;
  readonly context: string;
}

export const ROLLOUT_STRATEGY_ANNOTATION = "reloader.stakater.com/rollout-strategy";
