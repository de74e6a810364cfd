import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { findCredentials } from "../../lib/kube/auth/credentials.ts";
import { PLUGIN_TIMEOUT_MS } from "../../lib/kube/auth/kubeconfig_exec.ts";
import { KubeClient } from "../../lib/kube/client.ts";
import { eventually } from "../support/cluster.ts";
import { createAuthority, selfSigned } from "../support/tls.ts";
import { VirtualClock } from "../support/virtual_clock.ts";
import { folder, kubeconfig, serve } from "./servers.ts";

const server = "https://127.0.0.1:1";
const apiVersion = "client.authentication.k8s.io/v1";
const GET = { method: "GET", resource: { group: "", version: "v1", plural: "pods" } } as const;
/** How an X.509 version 1 certificate begins: with its serial number, where later versions name their version. */
const VERSION_1 = `-----BEGIN CERTIFICATE-----\n${Buffer.from("308201003081a0020101", "hex").toString("base64")}\n`;
const POD_VARIABLES = "KUBERNETES_SERVICE_HOST,KUBERNETES_SERVICE_PORT,KUBECONFIG,HOME,REROLL_SERVICE_ACCOUNT_DIR";

/** Finds credentials in a process of its own, which has only the given variables and permissions. */
async function findIn(
  env: Record<string, string>,
  { flags = ["-A"], options = {}, request = false, atStart = {} } = {},
) {
  using files = folder();
  const lib = new URL("../../lib/", import.meta.url);
  const script = files.write(
    "find.js",
    `import { systemClock as clock } from "${lib}base/clock.ts";
    import { findCredentials } from "${lib}kube/auth/credentials.ts";
    import { KubeClient } from "${lib}kube/client.ts";
    for (const [name, value] of ${JSON.stringify(Object.entries({ HOME: "", ...env }))}) Deno.env.set(name, value);
    try {
      const found = await findCredentials(${JSON.stringify(options)}, clock);
      const reply = ${request} && await new KubeClient(found, { clock, userAgent: "t" }).request(${
      JSON.stringify(GET)
    });
      console.log(JSON.stringify({ ...found, ...await found.current(), reply }));
    } catch (error) {
      console.log(JSON.stringify({ error: error.message }));
    }`,
  );
  const inherited = Object.entries(Deno.env.toObject()).filter(([name]) => /^(HOME|DENO_DIR|XDG_|NPM_)/i.test(name));
  const { stdout } = await new Deno.Command(Deno.execPath(), {
    args: ["run", "--quiet", `--config=${new URL("../deno.json", lib).pathname}`, ...flags, script],
    clearEnv: true,
    env: { ...Object.fromEntries(inherited), ...atStart },
    stderr: "inherit",
  }).output();
  return JSON.parse(new TextDecoder().decode(stdout));
}

function pod(files: ReturnType<typeof folder>, ca = createAuthority().cert, port = 1) {
  files.write("account/token", "pod-token\n");
  files.write("account/ca.crt", ca);
  files.write("account/namespace", "tools");
  return {
    KUBERNETES_SERVICE_HOST: "127.0.0.1",
    KUBERNETES_SERVICE_PORT: String(port),
    REROLL_SERVICE_ACCOUNT_DIR: `${files.path}/account`,
  };
}

async function load(content: unknown, context?: string) {
  using files = folder();
  return await findCredentials({ kubeconfig: files.write("config", content), context }, new VirtualClock());
}

Deno.test("the flag comes first, then KUBECONFIG, the pod and the home folder", async () => {
  using files = folder();
  const config = (name: string) => files.write(name, kubeconfig({ server: `${server}/${name}` }));
  config(".kube/config");
  const inPod = { ...pod(files), HOME: files.path };
  const all = { ...inPod, KUBECONFIG: config("listed") };
  assert.equal((await findIn(all, { options: { kubeconfig: config("flag") } })).server, `${server}/flag`);
  assert.equal((await findIn(all)).server, `${server}/listed`);
  assert.equal((await findIn(inPod)).server, server);
  assert.equal((await findIn({ HOME: files.path })).server, `${server}/.kube/config`);
  assert.match((await findIn({ ...inPod, KUBECONFIG: `${files.path}/typo` })).error, /typo does not exist/);
});

Deno.test("no credentials is an error that says what was tried, under a pod's permissions too", async () => {
  using files = folder();
  const { error } = await findIn({ HOME: files.path }, { flags: [`--allow-env=${POD_VARIABLES}`] });
  assert.match(error, /--kubeconfig: not given; KUBECONFIG: not set; .*SERVICE_HOST.*\.kube\/config is outside what/);
});

Deno.test("a pod needs only its own folder and variables, and its host may be IPv6", async () => {
  using files = folder();
  const flags = [`--allow-env=${POD_VARIABLES}`, `--allow-read=${files.path}/account`];
  const found = await findIn({ ...pod(files), KUBERNETES_SERVICE_HOST: "::1" }, { flags });
  assert.deepEqual([found.server, found.namespace], ["https://[::1]:1", "tools"]);
  assert.deepEqual(found.headers, { authorization: "Bearer pod-token" });
});

Deno.test("a pod reaches its API server directly, whatever HTTPS_PROXY says", async () => {
  using files = folder();
  await using api = serve(() => Response.json({ direct: true }));
  await using proxy = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, () => Response.error());
  const env = { ...pod(files, api.ca, api.port), HTTPS_PROXY: `http://127.0.0.1:${proxy.addr.port}` };
  assert.deepEqual((await findIn(env, { request: true })).reply, { direct: true });
});

Deno.test("in a list of kubeconfigs the first to define a thing wins, and paths are relative to their file", async () => {
  using files = folder();
  const first = files.write("a/config", {
    "current-context": "dev",
    contexts: [{ name: "dev", context: { cluster: "main", user: "main", namespace: "web" } }],
    clusters: [{ name: "main", cluster: { server } }],
  });
  const second = files.write("b/config", kubeconfig({ server: `${server}/second` }, { tokenFile: "token" }));
  files.write("b/token", "from-b");
  const found = await findIn({ KUBECONFIG: [files.write("empty", ""), first, "", `${first}.gone`, second].join(":") });
  assert.deepEqual([found.server, found.namespace, found.headers], [server, "web", { authorization: "Bearer from-b" }]);
});

Deno.test("a token file is read again each minute, and its last content outlives it", async () => {
  using files = folder();
  const clock = new VirtualClock();
  const tokenFile = files.write("token", "one");
  const found = await findCredentials({ kubeconfig: files.write("c", kubeconfig({ server }, { tokenFile })) }, clock);
  const after = (ms: number) => clock.advance(ms).then(found.current).then(({ headers }) => headers.authorization);
  files.write("token", "two");
  assert.deepEqual([await after(59_999), await after(1)], ["Bearer one", "Bearer two"]);
  await Deno.remove(tokenFile);
  assert.equal(await after(60_000), "Bearer two");
});

Deno.test("a kubeconfig reads the same as Windows saves it", async () => {
  const yaml = [
    "current-context: a",
    "contexts: [{name: a, context: {cluster: a, user: a}}]",
    `clusters: [{name: a, cluster: {server: "${server}"}}]`,
    "users:\n- name: a\n  user:\n    token: abc\n",
  ].join("\n");
  const windows = "\uFEFF" + yaml.replaceAll("\n", "\r\n");
  for (const content of [yaml, windows, Buffer.from(windows, "utf16le"), Buffer.from(windows, "utf16le").swap16()]) {
    assert.deepEqual((await (await load(content)).current()).headers, { authorization: "Bearer abc" });
  }
});

Deno.test("a token file that a kubeconfig names may be UTF-16 too, but only with a byte order mark", async () => {
  using files = folder();
  const withToken = (text: string) =>
    load(kubeconfig({ server }, { tokenFile: files.write("token", Buffer.from(text, "utf16le")) }));
  assert.deepEqual((await (await withToken("\uFEFFabc")).current()).headers, { authorization: "Bearer abc" });
  await assert.rejects(withToken("abc"), /a header cannot carry/);
});

Deno.test("a kubeconfig that cannot be honoured is an error that names the cause and no secret", async () => {
  const cases: [unknown, RegExp, string?][] = [
    ["users:\n- token: hunter2: x", /not valid YAML: .* line 2/],
    ["token: *hunter2", /not valid YAML/],
    ["hunter2", /is not a mapping/],
    ["", /no current-context/],
    [kubeconfig({ server }), /no context "other" .* found "main"/, "other"],
    [kubeconfig({}), /has no server/],
    [kubeconfig({ server, "proxy-url": "ftp://me:hunter2@127.0.0.1" }), /proxy-url/],
    [kubeconfig({ server, "certificate-authority": "gone.crt" }), /gone.crt does not exist/],
    [kubeconfig({ server }, { "client-key-data": "hunter2" }), /client-key-data .* not in PEM/],
    [kubeconfig({ server }, { token: "hunter2\nmore" }), /a header cannot carry/],
    [
      kubeconfig({ server }, { "client-certificate-data": btoa(VERSION_1), "client-key-data": btoa(VERSION_1) }),
      /X.509 version 1 .* --token/,
    ],
    [kubeconfig({ server }, { exec: { apiVersion, command: "./gone", installHint: "Install it" } }), /Install it/],
    [kubeconfig({ server }, { exec: { apiVersion, command: "echo", args: ["hunter2"] } }), /not JSON/],
    [kubeconfig({ server }, { exec: { apiVersion, command: "echo", args: ["{}"] } }), /neither a token/],
    [kubeconfig({ server }, { exec: { apiVersion, command: "false" } }), /exit code 1/],
  ];
  for (const [content, message, context] of cases) {
    await assert.rejects(load(content, context), (error) => {
      assert.match(String(error), /^CredentialsError/);
      assert.match(String(error), message);
      return !Deno.inspect(error).includes("hunter2");
    });
  }
});

Deno.test("a token is never sent over plain HTTP", async () => {
  const found = await load(kubeconfig({ server: "http://127.0.0.1:1" }, { token: "abc" }));
  assert.deepEqual((await found.current()).headers, {});
});

Deno.test("proxy-url is used, with its password, which no error shows", async () => {
  using proxy = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  await using behind = serve(() => Response.json({}));
  const proxyUrl = `http://me:hunter%402@127.0.0.1:${proxy.addr.port}`;
  const found = await load(kubeconfig({ server: behind.url, "proxy-url": proxyUrl }));
  const noProxy = Deno.env.get("NO_PROXY");
  Deno.env.set("NO_PROXY", "127.0.0.1");
  using restore = new DisposableStack();
  restore.defer(() => noProxy === undefined ? Deno.env.delete("NO_PROXY") : Deno.env.set("NO_PROXY", noProxy));
  const api = new KubeClient(found, { clock: new VirtualClock(), userAgent: "t" });
  const failed = assert.rejects(api.request(GET), (error) => !Deno.inspect(error).includes("hunter"));
  let head = "";
  for await (const chunk of (await proxy.accept()).readable) {
    head += Buffer.from(chunk);
    if (head.endsWith("\r\n\r\n")) break;
  }
  await failed;
  assert.ok(head.startsWith(`CONNECT 127.0.0.1:${behind.port} `));
  assert.ok(head.includes(btoa("me:hunter@2")));
});

Deno.test("a plugin gets cluster info, and runs once for all callers when its credential expires", async () => {
  using files = folder();
  const clock = new VirtualClock();
  const status = { token: "abc", expirationTimestamp: new Date(clock.now() + 600_000) };
  files.write("plugin", `#!/bin/sh\necho "$KUBERNETES_EXEC_INFO" >> "$RUNS"\necho "$1"`, 0o700);
  const runs = () => Deno.readTextFileSync(`${files.path}/runs`).trim().split("\n");
  const exec = {
    apiVersion,
    command: "./plugin",
    args: [JSON.stringify({ status })],
    env: [{ name: "RUNS", value: `${files.path}/runs` }],
    interactiveMode: "Never",
    provideClusterInfo: true,
  };
  const found = await findCredentials({ kubeconfig: files.write("c", kubeconfig({ server }, { exec })) }, clock);
  await clock.advance(500_000);
  assert.deepEqual((await found.current()).headers, { authorization: "Bearer abc" });
  assert.deepEqual(runs().map((run) => JSON.parse(run)), [
    { apiVersion, kind: "ExecCredential", spec: { interactive: false, cluster: { server } } },
  ]);
  await clock.advance(95_000);
  await Promise.all([found.current(), found.current(), found.current()]);
  assert.equal(runs().length, 2);
});

Deno.test("a plugin that hangs is ended", async () => {
  using files = folder();
  const clock = new VirtualClock();
  const config = files.write("c", kubeconfig({ server }, { exec: { apiVersion, command: "sleep", args: ["600"] } }));
  const failed = assert.rejects(findCredentials({ kubeconfig: config }, clock), /did not finish within 120 s/);
  await eventually(() => clock.pending === 1);
  await clock.advance(PLUGIN_TIMEOUT_MS);
  await failed;
});

const requestWith = async (content: unknown, options = {}) => {
  using files = folder();
  const clock = new VirtualClock();
  const found = await findCredentials({ kubeconfig: files.write("config", content), ...options }, clock);
  return await new KubeClient(found, { clock, userAgent: "t" }).request<Record<string, string>>(GET);
};

Deno.test("insecure-skip-tls-verify, tls-server-name and a self-signed server work as with kubectl", async () => {
  const authority = createAuthority();
  const issue = () => authority.issue({ hosts: ["cluster.test"] });
  await using api = serve(() => Response.json({ ok: true }), { ...authority, issue });
  const trusting = { server: api.url, "certificate-authority-data": btoa(api.ca) };
  await assert.rejects(requestWith(kubeconfig(trusting)), /127\.0\.0\.1/);
  assert.ok(await requestWith(kubeconfig({ ...trusting, "tls-server-name": "cluster.test" })));
  assert.ok(await requestWith(kubeconfig({ server: api.url, "insecure-skip-tls-verify": true })));

  const own = selfSigned();
  await using alone = serve(() => Response.json({ ok: true }), { cert: own.cert, issue: () => own });
  assert.ok(await requestWith(kubeconfig({ server: alone.url, "certificate-authority-data": btoa(own.cert) })));
});

Deno.test("an oidc auth-provider's token is sent, and flags override the kubeconfig", async () => {
  await using api = serve(({ headers }) => Response.json(Object.fromEntries(headers)));
  const cluster = { server: api.url, "certificate-authority-data": btoa(api.ca) };
  const token = ["{}", '{"exp":9999999999}', "x"].map((part) => Buffer.from(part).toString("base64url")).join(".");
  const user = { "auth-provider": { name: "oidc", config: { "id-token": token } } };
  assert.equal((await requestWith(kubeconfig(cluster, user))).authorization, `Bearer ${token}`);
  const flags = { server: api.url, token: "given", as: "jane", asGroup: ["a", "b"] };
  const sent = await requestWith(kubeconfig({ ...cluster, server }, user), flags);
  assert.deepEqual([sent.authorization, sent["impersonate-user"], sent["impersonate-group"]], [
    "Bearer given",
    "jane",
    "a, b",
  ]);
});

Deno.test("a server on loopback gets no proxy from the variables, and the system's CAs count if the file names none", async () => {
  using files = folder();
  await using api = serve(() => Response.json({ direct: true }));
  const KUBECONFIG = files.write("config", kubeconfig({ server: api.url }));
  const atStart = {
    SSL_CERT_FILE: files.write("ca", api.ca),
    HTTPS_PROXY: "http://127.0.0.1:1",
    ALL_PROXY: "http://127.0.0.1:1",
  };
  assert.deepEqual((await findIn({ KUBECONFIG }, { request: true, atStart })).reply, { direct: true });
});

Deno.test("the cluster's CA replaces the other roots, in a pod too", async () => {
  using files = folder();
  await using impostor = serve(() => Response.json({ trusted: true }));
  const atStart = { SSL_CERT_FILE: files.write("public", impostor.ca), DENO_TLS_CA_STORE: "system" };
  const cluster = { server: impostor.url, "certificate-authority-data": btoa(createAuthority().cert) };
  for (
    const env of [{ KUBECONFIG: files.write("config", kubeconfig(cluster)) }, pod(files, undefined, impostor.port)]
  ) {
    assert.match((await findIn(env, { request: true, atStart })).error, /UnknownIssuer|unable to verify/);
  }
});
