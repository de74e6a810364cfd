/** Generates histories. A history is a random policy and a random list of steps that happen to a cluster. */

import * as fc from "fast-check";

const source = fc.nat(2);
const workload = fc.nat(2);
const replica = fc.nat(1);
const feed = fc.constantFrom("configmaps", "secrets", "deployments", "statefulsets");
const ms = fc.constantFrom(0, 3, 8, 20, 300, 1500, 6000, 45_000);
const startMs = fc.array(fc.constantFrom(1, 5, 40, 900), { minLength: 1, maxLength: 3 });

const step = <const T extends string, F extends Record<string, fc.Arbitrary<unknown>>>(
  weight: number,
  type: T,
  fields: F,
) => ({
  weight,
  arbitrary: fc.record({ type: fc.constant(type), ...fields, thenMs: ms }, { noNullPrototype: true }) as fc.Arbitrary<
    { type: T; thenMs: number } & { [K in keyof F]: F[K] extends fc.Arbitrary<infer V> ? V : never }
  >,
});

const steps = fc.oneof(
  step(12, "edit", { source, key: fc.constantFrom("x", "y"), value: fc.nat(5) }),
  step(2, "label", { source }),
  step(2, "delete", { source }),
  step(3, "create", { source, value: fc.nat(2) }),
  step(4, "deploy", { workload, uses: fc.integer({ min: 1, max: 7 }) }),
  step(1, "undeploy", { workload }),
  step(4, "release", { workload }),
  step(2, "undo", { workload }),
  step(1, "strip", { workload, what: fc.constantFrom("record", "markers") }),
  step(2, "hold", { workload, on: fc.boolean() }),
  step(2, "reschedule", { workload }),
  step(2, "status", { workload }),
  step(2, "crash", { replica }),
  step(3, "start", { replica, startMs }),
  step(2, "failover", {}),
  step(2, "overlap", {}),
  step(4, "lag", { replica, feed, ms }),
  step(2, "cut", { replica, feed, ms }),
  step(4, "fault", { fault: fc.constantFrom("refused", "reply-lost", "lands-late", "slow-reply") }),
  step(3, "rest", {}),
);

export const histories = fc.record({
  debounceMs: fc.constantFrom(0, 0, 2000, 20_000),
  flapLimit: fc.constantFrom(0, 2, 5),
  keys: fc.constantFrom("whole", "consumed", "ignore-keys"),
  reloadStrategy: fc.constantFrom("env-vars", "annotations"),
  maxRollouts: fc.constantFrom(0, 0, 1),
  reloadOnCreate: fc.constantFrom(false, false, false, true),
  reloadOnDelete: fc.constantFrom(false, false, false, true),
  polled: fc.constantFrom(false, false, true),
  standby: fc.boolean(),
  rolloutMs: fc.constantFrom(50, 4000),
  steps: fc.array(steps, { maxLength: 40, size: "max" }),
}, { noNullPrototype: true });

export type History = typeof histories extends fc.Arbitrary<infer T> ? T : never;
export type Step = History["steps"][number];
