/**
 * What has happened in a history, and the questions that the invariants ask about it. It uses no code of the controller,
 * and never reads what reroll's record says.
 */

import type { Cluster } from "../cluster/cluster.ts";
import { hasValue, type Pod } from "../cluster/kubelet.ts";
import {
  copyOf,
  type Json,
  LATE,
  mountedBy,
  RECORD,
  type Ref,
  same,
  SICK,
  templateOf,
  WORKLOADS,
} from "../cluster/objects.ts";
import type { Write } from "../cluster/store.ts";
import type { Setup } from "../history.ts";
import { type Receiver, SLOW_REPLY_MS } from "../reroll/network.ts";

/** Between its decision and the write, reroll may read a CronJob, pods or ConfigMaps. That takes up to this long. */
export const READS_MS = 120;

/** A roll, as of the moment when a replica sent it. */
export interface Roll {
  readonly workload: Ref;
  readonly sender: Receiver;
  readonly at: number;
  /** The store's version up to which the sender had been sent this resource, in the workload's namespace. */
  readonly received: Readonly<Record<string, number>>;
  /** The same, when it decided on the roll. That is earlier if it reads before it writes. */
  readonly knew: Readonly<Record<string, number>>;
  /** What the roll does. A "restoration" goes back to earlier pins, and carries no change. */
  readonly way: "rollout" | "evict" | "in-place" | "restoration";
  /** For a roll that writes pins, the text of that annotation. */
  readonly pins?: string | undefined;
  /** It may be for a release or for a pin that no pod can start on, and so may have gone past a cap. */
  mayPassCap?: boolean;
  /** The store's version once the server has applied the roll. */
  version: number;
}

/** A replica listed a resource, and so got no events for the versions after `from` and up to `to`. */
export interface Gap {
  readonly receiver: Receiver | undefined;
  readonly plural: string;
  readonly from: number;
  readonly to: number;
  readonly isFirst: boolean;
}

export interface OldPod {
  readonly pod: Pod;
  readonly source: Ref;
}

const templateChanges = new WeakMap<Write, boolean>();

export const changesTemplate = (write: Write): boolean =>
  templateChanges.getOrInsertComputed(write, ({ before, after }) => !same(templateOf(before), templateOf(after)));

/** Whether a user removed the record, or put an earlier one back. */
export function altersRecord({ writer, before, after }: Write): boolean {
  const [was, is] = [before, after].map((workload) => workload?.metadata.annotations[RECORD]);
  return writer === "user" && was !== is;
}

export class Journal {
  readonly rolls: Roll[] = [];
  readonly gaps: Gap[] = [];
  /** The store's version at the end of each rest, and each time that a standby began to lead. */
  readonly rests: number[] = [];
  /** The time of the last rest, and the workloads that had a pod on a value then which fails after its rollout. */
  restedAtMs = 0;
  sickAtRest = new Set<Ref>();
  /** The workloads whose delivery had failed at the last rest. */
  failedAtRest: readonly Ref[] = [];
  readonly takeovers: number[] = [];
  /** The store's version at each fault of a replica or of the network. */
  readonly faults: number[] = [];
  /** When each request was sent whose reply was slow. */
  readonly slowReplies: number[] = [];
  /** Each time that a user ran `reroll approve`, with the annotation that it wrote. */
  readonly approvals: { readonly workload: Ref; readonly text: string; readonly version: number }[] = [];
  /** When the server last stopped answering 403, for each resource. */
  readonly forbiddenUntil = new Map<string, number>();

  constructor(readonly cluster: Cluster, readonly setup: Setup) {}

  /** The first start of each replica, before the first rest, does not count. */
  get hasHadNoFault(): boolean {
    return !this.faults.some((fault) => fault >= this.rests[0]!);
  }

  get store() {
    return this.cluster.store;
  }

  /** How long ago a replica can have decided on a roll that it sends now, if it reads first. */
  readsMs(): number {
    const now = this.cluster.clock.now();
    return READS_MS + SLOW_REPLY_MS * this.slowReplies.filter((at) => now - at < 4 * SLOW_REPLY_MS).length;
  }

  noteRest(): void {
    const isSick = (pod: Pod) => hasValue(pod, LATE) || hasValue(pod, SICK);
    this.rests.push(this.store.version);
    this.restedAtMs = this.cluster.clock.now();
    this.sickAtRest = new Set(WORKLOADS.filter((workload) => this.cluster.podsOf(workload).some(isSick)));
  }

  restBefore(version: number): number {
    return this.rests.findLast((rest) => rest <= version) ?? 0;
  }

  rollsOf(workload: Ref): Roll[] {
    const createdAt = this.writesTo(workload)[0]!.version;
    return this.rolls.filter((roll) => roll.workload === workload && roll.version > createdAt);
  }

  wasEditedSince(workload: Ref, version: number): boolean {
    return this.writesTo(workload).some((write) => write.writer === "user" && write.before && write.version > version);
  }

  /** The writes to an object since it was last created. */
  writesTo(ref: Ref): readonly Write[] {
    const writes = this.store.writesTo(ref);
    return writes.slice(writes.findLastIndex(({ before }) => !before));
  }

  /** The last write that changed the pod template, or that began the run of a CronJob. */
  lastRollout(workload: Ref): number {
    const written = this.writesTo(workload).findLast(changesTemplate)!.version;
    return Math.max(written, this.rollsOf(workload).at(-1)?.version ?? 0);
  }

  sourcesOf(workload: Ref): Ref[] {
    return mountedBy(templateOf(this.store.get(workload)), workload.namespace);
  }

  /** The write since which the workload has followed the source without a break. */
  followedSince(workload: Ref, source: Ref): number {
    const follows = (object: Json) => mountedBy(templateOf(object), workload.namespace).includes(source);
    return this.writesTo(workload).findLast(({ before }) => !follows(before))!.version;
  }

  /** The keys of a source that count. */
  dataOf(source: Json): string | undefined {
    return source && JSON.stringify(this.setup.keys === "whole" ? source.data : source.data.x);
  }

  dataAt(source: Ref, version: number): string | undefined {
    return this.dataOf(this.store.writesTo(source).findLast((write) => write.after && write.version <= version)?.after);
  }

  /** The writes that gave a source other data than it last had. */
  editsOf(source: Ref): Write[] {
    return this.store.writesTo(source).filter(({ after, version }) =>
      after && ![undefined, this.dataOf(after)].includes(this.dataAt(source, version - 1))
    );
  }

  /** The writes to a source that are a reason to roll. */
  changesOf(source: Ref): Write[] {
    const { reloadOnCreate, reloadOnDelete } = this.setup;
    const edits = this.editsOf(source);
    return this.store.writesTo(source).filter((write) =>
      edits.includes(write) || (!write.before && reloadOnCreate) || (!write.after && reloadOnDelete)
    );
  }

  /** The running pods that read other data than a source, which the workload still follows, has now. */
  oldPods(workload: Ref): OldPod[] {
    const present = this.sourcesOf(workload).filter((source) => this.store.get(source));
    return this.cluster.podsOf(workload).flatMap((pod) =>
      pod.mounted.filter((source) =>
        present.includes(source) &&
        (this.dataOf(pod.got.get(source)) ?? this.dataAt(source, pod.startedAt ?? Infinity)) !==
          this.dataAt(source, Infinity)
      ).map((source) => ({ pod, source }))
    );
  }

  /** The edits that the sender of a roll had got as watch events, and that no rollout and no new pods have followed. */
  waitingEdits({ workload, sender, knew, pins }: Roll): Write[] {
    const since = this.lastRollout(workload);
    const template = templateOf(this.store.get(workload));
    // A pinned source needs a roll only while its data differs from its copy's. A rolled-back one is not carried.
    const isCarried = (source: Ref) => {
      const copy = copyOf(template, source);
      // A roll also takes a fresh copy that differs only in a key which does not count.
      const differs = copy && this.dataOf(this.store.get(copy)) !== this.dataOf(this.store.get(source));
      return !copy || (differs && pins !== undefined && !pins.includes(copy.name));
    };
    const hasOlderPod = (version: number) =>
      workload.plural === "cronjobs" || this.cluster.podsOf(workload).some(({ startedAt }) => startedAt! < version);
    return this.sourcesOf(workload).filter(isCarried).flatMap((source) => this.editsOf(source)).filter((
      { ref: { plural }, version },
    ) =>
      version > since && version <= knew[plural]! && hasOlderPod(version) &&
      !this.gaps.some((gap) => gap.receiver === sender && (gap.isFirst || gap.plural === plural) && gap.to >= version)
    ).sort((a, b) => a.version - b.version);
  }
}
