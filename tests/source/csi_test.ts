import assert from "node:assert/strict";
import * as fc from "fast-check";
import {
  type Follower,
  type PodStatus,
  type ProviderClass,
  readPodStatus,
  rotate,
  rotatedBeforeStart,
  withStatuses,
} from "../../lib/source/csi.ts";

function statusOf(name: string, resourceVersion: string, status: object, owner = name, generation = 1) {
  // Each resourceVersion stands for a second, and a rewritten status was created in the first.
  const creationTimestamp = new Date(generation > 1 ? 1000 : Number(resourceVersion) * 1000).toISOString();
  const ownerReferences = [{ uid: owner }];
  const metadata = {
    namespace: "ns",
    name,
    uid: name,
    resourceVersion,
    generation,
    creationTimestamp,
    ownerReferences,
  };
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
    const to = statusOf(name, String(++sequence), mounted(version), owner, from ? 2 : 1)!;
    const rotated = state && from && rotate(state, from, to, { by: "watch", sequence, at: 0 });
    state = rotated ?? state;
    statuses.set(name, to);
    regroup();
    return rotated !== undefined;
  }
  for (const [name, version] of Object.entries(initial)) report(name, version);
  const restart = () => state = withStatuses(undefined, [...statuses.values()], String(sequence), sequence, true)!;
  return {
    report,
    restart,
    remove: (name: string) => statuses.delete(name) && regroup(),
    /** Records the class as it is now. The result restarts reroll, and answers whether it finds a rotation since. */
    record(follower: Partial<Follower> = {}) {
      const { digest, dataVersion: version } = state!.source;
      const recorded = { digest, version, mountsClass: true, rolledAt: undefined, ...follower };
      return () => rotatedBeforeStart(restart().source.mounts!, recorded);
    },
  };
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

Deno.test("a rotation counts once, in whatever order pods follow it or are replaced", async () => {
  const steps = fc.array(fc.tuple(fc.constantFrom("a", "b", "c"), fc.boolean()));
  await fc.assert(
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

Deno.test("a laggard that skips to versions that no pod has reported is a rotation", () => {
  const { report } = pods({ a: "1", b: "1" });
  assert.deepEqual([report("a", "2"), report("b", "3"), report("a", "3")], [true, true, false]);
});

Deno.test("with a version for each pod, each round of new versions is one rotation, in any order", async () => {
  const round = fc.shuffledSubarray(["a", "b", "c"], { minLength: 3 });
  await fc.assert(
    fc.property(fc.array(fc.tuple(round, fc.boolean()), { minLength: 1 }), (rounds) => {
      const { report, remove } = pods({ finished: "f", a: "a", b: "b", c: "c" });
      for (const [index, [order, areReplaced]] of rounds.entries()) {
        const rotations = order.filter((name) => report(name, `${name}${index}`));
        assert.equal(rotations.length, 1);
        for (const name of areReplaced ? order : []) {
          remove(name);
          assert.equal(report(name, `new ${name}${index}`), false);
        }
      }
    }),
    { seed: 1 },
  );
});

Deno.test("a round of versions for each pod stays one rotation across a restart", () => {
  const { report, restart } = pods({ a: "a1", b: "b1", c: "c1" });
  report("a", "a2");
  restart();
  assert.deepEqual([report("b", "b2"), report("c", "c2"), report("b", "b3")], [false, false, true]);
});

Deno.test("after a restart, the first pod to leave shared versions is a rotation, whichever had them last", () => {
  const { report, restart } = pods({ a: "1", finished: "1" });
  report("a", "2");
  report("finished", "2");
  restart();
  assert.ok(report("a", "3"));
});

Deno.test("the first list shows a rotation although a finished pod still has the recorded versions", () => {
  for (const initial of [{ finished: "1", a: "1" }, { finished: "f1", a: "a1", b: "b1" }] as Record<string, string>[]) {
    const { report, record } = pods(initial);
    const findsRotation = record();
    assert.equal(findsRotation(), false);
    report("a", "2");
    assert.equal(findsRotation(), true);
  }
});

Deno.test("the first list shows no rotation in pods that caught up with the record", () => {
  const { report, record } = pods({ finished: "1", a: "1", b: "1" });
  report("a", "2");
  const findsRotation = record();
  report("b", "2");
  assert.equal(findsRotation(), false);
});

Deno.test("new versions of a pod's own count only if the last roll does not replace that pod", () => {
  const findsRotationFor = (follower: Partial<Follower>) => {
    const { report, record } = pods({ a: "a1", b: "b1" });
    report("a", "a2");
    const findsRotation = record(follower);
    report("b", "b2");
    return findsRotation();
  };
  assert.equal(findsRotationFor({ rolledAt: 2000 }), false);
  assert.equal(findsRotationFor({ rolledAt: 1999 }), true);
  assert.equal(findsRotationFor({ rolledAt: 2000, mountsClass: false }), true);
});

Deno.test("pods that were all replaced show a rotation only if their versions may be shared", () => {
  const findsRotationIn = (versions: string[], mountsClass: boolean) => {
    const { report, remove, record } = pods({ old: "1" });
    const findsRotation = record({ mountsClass });
    for (const [index, version] of versions.entries()) report(`new-${index}`, version);
    remove("old");
    return findsRotation();
  };
  const cases = [["2", "2"], ["a", "b"], ["2"]];
  assert.deepEqual(cases.map((versions) => findsRotationIn(versions, true)), [true, false, false]);
  assert.deepEqual(cases.map((versions) => findsRotationIn(versions, false)), [true, false, true]);
});
