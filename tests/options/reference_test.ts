import assert from "node:assert/strict";
import { VERSION } from "../../lib/base/release.ts";
import { helpText } from "../../lib/options/help.ts";
import { SETTINGS } from "../../lib/options/table.ts";
import { FLAGS_PAGE, flagsPage } from "../../tools/flags_page.ts";

Deno.test("docs/flags.md is up to date", async () => {
  const fix = "run: deno run --allow-write=docs tools/flags_page.ts";
  assert.equal(await Deno.readTextFile(FLAGS_PAGE), flagsPage(), fix);
});

Deno.test("the help describes every setting in full, within 100 columns", () => {
  const unwrapped = helpText().replace(/\s+/g, " ");
  for (const { flag, v1Variable, help } of SETTINGS) {
    assert(unwrapped.includes(flag ? ` --${flag}` : ` ${v1Variable?.name}`));
    assert(unwrapped.includes(help.replaceAll("`", "")), help);
  }
  assert.doesNotMatch(helpText(), /.{101}/);
});

Deno.test("the version is the one in deno.json", async () => {
  assert.equal(VERSION, JSON.parse(await Deno.readTextFile(new URL("../../deno.json", import.meta.url))).version);
});
