import assert from "node:assert/strict";
import { TroubleGroups } from "../../lib/notify/trouble_groups.ts";

Deno.test("sources of one name are one change only if they have the same data", () => {
  const sent = [];
  const clock = { monotonic: () => 0, after: () => () => {} };
  const groups = new TroubleGroups(clock, (troubles) => sent.push(troubles.map(({ object }) => object.namespace)));
  for (const [namespace, data] of [["dev", "1"], ["billing", "2"], ["prod", "1"]]) {
    const causes = [{ kind: "ConfigMap", namespace, name: "settings" }];
    groups.add({ type: "trouble", what: "failure", object: { namespace }, causes, data });
  }
  groups.flush();
  assert.deepEqual(sent, [["dev", "prod"], ["billing"]]);
});
