/** Sources and Deployments of the size and shape that Helm charts give them. */
import { createHash, randomBytes } from "node:crypto";

type SourceKind = "configmaps" | "secrets";

/** The names and sizes of the keys of one source. */
export interface Layout {
  name: string;
  keys: string[];
  valueBytes: number;
}

const WORDS = ["cache", "queue", "http", "database", "feature", "search", "billing", "session", "tracing", "mail"];
const SETTINGS = ["timeout", "enabled", "url", "pool_size", "retries", "region", "max_age", "level", "port", "mode"];
const CA: Layout = { name: "kube-root-ca.crt", keys: ["ca.crt"], valueBytes: 1100 };
const SHARED: Record<SourceKind, Layout[]> = {
  configmaps: [
    { name: "cluster-settings", keys: ["CLUSTER", "REGION", "ZONE", "DOMAIN", "ENVIRONMENT"], valueBytes: 24 },
    { name: "trust-bundle", keys: ["bundle.pem"], valueBytes: 4000 },
  ],
  secrets: [
    { name: "wildcard-tls", keys: ["tls.crt", "tls.key"], valueBytes: 1700 },
    { name: "telemetry", keys: ["api-key"], valueBytes: 40 },
  ],
};

export const appName = (index: number) => `app-${String(index).padStart(4, "0")}`;

/** Each workload has keys of its own names, so that nothing gains from sharing them. */
function keysOf(namespace: string, workload: number, count: number): string[] {
  return Array.from({ length: count }, (_, key) => {
    const tag = createHash("sha1").update(`${namespace} ${workload} ${key}`).digest("hex").slice(0, 4);
    return `${WORDS[key % 10]}_${tag}_${SETTINGS[Math.floor(key / 10) % 10]}`;
  });
}

/** How many sources of this kind a namespace has: two for each workload, two that all share, and the cluster's CA. */
export function sourceCount(kind: SourceKind, workloads: number): number {
  return (workloads > 0 ? 2 * workloads + 2 : 0) + (kind === "configmaps" ? 1 : 0);
}

/** The source with this index, in the order of `sourceCount`. Workload N alone follows the source N of each kind. */
export function layoutOf(namespace: string, workloads: number, kind: SourceKind, index: number): Layout {
  if (index >= 2 * workloads) return (workloads > 0 && SHARED[kind][index - 2 * workloads]) || CA;
  const [app, isFirst] = [appName(index % workloads), index < workloads];
  const keys = (count: number) => keysOf(namespace, index % workloads, count);
  if (kind === "secrets") {
    return isFirst
      ? { name: `${app}-database`, keys: ["username", "password", "url"], valueBytes: 32 }
      : { name: `${app}-token`, keys: ["token"], valueBytes: 64 };
  }
  return isFirst
    ? { name: `${app}-settings`, keys: keys(100).map((key) => key.toUpperCase()), valueBytes: 16 }
    : { name: `${app}-files`, keys: keys(20).map((key) => `${key}.yaml`), valueBytes: 120 };
}

export function dataFor({ keys, valueBytes }: Layout): Record<string, string> {
  return Object.fromEntries(keys.map((key) => [key, randomBytes(Math.ceil(valueBytes * 3 / 4)).toString("base64")]));
}

export function chartLabels(name: string): Record<string, string> {
  return {
    "app.kubernetes.io/name": name,
    "app.kubernetes.io/instance": `${name}-production`,
    "app.kubernetes.io/version": "1.14.2",
    "app.kubernetes.io/managed-by": "Helm",
    "helm.sh/chart": `${name}-3.8.1`,
  };
}

function container(name: string, port: number, more: { env?: object[]; envFrom?: object[]; mounts: string[] }) {
  const { env = [], envFrom, mounts } = more;
  const probe = (path: string) => ({ httpGet: { path, port }, initialDelaySeconds: 5 });
  const plain = WORDS.slice(env.length).map((word) => ({ name: `${word}_HOST`.toUpperCase(), value: `${word}.svc` }));
  return {
    name,
    image: `example.invalid/platform/${name}:1.14.2`,
    args: ["--config=/etc/files/config.yaml", `--listen=:${port}`],
    ports: [{ name: `port-${port}`, containerPort: port }],
    env: [...env, ...plain],
    envFrom,
    volumeMounts: mounts.map((volume) => ({ name: volume, mountPath: `/etc/${volume}`, readOnly: true })),
    resources: { requests: { cpu: "100m", memory: "128Mi" }, limits: { memory: "256Mi" } },
    livenessProbe: probe("/healthz"),
    readinessProbe: probe("/readyz"),
    securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: ["ALL"] } },
  };
}

/** Three containers, 30 variables and eight sources. With its managed fields, it has about 18 KB. */
export function chartDeployment(index: number): unknown {
  const name = appName(index);
  const labels = chartLabels(name);
  const fromSecret = (secret: string, key: string) => ({
    name: key.toUpperCase().replace("-", "_"),
    valueFrom: { secretKeyRef: { name: secret, key } },
  });
  const containers = [
    container("app", 8080, {
      env: [fromSecret(`${name}-database`, "username"), fromSecret(`${name}-database`, "password")],
      envFrom: [{ configMapRef: { name: `${name}-settings` } }, { configMapRef: { name: "cluster-settings" } }],
      mounts: ["files", "trust"],
    }),
    container("proxy", 8443, { env: [fromSecret(`${name}-token`, "token")], mounts: ["tls", "trust"] }),
    container("agent", 9100, { env: [fromSecret("telemetry", "api-key")], mounts: ["trust"] }),
  ];
  const volumes = [
    { name: "files", configMap: { name: `${name}-files` } },
    { name: "trust", configMap: { name: "trust-bundle" } },
    { name: "tls", secret: { secretName: "wildcard-tls" } },
  ];
  const metadata = { name, labels, annotations: { "reloader.stakater.com/auto": "true" } };
  const spec = {
    replicas: 2,
    selector: { matchLabels: { "app.kubernetes.io/name": name } },
    template: { metadata: { labels }, spec: { containers, volumes, securityContext: { runAsNonRoot: true } } },
  };
  const applied = JSON.stringify({ apiVersion: "apps/v1", kind: "Deployment", metadata, spec });
  const annotations = { ...metadata.annotations, "kubectl.kubernetes.io/last-applied-configuration": applied };
  return { metadata: { ...metadata, annotations }, spec };
}
