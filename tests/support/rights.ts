import { grantShippedRights, untilAllowed } from "../../tools/control_plane/rights.ts";
import type { Cluster } from "./cluster.ts";

export interface Rule {
  apiGroups: string[];
  resources: string[];
  verbs: string[];
  resourceNames?: string[];
}

/** Rules for the whole cluster, and rules by namespace. */
export interface Grants {
  cluster?: Rule[];
  namespaces?: Record<string, Rule[]>;
}

/** Those of `manifests/`, those of Reloader's v1 chart, cluster-wide rules, or any grants. */
export type Rights = "manifests" | "reloader-v1" | Rule[] | Grants;

/** `rule("apps", "deployments daemonsets", "get list")` */
export function rule(group: string, resources: string, verbs: string): Rule {
  return { apiGroups: [group], resources: resources.split(" "), verbs: verbs.split(" ") };
}

/** What Reloader's v1 chart grants with its default values. It has no watch on workloads. */
export const RELOADER_V1 = {
  cluster: [
    rule("", "configmaps secrets", "get list watch"),
    rule("apps", "deployments daemonsets statefulsets", "get list update patch"),
    rule("batch", "cronjobs", "get list"),
    rule("batch", "jobs", "get list create delete"),
    rule("", "events", "create patch"),
  ],
  namespaces: { reroll: [rule("", "configmaps", "get list watch create update")] },
} satisfies Grants;

const RBAC = "/apis/rbac.authorization.k8s.io/v1";
const shippedTokens = new WeakMap<Cluster, Promise<string>>();

/** A token with exactly these rights, which are in force by the time it is returned. */
export async function tokenWith(cluster: Cluster, rights: Rights = "manifests"): Promise<string> {
  // This also creates the namespace that reroll runs in.
  if (!shippedTokens.has(cluster)) shippedTokens.set(cluster, grantShippedRights(cluster));
  const shipped = await shippedTokens.get(cluster)!;
  if (rights === "manifests") return shipped;

  const grants: Grants = rights === "reloader-v1" ? RELOADER_V1 : Array.isArray(rights) ? { cluster: rights } : rights;
  const account = `custom-${crypto.randomUUID().slice(0, 8)}`;
  await cluster.request("POST", "/api/v1/namespaces/reroll/serviceaccounts", { metadata: { name: account } });
  const token = await cluster.tokenFor(`reroll/${account}`);
  await grant(cluster, token, grants);
  return token;
}

/** Adds rights to the account behind a token, also while reroll runs with it. */
export async function grant(cluster: Cluster, token: string, grants: Grants): Promise<void> {
  const whoami = await cluster.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {}, { token });
  const subjects = [{ kind: "User", name: whoami.status.userInfo.username }];
  const scopes = [[undefined, grants.cluster ?? []] as const, ...Object.entries(grants.namespaces ?? {})];
  for (const [namespace, rules] of scopes) {
    const [first] = rules;
    if (!first) continue;
    const [kind, path] = namespace ? ["Role", `${RBAC}/namespaces/${namespace}/`] : ["ClusterRole", `${RBAC}/cluster`];
    const metadata = { name: `grant-${crypto.randomUUID()}` };
    await cluster.request("POST", `${path}roles`, { metadata, rules });
    await cluster.request("POST", `${path}rolebindings`, { metadata, subjects, roleRef: { kind, ...metadata } });
    // The last verb is the least likely to be allowed already by a wider grant.
    const access = { group: first.apiGroups[0], resource: first.resources[0]!, verb: first.verbs.at(-1)! };
    await untilAllowed(cluster, token, { ...access, namespace, name: first.resourceNames?.[0] });
  }
}
