/** Small stand-ins for the definitions of Argo Rollouts, OpenShift and the Secrets Store CSI driver. */

import { isDeepStrictEqual } from "node:util";
import { type Cluster, eventually, type Json } from "./cluster.ts";
import { History } from "./history.ts";
import { KubeObject, type Workload } from "./objects.ts";
import { rule } from "./rights.ts";
import { type Metadata, type Scenario, workloadManifest, type WorkloadOptions } from "./scenario.ts";

export interface Crd {
  group: string;
  version: string;
  kind: string;
  plural: string;
  /** Its status is a subresource, so writing it leaves the generation alone. */
  status?: boolean;
}

const CSI = { group: "secrets-store.csi.x-k8s.io", version: "v1" };

export const ROLLOUT: Crd = {
  group: "argoproj.io",
  version: "v1alpha1",
  kind: "Rollout",
  plural: "rollouts",
  status: true,
};
export const DEPLOYMENT_CONFIG: Crd = {
  group: "apps.openshift.io",
  version: "v1",
  kind: "DeploymentConfig",
  plural: "deploymentconfigs",
  status: true,
};
export const PROVIDER_CLASS: Crd = { ...CSI, kind: "SecretProviderClass", plural: "secretproviderclasses" };
export const POD_STATUS: Crd = {
  ...CSI,
  kind: "SecretProviderClassPodStatus",
  plural: "secretproviderclasspodstatuses",
};

export function collectionOf({ group, version, plural }: Crd, namespace?: string): string {
  return `/apis/${group}/${version}/${namespace ? `namespaces/${namespace}/` : ""}${plural}`;
}

export function ruleFor({ group, plural }: Crd, verbs = "get list watch patch") {
  return rule(group, plural, verbs);
}

/** Defines kinds that keep any field, and waits until they are served. */
export async function install(cluster: Cluster, ...crds: Crd[]): Promise<void> {
  await Promise.all(crds.map(async (crd) => {
    const { group, version, kind, plural, status } = crd;
    const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
    await cluster.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", {
      metadata: { name: `${plural}.${group}` },
      spec: {
        group,
        scope: "Namespaced",
        names: { kind, plural },
        versions: [{ name: version, served: true, storage: true, schema, subresources: status ? { status: {} } : {} }],
      },
    });
    await eventually(() => cluster.request("GET", collectionOf(crd)));
  }));
}

export async function createObject(ns: Scenario, crd: Crd, manifest: Json): Promise<KubeObject> {
  const collection = collectionOf(crd, ns.name);
  await ns.cluster.request("POST", collection, {
    ...manifest,
    apiVersion: `${crd.group}/${crd.version}`,
    kind: crd.kind,
  });
  return new KubeObject(ns.cluster, collection, manifest.metadata.name);
}

export class CustomWorkload extends KubeObject {
  constructor(cluster: Cluster, readonly crd: Crd, namespace: string, name: string) {
    super(cluster, collectionOf(crd, namespace), name);
  }

  /** Waits for the record. */
  adopted(): Promise<string> {
    return eventually(async () => (await this.get()).metadata.annotations?.["reroll.dev/seen"]);
  }

  /** How often this field of the spec has changed until now, whoever changed it. */
  async rolls(field = "template"): Promise<number> {
    const history = await History.of(this.cluster, collectionOf(this.crd));
    const values = (await history.upTo(await this.get())).map(({ spec }) => spec[field]);
    return values.filter((value, index) => index > 0 && !isDeepStrictEqual(value, values[index - 1])).length;
  }

  /** Waits for `count` changes of that field in all, and fails if there are more. */
  async rolled(count = 1, field = "template"): Promise<void> {
    let rolls = 0;
    const mismatch = () => new Error(`The ${field} of ${this.name} has changed ${rolls} times, not ${count}`);
    await eventually(async () => (rolls = await this.rolls(field)) >= count || Promise.reject(mismatch()));
    if (rolls !== count) throw mismatch();
  }
}

/** An object of this kind with a Deployment's spec. `spec: { template: undefined }` leaves the template out. */
export async function customWorkload(ns: Scenario, crd: Crd, name: string, options?: WorkloadOptions) {
  await History.of(ns.cluster, collectionOf(crd));
  await createObject(ns, crd, workloadManifest("Deployment", name, options));
  return new CustomWorkload(ns.cluster, crd, ns.name, name);
}

export function providerClass(ns: Scenario, name: string, metadata?: Metadata): Promise<KubeObject> {
  return createObject(ns, PROVIDER_CLASS, { metadata: { ...metadata, name }, spec: { provider: "vault" } });
}

/** The options of a workload whose container mounts this class. */
export function mounting(secretProviderClass: string): WorkloadOptions {
  const csi = { driver: "secrets-store.csi.k8s.io", readOnly: true, volumeAttributes: { secretProviderClass } };
  return {
    podSpec: { volumes: [{ name: "secrets", csi }] },
    container: { volumeMounts: [{ name: "secrets", mountPath: "/secrets" }] },
  };
}

const objectsAt = (version: string) => [{ id: "secret/password", version }];

/** What the driver writes once a pod has mounted one object of a class. It deletes none: they go with their pods. */
export function podStatus(ns: Scenario, podName: string, secretProviderClassName: string | undefined, version: string) {
  const uid = crypto.randomUUID();
  const targetPath = `/var/lib/kubelet/pods/${uid}/volumes/kubernetes.io~csi/secrets/mount`;
  const metadata = {
    name: `${podName}-${ns.name}-${secretProviderClassName}`,
    labels: { "internal.secrets-store.csi.k8s.io/node-name": "node" },
    ownerReferences: [{ apiVersion: "v1", kind: "Pod", name: podName, uid }],
  };
  const status = { podName, secretProviderClassName, targetPath, mounted: true, objects: objectsAt(version) };
  return createObject(ns, POD_STATUS, { metadata, status });
}

export function rotateTo(status: KubeObject, version: string): Promise<Json> {
  return status.patch({ status: { objects: objectsAt(version) } });
}

/** Statuses arrive in order, so once a new class has rolled its follower, every earlier status has been judged. */
export async function csiBarrier(ns: Scenario): Promise<void> {
  const name = `sentinel-${crypto.randomUUID()}`;
  const status = await podStatus(ns, name, name, "1");
  const sentinel = await ns.deployment(name, mounting(name));
  await rotateTo(status, "2");
  await sentinel.rolled(1);
}

/** Waits until the record has an entry for this class. */
export function recorded(app: Workload, className: string) {
  return eventually(async () => JSON.stringify(await app.adopted()).includes(`spc/${className}`));
}
