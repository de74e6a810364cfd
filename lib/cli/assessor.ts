/** Puts the controller's own questions to a survey, and words the answers. */

import { BEFORE_ALL } from "../api/resource_version.ts";
import { timestamp } from "../base/clock.ts";
import { quote, someOf } from "../base/text.ts";
import { decide, staleReason } from "../decide/decide.ts";
import type { Plan, Wait } from "../decide/plan.ts";
import { rolloutOf } from "../decide/rollout.ts";
import { Slots } from "../decide/slots.ts";
import { kindsWithPatterns, matchSource, namedSources, type Verdict } from "../match/follow.ts";
import { formatDuration } from "../options/duration.ts";
import type { SourceEntry } from "../record/entry.ts";
import { whyInMemory, type WorkloadState } from "../record/state.ts";
import { sourceId, sourceRef } from "../source/id.ts";
import type { SourceRef } from "../source/source.ts";
import type { Tracker } from "../tracker/tracker.ts";
import { matchesPattern } from "../workload/pattern.ts";
import { resumeAt } from "../workload/pause.ts";
import type { Workload } from "../workload/workload.ts";
import { type ControllerEvent, reportedWait } from "./events.ts";
import { byName, type FollowerReport, type SourceReport, type WorkloadReport, type WorkloadStatus } from "./reports.ts";
import { whySourcesAreOff } from "./scope.ts";
import type { Snapshot } from "./snapshot.ts";

const IN_MEMORY = {
  state: "state is memory",
  size: "it has too many sources to record",
  newer: "its record is of a newer format",
} as const;

const NOT_RECORDED = "not recorded";
const MAX_NAMED = 3;

export function standing(
  state: WorkloadStatus["state"],
  reason: string | null,
  detail: string,
  until?: number,
): WorkloadStatus {
  return { state, reason, detail, until: until === undefined ? null : timestamp(until) };
}

/** The entry, owing a roll that this process has not seen the cause of. */
function owing(entry: SourceEntry | undefined, now: number): SourceEntry {
  const last = { earliest: BEFORE_ALL, latest: BEFORE_ALL, sequence: 0, at: now };
  const pending = {
    what: "changed",
    since: now,
    data: "",
    last,
    live: false,
    awaitsReturn: false,
    required: false,
  } as const;
  return { version: BEFORE_ALL, ...entry, stale: true, pending };
}

function missingHost({ argo, templateOwner, followRules }: Workload): string[] {
  const ref = argo?.workloadRef;
  return followRules && ref?.kind === "Deployment" && !templateOwner
    ? [`workloadRef names the Deployment ${quote(ref.name)}, which was not found`]
    : [];
}

/** Valid for as long as the survey does not change. */
export class Assessor {
  readonly #snapshot: Snapshot;
  readonly #tracker: Tracker;
  readonly #slots = new Slots();
  readonly #now: number;

  constructor(snapshot: Snapshot) {
    this.#snapshot = snapshot;
    this.#tracker = snapshot.tracker;
    this.#now = snapshot.tracker.now();
    for (const state of this.#tracker.all()) {
      this.#slots.update(state, rolloutOf(state, this.#tracker.settings, this.#now).state);
    }
  }

  workload(cached: Workload, events: readonly ControllerEvent[]): WorkloadReport {
    const state = this.#tracker.stateOf(cached.uid);
    const workload = state?.workload ?? cached;
    const { kindName: kind, namespace, name } = workload;
    const sources = this.#candidates(workload).map((ref) => this.#source(workload, ref)).sort(byName);
    const inherited = this.#tracker.cluster.namespaces.get(namespace)?.problems ?? [];
    return {
      kind,
      namespace,
      name,
      ...state && workload.followRules ? this.#standing(state, sources, events) : this.#withoutWishes(workload, events),
      lastRoll: state?.roll ? { at: timestamp(state.roll.at), sources: state.roll.sources } : null,
      sources,
      mistakes: [
        ...workload.mistakes,
        ...missingHost(workload),
        ...inherited.map((problem) => `on the namespace, ${problem}`),
      ],
    };
  }

  /** None for a workload that has nothing to do with the source. */
  follower(cached: Workload, ref: SourceRef): FollowerReport | undefined {
    const state = this.#tracker.stateOf(cached.uid);
    const workload = state?.workload ?? cached;
    if (workload.isSpare) return undefined;
    if (!this.#candidates(workload).some((other) => sourceId(other) === sourceId(ref))) return undefined;
    const { kindName: kind, namespace, name } = workload;
    const verdict = this.#verdict(workload, ref);
    const report = { kind, namespace, name, follows: verdict.follows, why: verdict.reason, reason: null, detail: "" };
    if (!verdict.follows || !state) return report;

    const sources = new Map([[sourceId(ref, namespace), owing(undefined, this.#now)]]);
    const { wait } = this.#plan({ ...state, sources }, "as of now");
    const detail = [this.#whichKeys(workload, ref, verdict), wait && this.#told(workload, wait)].filter(Boolean).join(
      "; ",
    );
    return { ...report, reason: wait?.reason ?? null, detail };
  }

  /** A hold can come from three places, and whoever would lift it must know which. */
  #told({ overrides, namespace }: Workload, { reason, detail }: Wait): string {
    const inherited = this.#tracker.cluster.namespaces.get(namespace)?.overrides;
    if (reason !== "hold" || !(overrides.hold ?? inherited?.hold ?? this.#tracker.settings.hold)) return detail;
    if (overrides.hold) return "the workload has reroll.dev/hold";
    return inherited?.hold
      ? "the namespace has reroll.dev/hold"
      : "the controller has --hold, or hold in its live configuration";
  }

  #withoutWishes({ kind, isSpare, uid }: Workload, events: readonly ControllerEvent[]): WorkloadStatus {
    if (isSpare) {
      const stray = events.findLast(({ reason }) => reason === "StraySpare");
      return standing("stale", "replacing", stray?.message ?? "it stands in for a Job that is being run again");
    }
    const guest = this.#tracker.all().find(({ workload }) =>
      workload.followRules && workload.templateOwner?.uid === uid
    )?.workload;
    if (guest) {
      return standing("unfollowed", "not-asked", `it holds the template of the Rollout ${guest.name}: explain that`);
    }
    const { autoAnnotation, autoReloadAll } = this.#tracker.settings;
    const skipped = autoReloadAll && kind.batch ? ", and --auto-reload-all skips Jobs and CronJobs" : "";
    const detail = `no annotation asks to follow anything${skipped}: set ${autoAnnotation}: "true"`;
    return standing("unfollowed", "not-asked", detail);
  }

  /** Every source that the workload uses, names, matches or has a record of. */
  #candidates(workload: Workload): SourceRef[] {
    const { namespace, template, followRules, uid } = workload;
    const recorded = this.#tracker.stateOf(uid)?.sources.keys() ?? [];
    const refs = [
      ...template.references.map(({ kind, name }) => ({ kind, namespace, name })),
      ...namedSources(workload),
      ...[...recorded].flatMap((id) => sourceRef(id, namespace) ?? []),
      ...kindsWithPatterns(workload).flatMap((kind) =>
        [...this.#tracker.sourceNames(kind, namespace)]
          .filter((name) => followRules?.[kind].patterns.some((pattern) => matchesPattern(pattern, name)))
          .map((name) => ({ kind, namespace, name }))
      ),
    ];
    return [...new Map(refs.map((ref) => [sourceId(ref), ref])).values()];
  }

  #entry({ uid, namespace }: Workload, ref: SourceRef): SourceEntry | undefined {
    return this.#tracker.stateOf(uid)?.sources.get(sourceId(ref, namespace));
  }

  #verdict(
    workload: Workload,
    ref: SourceRef,
    sourceAnnotations = this.#tracker.getSource(ref)?.source?.sourceAnnotations,
  ): Verdict {
    const { settings } = this.#tracker;
    const off = whySourcesAreOff(settings, ref.kind);
    if (off) return { follows: false, reason: off };
    const recorded = this.#entry(workload, ref) !== undefined;
    return matchSource(workload, { ...ref, sourceAnnotations, recorded }, this.#tracker.policyOf(workload), settings);
  }

  #source(workload: Workload, ref: SourceRef): SourceReport {
    const { kind, namespace, name } = ref;
    const verdict = this.#verdict(workload, ref);
    const entry = this.#entry(workload, ref);
    const report = (state: SourceReport["state"], detail: string, why = verdict.reason): SourceReport => (
      { kind, namespace, name, state, why, detail, mistakes: this.#snapshot.mistakesOf(ref) }
    );
    const unread = this.#snapshot.whyUnread(ref);
    if (!verdict.follows) {
      const willing = { ignore: false, match: true, allowedNamespaces: [workload.namespace] };
      const mayFollow = unread && this.#verdict(workload, ref, willing).follows;
      return mayFollow ? report("unknown", unread, "depends on the source's annotations") : report("unfollowed", "");
    }
    if (entry?.pending) {
      return report("stale", entry.pending.what === "changed" ? "changed" : `was ${entry.pending.what}`);
    }
    if (entry?.stale) return report("stale", "the record says so");
    if (unread) return report("unknown", unread);
    if (entry?.ahead) return report("unknown", "it changed while it was read");

    const source = this.#tracker.getSource(ref)?.source;
    if (source && !source.deleted) {
      return entry?.provisional
        ? report("unknown", NOT_RECORDED)
        : report("current", this.#whichKeys(workload, ref, verdict));
    }
    if (kind === "SecretProviderClass") return report("missing", "no pod mounts it");
    const selector = this.#tracker.settings.resourceLabelSelector;
    return report(
      "missing",
      `does not exist${selector && `, or does not match --resource-label-selector=${selector}`}`,
    );
  }

  #whichKeys(workload: Workload, { kind, name }: SourceRef, verdict: Verdict): string {
    if (!verdict.follows || !verdict.selection) return "";
    const { compare, ignoreKeys } = this.#tracker.policyOf(workload);
    const used = workload.template.references.find((found) => found.kind === kind && found.name === name)?.keys;
    return compare === "consumed" && used
      ? `under compare: consumed, only these keys count: ${
        someOf(used.filter(verdict.selection.counts), 5, String) || "none"
      }`
      : `ignore-keys leaves out ${someOf(ignoreKeys, 5, String)}`;
  }

  /** A wait for quiet runs from when the controller saw the change. For one in the past, that cannot be known here. */
  #plan(state: WorkloadState, changed: "as of now" | "in the past"): Plan {
    const policy = this.#tracker.policyOf(state.workload);
    return decide({
      state,
      policy: changed === "in the past" ? { ...policy, debounceMs: 0, flapLimit: 0 } : policy,
      settings: this.#tracker.settings,
      rollouts: this.#slots.rolloutsBeside(state, this.#tracker.settings.maxRolloutsPerNamespace),
      polled: false,
      deferred: {},
      now: this.#now,
    });
  }

  #standing(
    state: WorkloadState,
    sources: readonly SourceReport[],
    events: readonly ControllerEvent[],
  ): WorkloadStatus {
    const { workload } = state;
    if (workload.terminating) return standing("unfollowed", "terminating", "it is being deleted");
    const rollout = rolloutOf(state, this.#tracker.settings, this.#now);
    const found = this.#stale(state, events) ?? this.#unknown(state, sources, events);
    if (found) return found;
    if (rollout.state === "failed") return standing("failed", null, "the rollout has failed or timed out");
    const { pause } = state.workload;
    if (pause?.ours) {
      return standing(
        "rolling",
        null,
        "its pods are replaced once its pause-period is over",
        resumeAt(pause) || undefined,
      );
    }
    if (rollout.state === "progressing") return standing("rolling", null, "its pods are being replaced");
    return sources.some(({ state }) => state !== "unfollowed")
      ? standing("current", null, "")
      : standing("unfollowed", "no-sources", "its annotations select no source");
  }

  #stale(state: WorkloadState, events: readonly ControllerEvent[]): WorkloadStatus | undefined {
    // The record can tell of a debt to a source that we may not read.
    const entries = state.sources.entries().map(([id, entry]) =>
      [id, entry.stale && !entry.pending && !entry.ahead ? owing(entry, this.#now) : entry] as const
    );
    const plan = this.#plan({ ...state, sources: new Map(entries) }, "in the past");
    const reason = staleReason(state, plan, rolloutOf(state, this.#tracker.settings, this.#now));
    if (!reason) return undefined;
    if (plan.wait) return standing("stale", reason, this.#told(state.workload, plan.wait), plan.wait.until);
    if (reason === "due") return reportedWait(events, state.roll?.at ?? 0, this.#now) ?? this.#due(state);
    const evict = "set reroll.dev/reload-strategy: evict";
    const detail = reason === "evicting"
      ? "its outdated pods are being evicted"
      : reason === "reverted"
      ? `another writer took the roll back before it finished: restart it, or ${evict}`
      : state.workload.progress.paused
      ? "it was rolled, but is paused: resume it"
      : `it was rolled, but its update strategy replaces no pods: delete them, or ${evict}`;
    return standing("stale", reason, detail);
  }

  #due({ workload }: WorkloadState): WorkloadStatus {
    const { debounceMs } = this.#tracker.policyOf(workload);
    const quiet = debounceMs > 0
      ? ` after ${formatDuration(debounceMs)} of quiet, which only the controller times`
      : "";
    return standing("stale", "due", `a roll is due${quiet}; if this lasts, check that the controller runs`);
  }

  #unknown(
    state: WorkloadState,
    sources: readonly SourceReport[],
    events: readonly ControllerEvent[],
  ): WorkloadStatus | undefined {
    const { workload } = state;
    const unknown = sources.filter(({ state }) => state === "unknown");
    const ids = someOf(unknown, MAX_NAMED, ({ kind, name }) => `${kind} ${name}`);
    if (unknown.some(({ detail }) => detail === NOT_RECORDED)) {
      const inMemory = whyInMemory(state, this.#tracker.policyOf(workload));
      const why = inMemory
        ? IN_MEMORY[inMemory]
        : events.findLast(({ reason }) => reason === "RecordInMemory")?.message;
      return why
        ? standing("unknown", "in-memory", `only the controller knows what its pods got: ${why}`)
        : standing("unknown", "unrecorded", `the controller has not recorded ${ids} for it yet`);
    }
    if (unknown[0]) return standing("unknown", "unreadable", `${ids} could not be compared: ${unknown[0].detail}`);
    const unread = kindsWithPatterns(workload).map((kind) => this.#snapshot.whyUnread({ ...workload, kind })).find(
      Boolean,
    );
    return unread ? standing("unknown", "unreadable", `its patterns could not be tried: ${unread}`) : undefined;
  }
}
