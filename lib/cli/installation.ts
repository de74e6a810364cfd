/** Which controllers a cluster has, and their settings, from their meta-info. */

import { SOURCE_RESOURCES } from "../api/resources.ts";
import type { KubeObject } from "../api/types.ts";
import { textsAt } from "../base/json.ts";
import { META_INFO, META_INFO_LABEL, settingsFromMetaInfo } from "../options/published.ts";
import type { Settings } from "../options/settings.ts";
import { DEFAULT_SETTINGS } from "../options/table.ts";
import { CommandError } from "./output.ts";
import { whyNamespaceIsOut } from "./scope.ts";
import type { Session } from "./session.ts";

export interface Installation {
  readonly product: "reroll" | "Reloader";
  /** None where no controller was found, and the defaults are assumed. */
  readonly namespace: string | undefined;
  readonly settings: Settings;
}

export const ASSUMED: Installation = { product: "reroll", namespace: undefined, settings: DEFAULT_SETTINGS };

const USUAL_NAMESPACES = ["reroll", "reloader"];

function installationOf(object: KubeObject | undefined): Installation | undefined {
  const data = Object.fromEntries(textsAt(object, "data"));
  const settings = object?.metadata.name === META_INFO ? settingsFromMetaInfo(data) : undefined;
  return settings && { product: data.reroll ? "reroll" : "Reloader", namespace: object?.metadata.namespace, settings };
}

/** reroll before Reloader, and one for named namespaces before one for all. */
function rank({ product, settings }: Installation): number {
  return (product === "reroll" ? 0 : 2) + (settings.namespaces.length > 0 ? 0 : 1);
}

export async function publishedInstallations(session: Session, only: string | undefined): Promise<Installation[]> {
  const resource = SOURCE_RESOURCES.ConfigMap;
  const lookIn = (namespaces: readonly string[]) =>
    Promise.all(
      [...new Set(namespaces)].map((namespace) =>
        session.peek({ resource, namespace, name: META_INFO }).then(installationOf)
      ),
    );
  const found = only
    ? await lookIn([only])
    : await session.list({ resource, labelSelector: META_INFO_LABEL }, installationOf) ??
      await lookIn([session.namespace, ...USUAL_NAMESPACES]);
  return found.filter((installation) => installation !== undefined).sort((a, b) => rank(a) - rank(b));
}

/** Never empty. Reloader's settings count only where there is no reroll. */
export async function findInstallations(session: Session, only: string | undefined): Promise<Installation[]> {
  const found = await publishedInstallations(session, only);
  const ours = found.filter(({ product }) => product === "reroll");
  if (ours.length > 0) return ours;
  if (found[0]) {
    session.notes.add(`The settings are those of Reloader in ${found[0].namespace}. No reroll was found.`);
    return found;
  }
  if (only) throw new CommandError(`the ConfigMap ${only}/${META_INFO} is not there, or you may not read it`);
  session.notes.add(
    `No ${META_INFO} ConfigMap was found that you may read, so the default settings are assumed. ` +
      "Name the controller's namespace with --controller-namespace.",
  );
  return [ASSUMED];
}

export interface Coverage {
  readonly installation: Installation;
  /** Why it does not act on the namespace, if none does. */
  readonly whyOut: string | undefined;
}

export async function whyOut(session: Session, { settings }: Installation, name: string): Promise<string | undefined> {
  const labels = settings.namespaceSelector ? await session.labelsOf(name) : {};
  if (!labels) session.notes.add(`The namespace ${name} cannot be read, and is taken to match --namespace-selector.`);
  return whyNamespaceIsOut(settings, name, labels);
}

export async function coverageOf(session: Session, all: readonly Installation[], namespace: string): Promise<Coverage> {
  const coverages = await Promise.all(
    all.map(async (installation) => ({ installation, whyOut: await whyOut(session, installation, namespace) })),
  );
  const covering = coverages.filter(({ whyOut }) => !whyOut);
  if (covering.length > 1) {
    const homes = covering.map(({ installation }) => installation.namespace);
    session.notes.add(
      `The controllers in ${homes.join(" and ")} each cover ${namespace}. This answer is for the one in ${homes[0]}: ` +
        "choose with --controller-namespace.",
    );
  }
  return covering[0] ?? coverages[0] ?? { installation: ASSUMED, whyOut: undefined };
}
