import assert from "node:assert/strict";

Deno.test("a remembered policy does not keep its workload in memory", async () => {
  const script = `
    import { RecentPolicies } from "${import.meta.resolve("../../lib/tracker/recent_policies.ts")}";
    const policies = new RecentPolicies();
    function remembered() {
      const workload = { kind: { name: "Deployment" }, overrides: { bakeMs: 1 }, templateOverrides: {} };
      policies.of(workload, undefined, {});
      return new WeakRef(workload);
    }
    const workload = remembered();
    // A WeakRef keeps its target until the current task has ended.
    await new Promise((resolve) => setTimeout(resolve));
    gc();
    console.log(workload.deref() ? "kept" : "freed", policies.constructor.name);
  `;
  const args = ["eval", "--v8-flags=--expose-gc", script];
  const { stdout } = await new Deno.Command(Deno.execPath(), { args, stderr: "inherit" }).output();
  assert.equal(new TextDecoder().decode(stdout), "freed RecentPolicies\n");
});
