import assert from "node:assert/strict";
import { DEFAULT_SETTINGS } from "../../lib/options/table.ts";
import { readPause, resumeAt } from "../../lib/workload/pause.ts";

const PERIOD = DEFAULT_SETTINGS.pausePeriodAnnotation;
const PAUSED_AT = DEFAULT_SETTINGS.pausedAtAnnotation;
const NOON = "2026-01-01T12:00:00Z";
const PAUSED = { [PERIOD]: "5m", [PAUSED_AT]: NOON };

const WROTE_PAUSED = { "f:spec": { "f:paused": {} } };
const WROTE_TIME = { "f:metadata": { "f:annotations": { [`f:${PAUSED_AT}`]: {} } } };
const WROTE_BOTH = { ...WROTE_PAUSED, ...WROTE_TIME };

function pauseOf(annotations: Record<string, string>, paused = true, writers: object[] = [WROTE_BOTH]) {
  const metadata = { annotations, managedFields: writers.map((fieldsV1) => ({ fieldsV1 })) };
  return readPause(JSON.parse(JSON.stringify({ metadata, spec: { paused } })), DEFAULT_SETTINGS);
}

Deno.test("a pause ends one period after paused-at", () => {
  assert.equal(resumeAt(pauseOf(PAUSED)), Date.parse("2026-01-01T12:05:00Z"));
});

Deno.test("a pause whose period or time cannot be read is reroll's, and overdue", () => {
  for (const annotations of [{ [PAUSED_AT]: NOON }, { ...PAUSED, [PERIOD]: "5" }, { ...PAUSED, [PAUSED_AT]: "soon" }]) {
    const pause = pauseOf(annotations);
    assert.ok(pause?.pausedByReroll && resumeAt(pause)! < Date.parse(NOON), JSON.stringify(annotations));
  }
});

Deno.test("a pause without paused-at is the owner's, and has no end", () => {
  const pause = pauseOf({ [PERIOD]: "5m" }, true, [WROTE_PAUSED]);
  assert.deepEqual([pause?.pausedByReroll, resumeAt(pause)], [false, undefined]);
});

Deno.test("a pause that someone else wrote, or also declares, is theirs despite paused-at", () => {
  assert.equal(pauseOf(PAUSED, true, [WROTE_TIME, WROTE_PAUSED])?.pausedByReroll, false);
  assert.equal(pauseOf(PAUSED, true, [WROTE_BOTH, WROTE_PAUSED])?.pausedByReroll, false);
});

Deno.test("paused-at is to be removed as soon as the Deployment was resumed by hand", () => {
  assert.equal(resumeAt(pauseOf(PAUSED, false)), 0);
});
