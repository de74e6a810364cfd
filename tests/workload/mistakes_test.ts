import assert from "node:assert/strict";
import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import { KINDS } from "../../lib/workload/kinds.ts";
import { findSourceMistakes } from "../../lib/workload/mistakes.ts";
import { readWorkload } from "../../lib/workload/workload.ts";

const AUTO = "reloader.stakater.com/auto";
const SEARCH = "reloader.stakater.com/search";
const MATCH = "reloader.stakater.com/match";
const STRATEGY = "reloader.stakater.com/rollout-strategy";
const NAMED = "configmap.reloader.stakater.com/reload";
const EXCLUDE = "configmaps.exclude.reloader.stakater.com/reload";
const PERIOD = "deployment.reloader.stakater.com/pause-period";
const IDENTITY = { name: "app", uid: "1", resourceVersion: "1" };

type Texts = Record<string, string>;

interface Manifest {
  kind?: keyof typeof KINDS;
  own?: Texts;
  labels?: Texts;
  template?: Texts;
  jobTemplate?: Texts;
  spec?: object;
}

function read({ kind = "Deployment", own, labels, template: annotations, jobTemplate, spec }: Manifest) {
  const template = { metadata: { annotations }, spec: { containers: [{ name: "app" }] } };
  const holder = kind === "CronJob"
    ? { jobTemplate: { metadata: { annotations: jobTemplate }, spec: { template } } }
    : { template };
  const object = { metadata: { ...IDENTITY, annotations: own, labels }, spec: { ...holder, ...spec } };
  return readWorkload(KINDS[kind], JSON.parse(JSON.stringify(object)), DEFAULT_SETTINGS);
}

function assertOneMistake(manifest: Manifest, fix: RegExp) {
  const { mistakes } = read(manifest);
  assert.equal(mistakes.length, 1, JSON.stringify([manifest, mistakes]));
  assert.match(mistakes[0]!, fix);
}

Deno.test("annotations that work get no warning", () => {
  const correct: Manifest[] = [
    { own: { [AUTO]: "True", [PERIOD]: "5m", [EXCLUDE]: "a, b," } },
    { own: { [AUTO]: "false", "forecastle.stakater.com/expose": "true" } },
    { own: { [AUTO]: "true" }, labels: { [AUTO]: "true" }, template: { [AUTO]: "true" } },
    { own: { [NAMED]: "a" }, template: { "secret.reloader.stakater.com/reload": "b" } },
    { template: { [SEARCH]: "true", "reloader.stakater.com/last-reloaded-from": "{}" } },
    { kind: "Rollout", own: { [AUTO]: "true", [STRATEGY]: "restart" } },
    { own: { "reroll.dev/hold": "false" }, template: { "reroll.dev/hold": "true", "reroll.dev/debounce": "1s" } },
  ];
  for (const manifest of correct) assert.deepEqual(read(manifest).mistakes, []);
});

Deno.test("an annotation that Reloader ignores follows nothing, and gets one warning with its fix", () => {
  const cases: [Manifest, RegExp][] = [
    [{ own: { "config.reloader.stakater.com/reload": "a" } }, /write configmap\.reloader/],
    [{ template: { "reloader.stakater.com/enabled": "true" } }, /write reloader\.stakater\.com\/auto/],
    [{ own: { [AUTO]: "yes" }, template: { [AUTO]: "yes" } }, /no boolean/],
    [{ own: { [AUTO]: "true " } }, /no boolean/],
    [{ own: { [SEARCH]: "True" } }, /exactly "true"/],
    [{ labels: { [AUTO]: "true" } }, /is a label here/],
    [{ own: { [NAMED]: "My_Config" } }, /can match no name/],
    [{ own: { [MATCH]: "true" } }, /belongs on the ConfigMap or Secret/],
    [{ own: { "reloader.stakater.com/ignore": "true" } }, /opts out with/],
    [{ own: { [AUTO]: "false" }, template: { [AUTO]: "true" } }, /is hidden by/],
    [{ kind: "CronJob", jobTemplate: { [AUTO]: "true" } }, /not read on a job template/],
  ];
  for (const [manifest, fix] of cases) {
    assertOneMistake(manifest, fix);
    assert.equal(read(manifest).followRules, undefined);
  }
});

Deno.test("a setting in the wrong place, or with the wrong value, gets one warning with its fix", () => {
  assertOneMistake({ own: { [NAMED]: "true" } }, /list the sources/);
  assertOneMistake({ own: { [EXCLUDE]: "app-.*" } }, /exact names/);
  assertOneMistake({ template: { [EXCLUDE]: "a" } }, /not read on a pod template/);
  assertOneMistake({ template: { [PERIOD]: "5m" } }, /not read on a pod template/);
  assertOneMistake({ template: { "reroll.dev/debounce": "soon" } }, /^On the pod template, .*it is ignored/);
  assertOneMistake({ template: { "reroll.dev/hodl": "true" } }, /^On the pod template, .*mean reroll\.dev\/hold/);
  assertOneMistake({ template: { "reroll.dev/allow-namespaces": "a" } }, /move it to the ConfigMap or Secret/);
  assertOneMistake({ kind: "CronJob", jobTemplate: { "reroll.dev/hold": "true" } }, /not read on a job template/);
  assertOneMistake({ kind: "StatefulSet", own: { [PERIOD]: "5m" } }, /reroll\.dev\/debounce/);
  assertOneMistake({ own: { [PERIOD]: "5" } }, /write a duration/);
  assertOneMistake({ own: { [STRATEGY]: "restart" } }, /only on an Argo Rollout/);
  assertOneMistake({ kind: "Rollout", own: { [STRATEGY]: "Restart" } }, /read as "rollout"/);
  const spec = { template: undefined, workloadRef: { kind: "ReplicaSet", name: "app" } };
  assertOneMistake({ kind: "Rollout", own: { [AUTO]: "true" }, spec }, /name the sources/);
});

Deno.test("huge or unprintable annotations give few, short, printable warnings", () => {
  const keys = Array.from({ length: 1000 }, (_, index) => [`reloader.stakater.com/key-${index}`, ""]);
  const { mistakes } = read({ own: { [AUTO]: "\x1b[2J\n".repeat(1000), ...Object.fromEntries(keys) } });
  assert.equal(mistakes.length, 10);
  for (const mistake of mistakes) assert.match(mistake, /^[ -~…]{1,400}$/);
});

Deno.test("mistakes on a source are found too", () => {
  const found = (metadata: object) =>
    findSourceMistakes({ metadata: { ...IDENTITY, ...metadata } }, DEFAULT_SETTINGS).join("\n");
  assert.equal(found({ annotations: { [MATCH]: "true" } }), "");
  assert.match(found({ annotations: { [AUTO]: "true" } }), /does nothing on a source/);
  assert.match(found({ annotations: { [MATCH]: "True" } }), /exactly "true"/);
  assert.match(found({ annotations: { [`secret.${MATCH}`]: "true" } }), /write reloader\.stakater\.com\/match/);
  assert.match(found({ labels: { [MATCH]: "true" } }), /is a label here/);
});
