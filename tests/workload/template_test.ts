import assert from "node:assert/strict";
import * as fc from "fast-check";
import { PINS_ANNOTATION } from "../../lib/workload/pins.ts";
import { MARKER_ANNOTATION, readTemplate } from "../../lib/workload/template.ts";

const few = fc.constantFrom("a", "b");
const variable = fc.oneof(
  fc.record({ name: fc.constant("STAKATER_A_SECRET"), value: few }),
  fc.record({
    name: fc.constantFrom("STAKATER_A_SECRET", "B"),
    valueFrom: fc.record({ secretKeyRef: fc.record({ name: few }) }),
  }),
);
/** So few templates are possible that two of them often differ only in their markers, or not at all. */
const template = fc.record({
  metadata: fc.record({ annotations: fc.dictionary(fc.constantFrom(MARKER_ANNOTATION, PINS_ANNOTATION), few) }, {
    requiredKeys: [],
  }),
  spec: fc.record({
    containers: fc.tuple(fc.record({ env: fc.array(variable, { maxLength: 2 }) }, { requiredKeys: [] })),
  }),
}, { requiredKeys: ["spec"] });

Deno.test("a template reads the same whichever earlier version is cached, and an unchanged one is kept", () => {
  fc.assert(
    fc.property(template, template, (before, after) => {
      const cached = readTemplate(before);
      assert.deepEqual(readTemplate(after, cached), readTemplate(after));
      assert.equal(readTemplate(structuredClone(before), cached), cached);
    }),
    { seed: 20261229, numRuns: 1000 },
  );
});
