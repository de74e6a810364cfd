/** Whether a controller has what its settings need: APIs and rights. */

import { tolerating } from "../../api/errors.ts";
import { POD_STATUSES, resourceName } from "../../api/resources.ts";
import type { Resource } from "../../api/types.ts";
import { listAt, textAt } from "../../base/json.ts";
import type { Settings } from "../../options/settings.ts";
import { type Kind, KINDS, kindsInForce } from "../../workload/kinds.ts";
import { type Finding, finding } from "../reports.ts";
import type { Session } from "../session.ts";
import type { ControllerDeployment } from "./deployments.ts";
import { type Right, rightsFor } from "./rights.ts";

export async function isServed(session: Session, resource: Resource): Promise<boolean> {
  const request = session.api.request({ method: "GET", resource: { ...resource, plural: "" } });
  const served = listAt(await tolerating(request, "not-found", "server"), "resources");
  return served.some((entry) => textAt(entry, "name") === resource.plural);
}

function flagFor(kind: Kind): string | undefined {
  if (kind.name === "custom") return "--workload-kind";
  return kind === KINDS.Rollout ? "--is-Argo-Rollouts" : kind === KINDS.DeploymentConfig ? "--is-openshift" : undefined;
}

export async function checkApis(session: Session, settings: Settings): Promise<Finding[]> {
  const needs = kindsInForce(settings)
    .filter((kind) => kind !== KINDS.DeploymentConfig || settings.openShift === "true")
    .map((kind) => ({ resource: kind.resource, flag: flagFor(kind) }));
  if (settings.csi) needs.push({ resource: POD_STATUSES, flag: "--enable-csi-integration" });
  const findings = [];
  for (const { resource, flag } of needs) {
    if (!flag || await isServed(session, resource)) continue;
    const message = `${flag} needs ${resourceName(resource)} at ${resource.version}, which the server does not serve`;
    findings.push(finding("problem", "api", null, message));
  }
  return findings;
}

export async function checkRights(
  session: Session,
  { namespace: home, account }: ControllerDeployment,
  settings: Settings,
  evicts: boolean,
): Promise<Finding[]> {
  const subject = {
    user: `system:serviceaccount:${home}:${account}`,
    groups: ["system:serviceaccounts", `system:serviceaccounts:${home}`, "system:authenticated"],
  };
  const allows = ({ resource: { group, plural }, subresource, namespace, name }: Right, verb: string) =>
    session.isAllowed({
      ...subject,
      resourceAttributes: { verb, group, resource: plural, subresource, namespace, name },
    });
  const object = { kind: "ServiceAccount", namespace: home, name: account };
  const kinds = [];
  for (const kind of kindsInForce(settings)) if (await isServed(session, kind.resource)) kinds.push(kind);

  const findings = [];
  for (const right of rightsFor(settings, home, kinds, evicts)) {
    const answers = await Promise.all(right.verbs.map((verb) => allows(right, verb)));
    if (answers.includes(undefined)) {
      return [finding("unchecked", "rights", object, "you may not create subjectaccessreviews, to ask for its rights")];
    }
    const lacking = right.verbs.filter((_, index) => !answers[index]);
    if (lacking.length === 0) continue;
    const what = [resourceName(right.resource), right.subresource, right.name].filter(Boolean).join("/");
    const message = `may not ${lacking.join(" or ")} ${what}${
      right.namespace ? ` in ${right.namespace}` : ""
    }, so ${right.cost}`;
    findings.push(finding(right.essential ? "problem" : "note", "rights", object, message));
  }
  return findings;
}
