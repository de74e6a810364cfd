import assert from "node:assert/strict";
import { parseArguments, usage } from "../../lib/cli/arguments.ts";
import { renderJson, renderText } from "../../lib/cli/output.ts";
import { parsePinTargets, parseTargets } from "../../lib/cli/target.ts";
import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import { KINDS } from "../../lib/workload/kinds.ts";
import { complete } from "../../lib/cli/completion.ts";

const parse = (line: string) => parseArguments(line.split(" ").filter(Boolean));

Deno.test("flags may come before or after the command", () => {
  const request = parse("-nshop --context prod status -o json --wait --timeout=90s");
  assert.deepEqual(request, parse("status --wait --timeout 1m30s --namespace=shop --context=prod -ojson"));
  assert.ok(request.type === "run");
  const { namespace, context, format, check, waitMs } = request.invocation;
  assert.deepEqual([namespace, context, format, check, waitMs], ["shop", "prod", "json", true, 90_000]);
});

Deno.test("no command asks for the usage, and a wrong line names its cause", () => {
  assert.deepEqual(parse("-n shop"), { type: "help", command: undefined });
  assert.throws(() => parse("stauts"), /did you mean status/);
  assert.throws(() => parse("explain deploy/web --check"), /--check is a flag of status only/);
  assert.throws(() => parse("status -o sarif"), /write one of text, json, yaml, wide, name/);
  assert.throws(() => parse("status --tokn=hunter2"), /: unknown flag "--tokn"; did you mean --token\?$/);
  assert.throws(() => parse("status --timeout=1m"), /needs --wait/);
  assert.throws(() => parse("status --wait --timeout=90"), /needs a duration/);
  assert.throws(() => parse("status -n a/b"), /not the name of a namespace/);
});

Deno.test("a command about pins does not claim that the controller lacks a custom kind", () => {
  assert.throws(() => parsePinTargets(["widgets/db"]), /"widgets" is not a kind that can be pinned$/);
  assert.throws(() => parsePinTargets(["deplyo/web"]), /did you mean deploy\?/);
});

Deno.test("a workload is found under each of kubectl's spellings", () => {
  const spellings = ["deploy/web", "Deployment/web", "deployments.apps/web", "deployment.v1.apps/web", "deploy web"];
  for (const spelling of spellings) {
    const targets = parseTargets(spelling.split(" "), DEFAULT_SETTINGS);
    assert.deepEqual(targets, [{ type: "workload", kind: KINDS.Deployment, name: "web" }]);
  }
  assert.deepEqual(parseTargets(["cm/a.b"], DEFAULT_SETTINGS), [{ type: "source", kind: "ConfigMap", name: "a.b" }]);
  assert.throws(() => parseTargets(["web"], DEFAULT_SETTINGS), /not KIND\/NAME/);
  assert.throws(() => parseTargets(["deplyo/web"], DEFAULT_SETTINGS), /did you mean deploy/);
});

Deno.test("colour does not move a column, and control characters are escaped", () => {
  const lines = [[{ text: "stale", style: "red" }, "a\x1b[2J"], ["current", "b"], "c\nd"] as const;
  assert.equal(renderText(lines, false), "stale    a\\u001b[2J\ncurrent  b\nc\\nd");
  assert.equal(renderText(lines, true), "\x1b[31mstale\x1b[39m    a\\u001b[2J\ncurrent  b\nc\\nd");

  const value = { text: "\u009b\u202e\u{e0041}" };
  assert.match(renderJson(value), /^[ -~\n]+$/);
  assert.deepEqual(JSON.parse(renderJson(value)), value);
});

Deno.test("flags are written in each of kubectl's ways", () => {
  assert.deepEqual(
    parse("status -Anshop --check=true --no-headers"),
    parse("status -A=true -n=shop --check --no-headers=1"),
  );
  assert.deepEqual(parse("status --check=false --request-timeout=0"), parse("status"));
});

Deno.test("completion offers commands, flags and formats", async () => {
  assert.deepEqual(await complete(["a"]), ["approve", "audit", ":4"]);
  assert.deepEqual(await complete(["de"]), ["detach", ":4"]);
  assert.deepEqual(await complete(["unh"]), ["unhold", ":4"]);
  assert.deepEqual([await complete(["hold", "n"]), await complete(["approve", "n"])], [["ns/", ":6"], [":6"]]);
  assert.deepEqual(await complete(["detach", "--dr"]), ["--dry-run", ":4"]);
  assert.deepEqual(await complete(["history", "--si"]), ["--since", ":4"]);
  assert.deepEqual(await complete(["doctor", "-o", "s"]), ["sarif", ":4"]);
  assert.deepEqual(await complete(["status", "--output", "=", "j"]), ["json", ":4"]);
  assert.deepEqual(await complete(["status", "--output=j"]), ["--output=json", ":4"]);
  assert.deepEqual(await complete(["doctor", "-f", ""]), [":0"]);
});

Deno.test("a command's help names only the formats that it takes", () => {
  const formats = (command: "status" | "doctor" | "explain") => /One of (.*)\./.exec(usage("reroll", command))?.[1];
  assert.equal(formats("status"), "text, json, yaml, wide, name");
  assert.equal(formats("doctor"), "text, json, yaml, sarif");
  assert.equal(formats("explain"), "text, json, yaml");
});
