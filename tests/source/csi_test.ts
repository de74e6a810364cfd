import assert from "node:assert/strict";
import * as fc from "fast-check";
import { type PodStatus, type ProviderClass, readPodStatus, rotate, withStatuses } from "../../lib/source/csi.ts";

function statusOf(name: string, resourceVersion: string, status: object, owner = name) {
  const metadata = { namespace: "ns", name, uid: name, resourceVersion, ownerReferences: [{ uid: owner }] };
  return readPodStatus(JSON.parse(JSON.stringify({ metadata, status })));
}

const mounted = (...versions: string[]) => ({
  secretProviderClassName: "vault",
  objects: versions.map((version, index) => ({ id: `object-${index}`, version })),
});

/** The pods of one class. `report` answers whether that status was a rotation. */
function pods(initial: Record<string, string>) {
  const statuses = new Map<string, PodStatus>();
  let state: ProviderClass | undefined;
  let sequence = 0;
  const regroup = () => state = withStatuses(state, [...statuses.values()], String(sequence), sequence);
  function report(name: string, version: string, owner?: string): boolean {
    const from = statuses.get(name);
    const to = statusOf(name, String(++sequence), mounted(version), owner)!;
    const rotated = state && from && rotate(state, from, to, { by: "watch", sequence, at: 0 });
    state = rotated ?? state;
    statuses.set(name, to);
    regroup();
    return rotated !== undefined;
  }
  for (const [name, version] of Object.entries(initial)) report(name, version);
  return { report, remove: (name: string) => statuses.delete(name) && regroup() };
}

Deno.test("a status without a class or without objects is skipped", () => {
  for (const status of [{}, { ...mounted("1"), secretProviderClassName: "" }, mounted(), { objects: "text" }]) {
    assert.equal(statusOf("a", "1", status), undefined);
  }
});

Deno.test("a status's digest depends on every version, and not on their order", () => {
  const status = mounted("1", "2");
  const digest = (status: object) => statusOf("a", "1", status)!.digest;
  assert.equal(digest({ ...status, objects: status.objects.toReversed() }), digest(status));
  assert.notEqual(digest(mounted("2", "1")), digest(status));
});

Deno.test("only the first pod to report a version is a rotation, however far the others lag", () => {
  const { report } = pods({ a: "1", b: "1" });
  assert.deepEqual([report("a", "2"), report("a", "3"), report("b", "2"), report("b", "3")], [
    true,
    true,
    false,
    false,
  ]);
});

Deno.test("a new pod is no rotation, even under the name of the last", () => {
  const { report } = pods({ a: "1" });
  assert.deepEqual([report("a", "2", "next pod"), report("b", "3"), report("b", "3")], [false, false, false]);
});

Deno.test("a current pod that goes back to earlier versions is a rotation, once", () => {
  const { report } = pods({ a: "1", b: "1" });
  assert.deepEqual([report("a", "2"), report("b", "2"), report("b", "1"), report("a", "1")], [
    true,
    false,
    true,
    false,
  ]);
});

Deno.test("a laggard is no rotation when the pod that was first has gone", () => {
  const { report, remove } = pods({ a: "1", b: "1" });
  report("a", "2");
  remove("a");
  assert.equal(report("b", "2"), false);
});

Deno.test("once new pods have started on earlier versions, a return to the later ones is a rotation", () => {
  const { report, remove } = pods({ a: "1" });
  report("a", "2");
  report("b", "1");
  remove("a");
  assert.equal(report("b", "2"), true);
});

Deno.test("a rotation counts once, in whatever order pods follow it or are replaced", () => {
  const steps = fc.array(fc.tuple(fc.constantFrom("a", "b", "c"), fc.boolean()));
  fc.assert(
    fc.property(steps, (steps) => {
      const { report, remove } = pods({ a: "1", b: "1", c: "1" });
      assert.ok(report("a", "2"));
      for (const [name, isReplaced] of steps) {
        if (isReplaced) remove(name);
        assert.equal(report(name, "2"), false);
      }
    }),
    { seed: 1 },
  );
});
