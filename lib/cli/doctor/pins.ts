/** Checks that the two admission policies which pins need are installed and bound. */
import type { KubeObject } from "../../api/types.ts";
import { textAt } from "../../base/json.ts";
import type { Settings } from "../../options/settings.ts";
import { type Finding, finding } from "../reports.ts";
import type { Session } from "../session.ts";
import { isServed } from "./controller.ts";

const POLICIES = [
  { kind: "MutatingAdmissionPolicy", without: "pinned pods read the live ConfigMaps, and nothing can be rolled back" },
  { kind: "ValidatingAdmissionPolicy", without: "reroll's account may delete any ConfigMap" },
];

/** The shipped policies have this label, whatever a release calls them. */
const SELECTOR = "app.kubernetes.io/name=reroll,app.kubernetes.io/component=pin";

/** Undefined if the user may not list them. */
async function list(session: Session, plural: string, labelSelector?: string): Promise<KubeObject[] | undefined> {
  for (const version of ["v1", "v1beta1"]) {
    const resource = { group: "admissionregistration.k8s.io", version, plural };
    if (await isServed(session, resource)) return await session.list({ resource, labelSelector }, (object) => object);
  }
  return [];
}

export async function checkPinPolicies(session: Session, settings: Settings): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const { kind, without } of settings.enablePins ? POLICIES : []) {
    const policies = await list(session, kind.toLowerCase().replace(/y$/, "ies"), SELECTOR);
    const bindings = await list(session, `${kind.toLowerCase()}bindings`);
    const isBound = ({ metadata }: KubeObject) =>
      bindings?.some(({ spec }) => textAt(spec, "policyName") === metadata.name);
    if (!policies || !bindings) {
      findings.push(finding("unchecked", "api", null, `you may not list the ${kind} that pins need, or its binding`));
    } else if (!policies.some(isBound)) {
      findings.push(finding("problem", "api", null, `reroll's ${kind} is missing or has no binding, so ${without}`));
    }
  }
  return findings;
}
