/** `doctor -f` on a repository as it is committed. */

import assert from "node:assert/strict";
import { parseArguments } from "../../../lib/cli/arguments.ts";
import { doctorFiles } from "../../../lib/cli/doctor/files.ts";
import { folder } from "../../kube/servers.ts";
import type { Json } from "../../support/cluster.ts";

const workload = (annotations: string, more = "spec: {template: {spec: {containers: [{name: app}]}}}") =>
  `apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n  annotations:\n    ${annotations}\n${more}\n`;

async function check(files: Record<string, string>, ...args: string[]): Promise<Json> {
  using repository = folder();
  for (const [name, content] of Object.entries(files)) repository.write(name, content);
  const request = parseArguments(["doctor", ...args.map((arg) => arg.replace("@", repository.path))]);
  assert.ok(request.type === "run");
  const { exit, json, notes } = await doctorFiles(request.invocation);
  return JSON.parse(JSON.stringify({ exit, notes, ...json }).replaceAll(`${repository.path}/`, ""));
}

const problemsIn = async (content: string, name = "file.yaml") =>
  (await check({ [name]: content }, "-f", "@")).findings.filter(({ level }: Json) => level === "problem")
    .map(({ message }: Json) => message).join("\n");

Deno.test("folders are read, and what is passed over or broken is named", async () => {
  const files = {
    "README.md": "# Shop: a: b",
    "values.yaml": "colour: blue",
    "app/web.yaml": workload('reloader.stakater.com/auto: "yes"'),
    "app/broken.yaml": "a: b: c",
  };
  const shallow = await check(files, "-f", "@");
  assert.equal(shallow.exit, 0);
  assert.match(shallow.notes.join(), /Without -R.* app\..*passed over: README.md.*no kind: values.yaml/);
  const deep = await check(files, "-Rf", "@");
  assert.deepEqual([deep.exit, deep.findings.map(({ level, at }: Json) => `${level} ${at}`)], [1, [
    "unchecked app/broken.yaml:1",
    "problem app/web.yaml:1",
  ]]);
  assert.equal((await check(files, "-f", "@/README.md", "@/values.yaml", "@/app/web.yaml")).exit, 1);
  await assert.rejects(check(files, "-f", "@/app/broken.yaml"), /not valid YAML/);
});

Deno.test("a misspelt key is found in Helm values, in a template and in YAML inside a string", async () => {
  const misspelt = "config.reloader.stakater.com/reload: settings";
  for (
    const content of [
      `apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nspec: {values: {app: {annotations: {${misspelt}}}}}`,
      `podAnnotations:\n  ${misspelt}`,
      `{{- if .Values.on }}\nmetadata:\n  annotations:\n    ${misspelt}\n{{- end }}`,
      `kind: Application\nspec:\n  values: |\n    annotations:\n      ${misspelt}\n`,
    ]
  ) assert.match(await problemsIn(content), /^"config.reloader.* write configmap.reloader.stakater.com\/reload$/);
});

Deno.test("a patch and a variable are ordinary", async () => {
  assert.equal(await problemsIn(workload('reloader.stakater.com/auto: "true"', "")), "");
  assert.equal(await problemsIn(workload('secret.reloader.stakater.com/reload: "${APP}-tls"')), "");
  assert.equal(await problemsIn(workload('reroll.dev/debounce: "${WAIT}"')), "");
  assert.match(await problemsIn(workload('reroll.dev/debuonce: "${WAIT}"')), /did you mean reroll.dev\/debounce/);
});

Deno.test("a repeated key, a shell pattern and auto on a Service are problems", async () => {
  const key = "configmap.reloader.stakater.com/reload";
  assert.match(await problemsIn(workload(`${key}: a\n    ${key}: b`)), /stands twice/);
  assert.match(await problemsIn(workload(`${key}: app-*`)), /write "app-\.\*"/);
  const service = 'apiVersion: v1\nkind: Service\nmetadata: {annotations: {reloader.stakater.com/auto: "true"}}';
  assert.match(await problemsIn(service), /does nothing on a Service/);
});

Deno.test("SARIF gives each finding its level, file and line", async () => {
  const { version, runs: [{ results: [result] }] } = await check(
    { "a b.yaml": `\n${workload("reroll.dev/hold: maybe")}` },
    "-f",
    "@",
    "-o",
    "sarif",
  );
  const { artifactLocation: { uri }, region } = result.locations[0].physicalLocation;
  assert.deepEqual([version, result.level, uri.endsWith("a%20b.yaml"), region], ["2.1.0", "error", true, {
    startLine: 2,
  }]);
});

Deno.test("a finding in Helm values has the line of its key", async () => {
  const values = 'replicas: 2\nannotations:\n  reroll.dev/debuonce: "5s"\n';
  const { findings } = await check({ "values.yaml": values }, "-f", "@");
  assert.match(findings[0].at, /values.yaml:3$/);
});
