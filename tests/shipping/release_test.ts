import assert from "node:assert/strict";
import { basename, delimiter, dirname, join } from "node:path";
import { parse } from "yaml";
import { VERSION } from "../../lib/base/release.ts";
import { tempDir } from "../../tools/at_exit.ts";
import { run } from "../../tools/child.ts";
import { findProgram } from "../../tools/programs/find.ts";
import { projectPath } from "../../tools/project.ts";
import { outdatedFiles } from "../../tools/release/version.ts";
import { objectsOf } from "./installed.ts";

const DIGEST = `sha256:${"a".repeat(64)}`;
/** With this, `deno compile` fails without trying to download its runtime. */
const env = { DENORT_BIN: "/no-such-runtime", PATH: [dirname(Deno.execPath()), Deno.env.get("PATH")].join(delimiter) };
const release = (...args: string[]) => run(Deno.execPath(), ["task", "release", ...args], { cwd: projectPath(), env });

Deno.test("the manifests and the chart have the version of deno.json", () => {
  assert.deepEqual(outdatedFiles(), []);
});

Deno.test("a dry run writes a release", async (t) => {
  using out = tempDir("release");
  const flags = ["--image=example.com/team/reroll", `--digest=${DIGEST}`, "--url=https://example.com/team/reroll"];
  await release("--dry-run", `--out=${out.path}`, ...flags);
  const read = (name: string) => Deno.readTextFileSync(join(out.path, name));

  await t.step("whose checksums cover every other file", async () => {
    const checked = await run("sha256sum", ["--check", "checksums.txt"], { cwd: out.path });
    assert.equal(checked.match(/: OK$/gm)!.length, [...Deno.readDirSync(out.path)].length - 1);
  });

  await t.step("whose krew manifest names an archive for each platform, with a plugin that runs", async () => {
    const { spec } = parse(read("krew-reroll.yaml"));
    assert.deepEqual([spec.version, spec.platforms.length], [`v${VERSION}`, 4]);
    for (const { selector: { matchLabels: { os, arch } }, uri, sha256, bin } of spec.platforms) {
      assert.equal(
        uri,
        `https://example.com/team/reroll/releases/download/v${VERSION}/kubectl-reroll_${VERSION}_${os}_${arch}.tar.gz`,
      );
      assert.ok(read("checksums.txt").includes(`${sha256}  ${basename(uri)}\n`));
      using unpacked = tempDir("plugin");
      await run("tar", ["-xzf", join(out.path, basename(uri)), "-C", unpacked.path, bin, "LICENSE"]);
      assert.equal(await run(join(unpacked.path, bin), ["--version"], { env }), `reroll ${VERSION}\n`);
    }
  });

  await t.step("whose chart and install.yaml name its image, with no value to set", async () => {
    const imageIn = (yaml: string) =>
      objectsOf(yaml).find(({ kind }) => kind === "Deployment").spec.template.spec.containers[0].image;
    const chart = await run(await findProgram("helm"), [
      "template",
      "reroll",
      join(out.path, `reroll-${VERSION}.tgz`),
      "--set=pin=true",
    ]);
    assert.equal(imageIn(chart), `example.com/team/reroll:${VERSION}`);
    assert.match(chart, /kind: MutatingAdmissionPolicy/);
    assert.equal(imageIn(read("install.yaml")), `example.com/team/reroll:${VERSION}@${DIGEST}`);
  });

  await t.step("but a real release needs a digest, and never packs a stand-in", async () => {
    await assert.rejects(release(flags[0]!), /Usage/);
    await assert.rejects(release(`--out=${join(out.path, "real")}`, ...flags), /no-such-runtime|denort/i);
  });
});
