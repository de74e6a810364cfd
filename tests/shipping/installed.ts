/** What every way of installing reroll has to bear out. */

import assert from "node:assert/strict";
import { parseAllDocuments } from "yaml";
import { MUTATING_POLICY_FLAGS } from "../../tools/control_plane/apiserver.ts";
import { untilAllowed } from "../../tools/control_plane/rights.ts";
import { type Cluster, eventually, type Json, startCluster } from "../support/cluster.ts";
import { type Reroll, startReroll } from "../support/reroll.ts";
import { AUTO, type Scenario } from "../support/scenario.ts";
import * as crds from "../support/crds.ts";

export const RESTRICTED = { labels: { "pod-security.kubernetes.io/enforce": "restricted" } };

const MONITORING = { group: "monitoring.coreos.com", version: "v1" };

export async function clusterWithAddOns(...more: crds.Crd[]): Promise<Cluster> {
  const cluster = await startCluster({ audit: true, apiserverFlags: MUTATING_POLICY_FLAGS });
  await crds.install(
    cluster,
    crds.ROLLOUT,
    crds.PROVIDER_CLASS,
    crds.POD_STATUS,
    { ...MONITORING, kind: "PodMonitor", plural: "podmonitors" },
    { ...MONITORING, kind: "PrometheusRule", plural: "prometheusrules" },
    ...more,
  );
  return cluster;
}

export function objectsOf(yaml: string): Json[] {
  return parseAllDocuments(yaml).map((document) => document.toJS()).filter(Boolean);
}

export const kindsOf = (objects: Json[]) => [...new Set(objects.map(({ kind }) => kind))].sort();

/** The stored Deployment of an installation, and the processes that stand in for its pods. */
export class Installation implements AsyncDisposable {
  readonly #replicas = new AsyncDisposableStack();

  private constructor(
    readonly cluster: Cluster,
    readonly namespace: string,
    readonly objects: Json[],
    readonly deployment: Json,
    readonly token: string,
    /** What the audit log held before, from an earlier installation under the same account. */
    readonly earlierRequests: number,
  ) {}

  /** Given what was applied. Waits for its rights, and has its pod admitted under the restricted standard. */
  static async of(cluster: Cluster, namespace: string, objects: Json[]): Promise<Installation> {
    const { name } = objects.find(({ kind }) => kind === "Deployment").metadata;
    const deployment = await cluster.request("GET", `/apis/apps/v1/namespaces/${namespace}/deployments/${name}`);
    const { spec } = deployment.spec.template;
    const admit = (spec: Json) =>
      cluster.request("POST", `/api/v1/namespaces/${namespace}/pods?dryRun=All`, { metadata: { name }, spec });
    await admit(spec);
    await assert.rejects(admit({ ...spec, hostPID: true }), /violates PodSecurity \\"restricted/);

    const token = await cluster.tokenFor(`${namespace}/${spec.serviceAccountName}`);
    for (const { kind, metadata, rules } of objects.filter(({ rules }) => rules)) {
      const { apiGroups: [group], resources: [resource], verbs: [verb], resourceNames } = rules.at(-1);
      const where = kind === "Role" ? metadata.namespace ?? namespace : undefined;
      await untilAllowed(cluster, token, { group, resource, verb, name: resourceNames?.[0], namespace: where });
    }
    return new Installation(cluster, namespace, objects, deployment, token, (await cluster.audit()).length);
  }

  /** Starts reroll with the pod's arguments, variables and account, and asks its probes. */
  async start(podName = "replica"): Promise<Reroll> {
    const [container] = this.deployment.spec.template.spec.containers;
    const fields: Json = { "metadata.name": podName, "metadata.namespace": this.namespace };
    const env = Object.fromEntries([
      ["RELOADER_NAMESPACE", undefined],
      ["RELOADER_DEPLOYMENT_NAME", undefined],
      ...container.env.map(({ name, value, valueFrom }: Json) => [name, value ?? fields[valueFrom.fieldRef.fieldPath]]),
    ]);
    const reroll = this.#replicas.use(
      await startReroll(this.cluster, { token: this.token, args: container.args, env }),
    );
    await reroll.ready();
    for (const { httpGet } of [container.livenessProbe, container.readinessProbe]) {
      assert.equal(httpGet.port, container.ports[0].name);
      assert.equal((await reroll.get(httpGet.path)).status, 200);
    }
    return reroll;
  }

  /** `may("list secrets", "shop")`, or without a namespace for the whole cluster. */
  async may(access: string, namespace?: string): Promise<boolean> {
    const [, verb, resource, subresource, group] = access.match(/^(\w+) (\w+)(?:\/(\w+))?(?:\.(.+))?$/)!;
    const spec = { resourceAttributes: { verb, resource, subresource, group, namespace } };
    const path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    return (await this.cluster.request("POST", path, { spec }, { token: this.token })).status.allowed;
  }

  async mayNot(accesses: string[], namespace?: string): Promise<void> {
    for (const access of accesses) assert.equal(await this.may(access, namespace), false, `It may ${access}`);
  }

  /** It has published its meta-info, and the API server has refused it nothing that exists. */
  async lackedNoRight(reroll: Reroll): Promise<void> {
    const metaInfo = `/api/v1/namespaces/${this.namespace}/configmaps/reloader-meta-info`;
    await eventually(() => this.cluster.request("GET", metaInfo));
    const account = `system:serviceaccount:${this.namespace}:${this.deployment.spec.template.spec.serviceAccountName}`;
    const requests = (await this.cluster.audit()).slice(this.earlierRequests)
      .filter(({ user }) => user.username === account);
    assert.ok(requests.some(({ verb }) => verb === "watch"));
    const refused = requests.filter(({ responseStatus }) => responseStatus?.code === 403);
    assert.deepEqual(refused.map(({ verb, requestURI }) => `${verb} ${requestURI}`), []);
    assert.deepEqual(reroll.logs.filter(({ level }) => level !== "info"), []);
  }

  /** The budget and the PodMonitor are of no use unless they select the pods. */
  selectsItsPods(kind: string): void {
    const { labels } = this.deployment.spec.template.metadata;
    const { matchLabels } = this.objects.find((object) => object.kind === kind).spec.selector;
    assert.deepEqual({ ...labels, ...matchLabels }, labels);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#replicas.disposeAsync();
  }
}

export const WRITES_TO_SOURCES = ["create", "update", "patch", "delete"]
  .flatMap((verb) => [`${verb} configmaps`, `${verb} secrets`]);

export async function rollsDeployment(ns: Scenario, kind: "ConfigMap" | "Secret" = "Secret"): Promise<void> {
  const name = `app-${crypto.randomUUID()}`;
  const source = await ns.source(kind, name);
  const app = await ns.deployment(name, { uses: [source] });
  await app.adopted();
  await source.change();
  await app.rolled(1);
  await app.event("Reloaded");
}

export async function rollsCustomKind(ns: Scenario, crd: crds.Crd): Promise<void> {
  const source = await ns.configMap(crd.plural);
  const app = await crds.customWorkload(ns, crd, "app", { uses: [source] });
  await app.adopted();
  await source.change();
  await app.rolled(1);
}

export async function rollsOnRotation(ns: Scenario): Promise<void> {
  await crds.providerClass(ns, "vault");
  const status = await crds.podStatus(ns, "mounting-0", "vault", "1");
  const app = await ns.deployment("mounting", crds.mounting("vault"));
  await eventually(async () => JSON.stringify(await app.adopted()).includes("spc/vault"));
  await crds.rotateTo(status, "2");
  await app.rolled(1);
}

export async function evicts(ns: Scenario): Promise<void> {
  const source = await ns.configMap("evicted");
  // On the pod template alone, as for a Deployment that an operator owns.
  const templateAnnotations = { ...AUTO, "reroll.dev/reload-strategy": "evict" };
  const app = await ns.deployment("evicted", { uses: [source], annotations: {}, templateAnnotations });
  const deployment = await app.get();
  const { selector, template } = deployment.spec;
  const ownedBy = ({ apiVersion, kind, metadata: { name, uid } }: Json) => ({
    ...template.metadata,
    name,
    ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
  });
  const replicaSet = await ns.cluster.request("POST", `/apis/apps/v1/namespaces/${ns.name}/replicasets`, {
    metadata: ownedBy(deployment),
    spec: { selector, template },
  });
  const pods = `/api/v1/namespaces/${ns.name}/pods`;
  const securityContext = {
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
    seccompProfile: { type: "RuntimeDefault" },
  };
  const containers = [{ ...template.spec.containers[0], securityContext }];
  await ns.cluster.request("POST", pods, { metadata: ownedBy(replicaSet), spec: { containers } });
  const status = { phase: "Running", conditions: [{ type: "Ready", status: "True" }] };
  await ns.cluster.request("PATCH", `${pods}/evicted/status`, { status });
  await app.finishRollout();
  await app.adopted();
  await source.change();
  await eventually(async () => (await ns.cluster.request("GET", pods)).items.length === 0);
  assert.equal(await app.rolls(), 0);
}
