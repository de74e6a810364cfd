import assert from "node:assert/strict";
import { IncidentGroups } from "../../lib/notify/incident_groups.ts";

Deno.test("sources of one name are one change only if they have the same data", () => {
  const sent = [];
  const clock = { monotonic: () => 0, after: () => () => {} };
  const groups = new IncidentGroups(clock, (incidents) => sent.push(incidents.map(({ object }) => object.namespace)));
  for (const [namespace, data] of [["dev", "1"], ["billing", "2"], ["prod", "1"]]) {
    const causes = [{ kind: "ConfigMap", namespace, name: "settings" }];
    groups.add({ type: "incident", what: "failure", object: { namespace }, causes, data });
  }
  groups.flush();
  assert.deepEqual(sent, [["dev", "prod"], ["billing"]]);
});
