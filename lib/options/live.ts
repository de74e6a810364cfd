/** The settings that `--live-config` may change while reroll runs. */
import { nearest, quote } from "../base/text.ts";
import type { Settings } from "./settings.ts";
import { SETTINGS, type Values, withValues } from "./table.ts";
import { tryRead } from "./value_type.ts";

/** These configure outbound HTTP, and are read there. */
export const NETWORK_KEYS = ["caCerts", "httpProxy", "httpsProxy", "noProxy", "dangerousSkipTLSVerify"];

const LIVE = new Map(SETTINGS.filter((setting) => setting.live).map((setting) => [setting.flag!, setting]));
const MAX_WARNINGS = 10;

/** All of `data` applies, or none of it. No message repeats a value, since `data` may be a Secret's. */
export function applyLiveConfig(
  base: Settings,
  data: Readonly<Record<string, string>>,
): { settings: Settings; warnings: string[] } | { problems: string[] } {
  const values: Values = {};
  const problems: string[] = [];
  const warnings: string[] = [];
  for (const [key, text] of Object.entries(data)) {
    const setting = LIVE.get(key);
    if (setting) {
      const result = tryRead(setting.type, [text.trim()]);
      if ("value" in result) values[setting.key] = result.value;
      else problems.push(`${key} ${result.problem}`);
    } else if (!NETWORK_KEYS.includes(key) && warnings.length < MAX_WARNINGS) {
      warnings.push(unknownKey(key));
    }
  }
  return problems.length > 0 ? { problems } : { settings: withValues(base, values), warnings };
}

function unknownKey(key: string): string {
  if (SETTINGS.some((setting) => setting.flag === key)) {
    return `${quote(key)} is ignored: only the flag --${key} sets that`;
  }
  const guess = nearest(key, [...LIVE.keys(), ...NETWORK_KEYS]);
  return `${quote(key)} is not a setting, and is ignored${guess ? `; did you mean ${guess}?` : ""}`;
}
