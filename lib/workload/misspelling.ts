/** Guesses which Reloader annotation the author of an unknown key meant. */

import { nearest } from "../base/text.ts";
import type { AnnotationNames } from "../options/settings.ts";

/**
 * Matches `reloader.stakater.com` and its likely typos. It does not match all of `stakater.com`, because Stakater's
 * other products have annotations under that domain.
 */
const RELOADER_DOMAIN = /(^|\.)re?l[oa]{1,2}der\.st[a-z]{4,7}\.(com|io)($|\/)/i;

/**
 * Returns advice such as "write KEY" for a key that is not in `known`, or undefined if it is not meant for Reloader.
 */
export function misspelling(
  key: string,
  value: string,
  names: AnnotationNames,
  known: readonly string[],
): string | undefined {
  if (!RELOADER_DOMAIN.test(key)) return undefined;
  const [prefix = "", name = ""] = key.toLowerCase().split("/");
  const byKind = (configMap: string, secret: string, providerClass: string) =>
    /^secrets?provider/.test(prefix)
      ? providerClass
      : /^sec/.test(prefix)
      ? secret
      : /^c/.test(prefix)
      ? configMap
      : undefined;

  const word = nearest(name, ["match", "search", "ignore"]);
  if (word === "match") return `write ${names.matchAnnotation}, on the ConfigMap or Secret`;
  if (word === "search") return `write ${names.searchAnnotation}`;
  if (word === "ignore") return `write ${names.ignoreAnnotation}, on the ConfigMap or Secret`;
  if (/^(disable|skip)/.test(name)) return `write ${names.autoAnnotation}: "false"`;
  if (name.startsWith("pause") && !name.startsWith("paused")) return `write ${names.pausePeriodAnnotation}`;
  if (key.includes("exclude")) {
    const exclude = byKind(
      names.configMapExcludeAnnotation,
      names.secretExcludeAnnotation,
      names.secretProviderClassExcludeAnnotation,
    );
    return `write ${exclude ?? `${names.configMapExcludeAnnotation} or ${names.secretExcludeAnnotation}`}`;
  }
  if (name === "auto" || name.startsWith("enable") || /^(true|false)$/i.test(value)) {
    const auto = byKind(
      names.configMapAutoAnnotation,
      names.secretAutoAnnotation,
      names.secretProviderClassAutoAnnotation,
    );
    return `write ${auto ?? names.autoAnnotation}`;
  }
  const named = byKind(names.configMapAnnotation, names.secretAnnotation, names.secretProviderClassAnnotation);
  const other = name === "reload" ? undefined : nearest(key, known);
  return `write ${named ?? other ?? `${names.configMapAnnotation} or ${names.secretAnnotation}`}`;
}
