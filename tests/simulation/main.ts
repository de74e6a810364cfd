/**
 * `deno task simulate [HISTORIES [FIRST_SEED]]` shares the seeds among one worker for each core. The task's V8 flags
 * make V8 collect garbage less often, and on the worker's own thread, as no core is free.
 *
 * The real controller runs against a model of the API server, the workload controllers and the kubelet, on a virtual
 * clock. `history.ts` draws each history from its seed: the settings, the rights, each workload's strategy and policies,
 * and the steps. The checker in `oracle/` shares no code with the controller, and tracks which data each pod
 * started with. It has an invariant for each reason to wait, each eviction and each call to a pod, and compares the
 * conditions, `status` and the leader's gauges. From the record it takes only that reroll claims to have begun an
 * eviction or a reload. `oracle/limits.ts` has what it forgives. One history in 15 is also played on an unpinned twin,
 * to compare when each is down. A history that fails is shrunk, and its seed is printed.
 */

import { type Result, withCeilings } from "./search.ts";

const [count = 100_000, firstSeed = 1] = Deno.args.map(Number);
if (![count, firstSeed].every(Number.isSafeInteger) || count < 1) {
  console.error("Usage: deno task simulate [HISTORIES [FIRST_SEED]]");
  Deno.exit(2);
}

function finish({ rolls, forgiven, failure }: Result): never {
  console.log(failure ?? `${count} histories, ${rolls} rolls, no promise broken. Forgiven under a stated limit:`);
  for (const [limit, times] of failure ? [] : forgiven) console.log(`${String(times).padStart(8)}  ${limit}`);
  Deno.exit(failure ? 1 : 0);
}

const stride = Math.min(navigator.hardwareConcurrency, count);
const total: Result = { rolls: 0, forgiven: new Map() };
let [played, running] = [0, stride];
for (let index = 0; index < stride; index++) {
  const worker = new Worker(import.meta.resolve("./worker.ts"), { type: "module" });
  worker.postMessage([count - index, firstSeed + index, stride]);
  worker.onmessage = ({ data: result }: MessageEvent<Result | "played">) => {
    if (result === "played") return void (++played % 1000 === 0 && console.log(`${played} of ${count}`));
    if (result.failure) finish(result);
    total.rolls += result.rolls;
    for (const [limit, times] of result.forgiven) total.forgiven.set(limit, (total.forgiven.get(limit) ?? 0) + times);
    if (--running === 0) finish(withCeilings(total, count));
  };
}
