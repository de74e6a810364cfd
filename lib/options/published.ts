/** The data of the `reloader-meta-info` ConfigMap, which many can read. */
import { VERSION } from "../base/release.ts";
import { ROLLOUT_STRATEGY_ANNOTATION, type Settings } from "./settings.ts";
import { DEFAULT_SETTINGS, type Setting, SETTINGS, type Values, withValues } from "./table.ts";
import { mayHoldCredentials, tryRead } from "./value_type.ts";

/** Stands for a whole URL: with some services the token is in the host name. */
export const REDACTED = "<redacted>";

type Json = Record<string, unknown>;

const PUBLISHED = SETTINGS.filter((setting) => !setting.local);

function nameOf(setting: Setting): string {
  return setting.flag ?? setting.v1Variable!.name;
}

/** A URL may also end up in another setting, when the flag before its own lacks a value. */
function isSecret({ type }: Setting, value: unknown): boolean {
  return type.secret ? value !== "" : mayHoldCredentials(type.write(value));
}

export function metaInfoData(settings: Settings): Record<string, string> {
  const reroll: Json = {};
  const reloaderOptions: Json = { rolloutStrategyAnnotation: ROLLOUT_STRATEGY_ANNOTATION };
  const config: Json = {
    annotations: {
      prefix: "reloader.stakater.com",
      rolloutStrategy: ROLLOUT_STRATEGY_ANNOTATION,
      lastReloadedFrom: "reloader.stakater.com/last-reloaded-from",
    },
    argoRolloutStrategy: "rollout",
    syncPeriod: 0,
  };
  for (const setting of PUBLISHED) {
    const { type, published } = setting;
    const value = settings[setting.key];
    const secret = isSecret(setting, value);
    reroll[nameOf(setting)] = secret ? REDACTED : type.write(value);
    const json = secret ? REDACTED : type.toJson?.(value) ?? value;
    if (published?.v1) reloaderOptions[published.v1] = json;
    if (published?.v2) setPath(config, published.v2, json);
  }
  const documents = {
    buildInfo: {
      goVersion: "",
      releaseVersion: VERSION,
      commitHash: "",
      commitTime: "0001-01-01T00:00:00Z",
      edition: "oss",
    },
    deploymentInfo: { name: settings.ownDeployment, namespace: settings.ownNamespace },
    reloaderOptions,
    config,
    reroll,
  };
  return Object.fromEntries(Object.entries(documents).map(([key, document]) => [key, JSON.stringify(document)]));
}

/**
 * The settings of the reroll, Reloader v2 or Reloader v1 that wrote `data`; undefined if none did. What is absent or
 * unreadable keeps its default, and a URL comes back as `REDACTED`. v1 does not publish `--namespaces`.
 */
export function settingsFromMetaInfo(data: Readonly<Record<string, string>> | undefined): Settings | undefined {
  const find = finderFor(data ?? {});
  if (!find) return undefined;
  const deployment = parseObject(data?.deploymentInfo);
  const identity: Values = { ownDeployment: deployment?.name, ownNamespace: deployment?.namespace };
  const values: Values = {};
  for (const setting of PUBLISHED) {
    const text = flagText(find(setting) ?? identity[setting.key]);
    if (text === undefined) continue;
    const result = tryRead(setting.type, [text], () => {});
    if ("value" in result) values[setting.key] = setting.type.secret && text !== "" ? REDACTED : result.value;
  }
  return withValues(DEFAULT_SETTINGS, values);
}

function finderFor(data: Readonly<Record<string, string>>): ((setting: Setting) => unknown) | undefined {
  const [reroll, v2, v1] = [data.reroll, data.config, data.reloaderOptions].map(parseObject);
  if (reroll) return (setting) => reroll[nameOf(setting)];
  if (v2) return ({ published }) => getPath(v2, published?.v2);
  if (v1) return ({ published }) => getPath(v1, published?.v1);
  return undefined;
}

/** Reloader publishes no numbers but durations, in nanoseconds. */
function flagText(json: unknown): string | undefined {
  if (typeof json === "string" || typeof json === "boolean") return String(json);
  if (typeof json === "number") return `${json}ns`;
  return Array.isArray(json) && json.every((item) => typeof item === "string") ? json.join(",") : undefined;
}

function isObject(json: unknown): json is Json {
  return typeof json === "object" && json !== null && !Array.isArray(json);
}

function parseObject(text: string | undefined): Json | undefined {
  try {
    const json: unknown = JSON.parse(text ?? "null");
    return isObject(json) ? json : undefined;
  } catch {
    return undefined;
  }
}

function getPath(root: Json, path: string | undefined): unknown {
  return path?.split(".").reduce<unknown>((json, field) => isObject(json) ? json[field] : undefined, root);
}

function setPath(root: Json, path: string, value: unknown): void {
  const fields = path.split(".");
  const last = fields.pop()!;
  fields.reduce((json, field) => (json[field] ??= {}) as Json, root)[last] = value;
}

export const META_INFO = "reloader-meta-info";
export const META_INFO_LABEL = "reloader.stakater.com/meta-info";
