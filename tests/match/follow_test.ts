import assert from "node:assert/strict";
import { matchSource } from "../../lib/match/follow.ts";
import { parseSettings } from "../../lib/options/parse.ts";
import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import { readSourceAnnotations, type SourceKind } from "../../lib/source/source.ts";
import { KINDS } from "../../lib/workload/kinds.ts";
import { readWorkload } from "../../lib/workload/workload.ts";
import { apiObject, deployment, type Manifest, manifest, type Texts } from "../record/model.ts";

const AUTO = "reloader.stakater.com/auto";
const SEARCH = "reloader.stakater.com/search";
const MATCH = "reloader.stakater.com/match";
const IGNORE = "reloader.stakater.com/ignore";
const CM_AUTO = "configmap.reloader.stakater.com/auto";
const SECRET_AUTO = "secret.reloader.stakater.com/auto";
const CM_RELOAD = "configmap.reloader.stakater.com/reload";
const SECRET_RELOAD = "secret.reloader.stakater.com/reload";
const CM_EXCLUDE = "configmaps.exclude.reloader.stakater.com/reload";
const SECRET_EXCLUDE = "secrets.exclude.reloader.stakater.com/reload";

/** The workload refers to `settings`, `token` and `vault`, and not to `other`. */
const SOURCES: Record<string, SourceKind> = {
  settings: "ConfigMap",
  other: "ConfigMap",
  token: "Secret",
  vault: "SecretProviderClass",
};
const REFERENCED = "settings token vault";
const WITH_VAULT: Manifest = {
  podSpec: { volumes: [{ name: "v", csi: { volumeAttributes: { secretProviderClass: "vault" } } }] },
  container: { volumeMounts: [{ name: "v" }] },
};

interface Circumstances {
  template?: Texts;
  /** The annotations of every source. */
  sources?: Texts;
  flags?: string[];
  namespace?: string;
}

function followed(annotations: Texts, { template, sources, flags = [], namespace = "shop" }: Circumstances = {}) {
  const parsed = parseSettings(flags, () => undefined);
  assert.ok(parsed.type === "run");
  const { settings } = parsed;
  const workload = deployment({ ...WITH_VAULT, annotations, templateAnnotations: template }, settings);
  const sourceAnnotations = readSourceAnnotations(apiObject({ annotations: sources }), settings);
  return Object.entries(SOURCES)
    .filter(([name, kind]) =>
      matchSource(workload, { kind, namespace, name, sourceAnnotations, recorded: false }, settings, settings).follows
    )
    .map(([name]) => name).join(" ");
}

Deno.test("auto follows what is referenced, for Go's spellings of true and no others", () => {
  assert.equal(followed({}), "");
  for (const word of ["1", "t", "T", "true", "TRUE", "True"]) assert.equal(followed({ [AUTO]: word }), REFERENCED);
  for (const word of ["", "false", "yes", "tRUE", " true"]) assert.equal(followed({ [AUTO]: word }), "");
});

Deno.test("typed auto follows one kind, and a false one cancels nothing", () => {
  assert.equal(followed({ [CM_AUTO]: "true" }), "settings");
  assert.equal(followed({ "secretproviderclass.reloader.stakater.com/auto": "true" }), "vault");
  assert.equal(followed({ [SECRET_AUTO]: "true", [AUTO]: "false" }), "token");
  assert.equal(followed({ [SECRET_AUTO]: "false", [AUTO]: "true" }), REFERENCED);
});

Deno.test("a name or pattern needs no reference, counts for its own kind, and adds to auto", () => {
  assert.equal(followed({ [CM_RELOAD]: "other,token" }), "other");
  assert.equal(followed({ [SECRET_RELOAD]: "other,token" }), "token");
  assert.equal(followed({ "secretproviderclass.reloader.stakater.com/reload": "v.*" }), "vault");
  assert.equal(followed({ [CM_RELOAD]: "oth.*", [AUTO]: "true" }), "settings other token vault");
  assert.equal(followed({ [CM_RELOAD]: "other", [AUTO]: "false" }), "other");
});

Deno.test("lists split at commas, without spaces, newlines or empty items", () => {
  assert.equal(followed({ [CM_RELOAD]: " settings ,\n,other,\n" }), "settings other");
  assert.equal(followed({ [CM_RELOAD]: "," }), "");
});

Deno.test("an item that is a valid name matches only itself", () => {
  assert.equal(followed({ [CM_RELOAD]: "set.ings,othe,ther" }), "");
});

Deno.test("an invalid pattern is reported, and the rest of its list counts", () => {
  assert.equal(followed({ [CM_RELOAD]: "app-[,other" }), "other");
  assert.match(deployment({ annotations: { [CM_RELOAD]: "app-[,other" } }).mistakes.join(), /app-\[/);
});

Deno.test("search needs a reference and the source's match, both exactly true", () => {
  const sources = { [MATCH]: "true" };
  assert.equal(followed({ [SEARCH]: "true" }, { sources }), REFERENCED);
  assert.equal(followed({ [SEARCH]: "true", [AUTO]: "false" }, { sources }), REFERENCED);
  assert.equal(followed({ [SEARCH]: "true", [CM_AUTO]: "true" }), "settings");
  assert.equal(followed({ [SEARCH]: "true" }), "");
  assert.equal(followed({ [SEARCH]: "True" }, { sources }), "");
  assert.equal(followed({ [SEARCH]: "true" }, { sources: { [MATCH]: "True" } }), "");
  assert.equal(followed({}, { sources }), "");
});

Deno.test("ignore on a source beats everything, and on a workload means nothing", () => {
  const eager = { [AUTO]: "true", [SEARCH]: "true", [CM_RELOAD]: "other" };
  assert.equal(followed(eager, { sources: { [IGNORE]: "true", [MATCH]: "true" } }), "");
  assert.equal(followed({ [AUTO]: "true" }, { sources: { [IGNORE]: "True" } }), REFERENCED);
  assert.equal(followed({ [AUTO]: "true", [IGNORE]: "true" }), REFERENCED);
});

Deno.test("excludes are literal names of one kind, beat names, and are read from the workload alone", () => {
  const auto = { [AUTO]: "true" };
  assert.equal(followed({ ...auto, [CM_EXCLUDE]: "token, settings", [CM_RELOAD]: "settings" }), "token vault");
  assert.equal(followed({ ...auto, [SECRET_EXCLUDE]: "token" }), "settings vault");
  assert.equal(
    followed({ ...auto, "secretproviderclasses.exclude.reloader.stakater.com/reload": "vault" }),
    "settings token",
  );
  assert.equal(followed({ ...auto, [CM_EXCLUDE]: "set.*" }), REFERENCED);
  assert.equal(followed({ [CM_EXCLUDE]: "settings" }, { template: auto }), "token vault");
  assert.equal(followed({}, { template: { ...auto, [CM_EXCLUDE]: "settings" } }), REFERENCED);
});

Deno.test("the template's annotations count for each kind of source that the workload's say nothing of", () => {
  const template = { [AUTO]: "true" };
  assert.equal(followed({ unrelated: "true" }, { template }), REFERENCED);
  assert.equal(followed({ [CM_RELOAD]: "other" }, { template }), "other token vault");
  assert.equal(followed({ [SECRET_AUTO]: "" }, { template }), "settings vault");
  for (const key of [AUTO, SEARCH]) assert.equal(followed({ [key]: "false" }, { template }), "");
});

Deno.test("--auto-reload-all follows references unless auto has some other value", () => {
  const flags = ["--auto-reload-all"];
  assert.equal(followed({}, { flags }), REFERENCED);
  assert.equal(followed({ [AUTO]: "" }, { flags }), REFERENCED);
  assert.equal(followed({ [SEARCH]: "true" }, { flags }), REFERENCED);
  assert.equal(followed({ [AUTO]: "never" }, { flags }), "");
  assert.equal(followed({}, { flags, template: { [AUTO]: "false" } }), "");
  assert.equal(followed({ [CM_AUTO]: "false" }, { flags }), "token vault");
  assert.equal(followed({ [SECRET_EXCLUDE]: "token" }, { flags }), "settings vault");
  assert.equal(followed({}, { flags, sources: { [IGNORE]: "true" } }), "");
  assert.equal(
    readWorkload(KINDS.Job, manifest({}), { ...DEFAULT_SETTINGS, autoReloadAll: true }).followRules,
    undefined,
  );
});

Deno.test("a CronJob's pod template is read, and its Job template's metadata is not", () => {
  const followRules = (jobTemplate: object) =>
    readWorkload(KINDS.CronJob, apiObject({}, { spec: { jobTemplate } }), DEFAULT_SETTINGS).followRules;
  const metadata = { annotations: { [AUTO]: "true" } };
  assert.equal(followRules({ spec: { template: { metadata } } })?.Secret.auto, AUTO);
  assert.equal(followRules({ metadata }), undefined);
});

Deno.test("a flag that renames an annotation replaces the old key", () => {
  const auto = { [AUTO]: "true" };
  const uses: [flag: string, old: string, use: (key: string, flags: string[]) => string][] = [
    ["auto", AUTO, (key, flags) => followed({ [key]: "true" }, { flags })],
    ["configmap-auto", CM_AUTO, (key, flags) => followed({ [key]: "true" }, { flags })],
    ["secret-auto", SECRET_AUTO, (key, flags) => followed({ [key]: "true" }, { flags })],
    ["configmap", CM_RELOAD, (key, flags) => followed({ [key]: "other" }, { flags })],
    ["secret", SECRET_RELOAD, (key, flags) => followed({ [key]: "token" }, { flags })],
    ["configmap-exclude", CM_EXCLUDE, (key, flags) => followed({ ...auto, [key]: "settings" }, { flags })],
    ["secret-exclude", SECRET_EXCLUDE, (key, flags) => followed({ ...auto, [key]: "token" }, { flags })],
    ["auto-search", SEARCH, (key, flags) => followed({ [key]: "true" }, { flags, sources: { [MATCH]: "true" } })],
    ["search-match", MATCH, (key, flags) => followed({ [SEARCH]: "true" }, { flags, sources: { [key]: "true" } })],
    ["ignore", IGNORE, (key, flags) => followed(auto, { flags, sources: { [key]: "true" } })],
  ];
  for (const [flag, old, use] of uses) {
    const flags = [`--${flag}-annotation=example.com/new`];
    assert.notEqual(use(old, []), use("example.com/new", []), flag);
    assert.equal(use("example.com/new", flags), use(old, []), flag);
    assert.equal(use(old, flags), use("example.com/new", []), flag);
  }
});

Deno.test("a source in another namespace is not followed", () => {
  assert.equal(followed({ [AUTO]: "true", [CM_RELOAD]: "other,.*" }, { namespace: "elsewhere" }), "");
});

Deno.test("a named source's marker goes to the container that uses it, else to the first, and needs one", () => {
  const target = (name: string, containers: object[]) => {
    const workload = deployment({ annotations: { [CM_RELOAD]: name }, podSpec: { containers } });
    const source = {
      kind: "ConfigMap",
      namespace: "shop",
      name,
      sourceAnnotations: undefined,
      recorded: false,
    } as const;
    const verdict = matchSource(workload, source, DEFAULT_SETTINGS, DEFAULT_SETTINGS);
    return verdict.follows ? verdict.container : undefined;
  };
  const envFrom = Array.from({ length: 50 }, (_, index) => ({ configMapRef: { name: `used-${index}` } }));
  assert.equal(target("used-0", [{}, { envFrom: envFrom.slice(0, 1) }]), 1);
  assert.equal(target("used-49", [{}, { envFrom }]), 1);
  assert.equal(target("other", [{}, { envFrom }]), 0);
  assert.equal(target("other", []), undefined);
});
