/** What `reroll status` says of each workload. It reads the store directly, so no time passes. */

import type { Api } from "../../../lib/api/types.ts";
import { Assessor } from "../../../lib/cli/assessor.ts";
import type { Snapshot } from "../../../lib/cli/snapshot.ts";
import { ApiError } from "../../../lib/api/errors.ts";
import type { Settings } from "../../../lib/options/settings.ts";
import type { WorkloadState } from "../../../lib/record/state.ts";
import { approvalFor } from "../../../lib/observe/approval.ts";
import { PodChecker } from "../../../lib/tracker/pods.ts";
import { Tracker } from "../../../lib/tracker/tracker.ts";
import type { Emit, Target } from "../../../lib/watch/events.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { allows, type Rights } from "../cluster/rights.ts";
import { answer } from "../cluster/server.ts";

/** What the commands say of one workload. `approval` is what `reroll approve` would write. */
export interface Answer {
  readonly state: string;
  readonly reason: string | null;
  readonly approval: string;
}

/** Resolves to the answer for each workload, by `namespace/name`. The user may list pods only if reroll may. */
export async function status({ store, clock }: Cluster, rights: Rights, settings: Settings) {
  const api: Api = {
    // deno-lint-ignore require-await
    async request(request) {
      if (!allows(rights, request.method, request.resource.plural)) throw new ApiError("forbidden", "no right");
      return answer(store, request);
    },
    serverTime: () => store.now() + 1000,
  };
  const list = async ({ resource, namespace }: Target, emit: Emit) => {
    await Promise.resolve();
    emit({ type: "listStarted" });
    for (const object of store.list(resource.plural, namespace)) emit({ type: "listed", object });
    emit({ type: "listEnded", version: `${store.version}` });
  };
  const stop = new AbortController();
  const parts = { api, watcher: { list, watch: list }, clock, report() {}, signal: stop.signal };
  const tracker = new Tracker(
    // The controller publishes the namespaces whose policy it may not read, and the commands then ignore those too.
    {
      ...parts,
      isCommand: true,
      ignoresPolicyOf: () => rights === "reloader",
      settings: { ...settings, namespaces: [] },
    },
    { stateChanged() {}, dropped() {}, unblocked() {} },
  );
  void tracker.cluster.run();
  await clock.advance(0);

  const pods = new PodChecker(tracker, () => {});
  const checkPods = (states: WorkloadState[]) => Promise.all(states.map((state) => pods.check(api, state)));
  const snapshot = {
    tracker,
    checkPods,
    whyUnread() {},
    hasUnseenPolicy() {},
    mistakesOf: () => [],
  } as unknown as Snapshot;
  const workloads = tracker.all().map(({ workload }) => workload).toArray();
  const assessor = await Assessor.afterPodChecks(snapshot, workloads);
  const answers = workloads.map((workload): [string, Answer] => {
    const { namespace, name, state, reason } = assessor.workload(workload, []);
    return [`${namespace}/${name}`, { state, reason, approval: approvalFor(tracker.stateOf(workload.uid)!, tracker) }];
  });
  stop.abort("answered");
  return new Map(answers);
}
