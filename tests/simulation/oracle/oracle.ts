/** Checks reroll's guarantees: at each roll, at each answer of `reroll status`, and at each rest. */

import type { ApiRequest } from "../../../lib/api/types.ts";
import type { Gauges } from "../../../lib/occurrence.ts";
import { isCall } from "../cluster/app_answers.ts";
import type { Cluster } from "../cluster/cluster.ts";
import type { Pod } from "../cluster/kubelet.ts";
import {
  APPROVAL,
  type Json,
  mountedBy,
  nameOf,
  pinsOf,
  RECORD,
  type Ref,
  STRATEGY,
  templateOf,
  WORKLOADS,
} from "../cluster/objects.ts";
import { workloadOf } from "../cluster/server.ts";
import type { Write } from "../cluster/store.ts";
import type { Setup } from "../history.ts";
import type { Observer, Receiver, WriteFault } from "../reroll/network.ts";
import type { Answer } from "../reroll/status.ts";
import { bakeFaultAtRest } from "./bake.ts";
import { faultBeforeRoll, faultOfConditions, mayHaveConditions } from "./conditions.ts";
import { APPROVABLE, GATE_INVARIANTS, type Halt, haltsOf, isApproved, PASSED_BY_RELEASE, stillHalts } from "./gates.ts";
import { changesTemplate, Journal, type OldPod, READS_MS, type Roll } from "./journal.ts";
import { EXTRA_ROLL_LIMITS, findLimit, type LimitName, OLD_POD_LIMITS } from "./limits.ts";
import {
  hadPins,
  isNamed,
  mayBePinned,
  pinFaultAtRest,
  pinsWrittenBy,
  removesPins,
  retriesRolledBackPins,
} from "./pins.ts";
import { PodRequests } from "./pod_requests.ts";
import {
  faultOfDeletingRevision,
  faultOfRollback,
  mayBeNewSpec,
  mayNeedNewPin,
  releaseFaultAtRest,
} from "./releases.ts";
import { isHeldBack, wasRollTakenBack } from "./rest.ts";
import { Statuses, statusesOf } from "./statuses.ts";

export class Violation extends Error {}

const RESOURCES = ["configmaps", "secrets", "namespaces", "deployments", "statefulsets", "cronjobs"];

const changesSpec = ({ method, body }: ApiRequest): boolean =>
  method === "POST" || (body as Json[]).some(({ path }) => path.startsWith("/spec"));

export class Oracle implements Observer {
  violation: Violation | undefined;
  readonly journal: Journal;
  readonly #podRequests: PodRequests;
  readonly #statuses: Statuses;
  /** The limit for each thing that was forgiven. An old pod counts once, however often it is looked at. */
  readonly forgiven = new Map<object, LimitName>();
  /** For each workload, the version up to which its pods provably have every change, so that none may cause a roll. */
  readonly #settled = new Map<Ref, number>();
  readonly #haltsAtRest = new Map<Ref, Halt[]>();
  /** When each replica last sent or began a roll for each workload, and that roll until the replica reports it. */
  readonly #claims = new Map<Receiver, Map<Ref, { at: number; roll?: Roll }>>();

  constructor(readonly cluster: Cluster, setup: Setup) {
    this.journal = new Journal(cluster, setup);
    this.#podRequests = new PodRequests(this.journal);
    this.#statuses = new Statuses(this.journal);
  }

  #fail(workload: Ref, what: string): void {
    this.violation ??= new Violation(`${workload.name} ${what}`);
  }

  listing(receiver: Receiver, plural: string, namespace = "one"): void {
    const { journal } = this;
    const to = journal.store.version;
    const position = receiver.position(plural, namespace);
    journal.gaps.push({ receiver, plural, from: position || journal.restBefore(to), to, isFirst: position === 0 });
  }

  #rollNow(workload: Ref, sender: Receiver, way: Roll["way"], pins?: string): Roll {
    const positions = (agoMs: number) =>
      Object.fromEntries(RESOURCES.map((plural) => [plural, sender.position(plural, workload.namespace, agoMs)]));
    const { setup, store } = this.journal;
    const readsFirst = way !== "rollout" || workload.plural === "cronjobs" || mayBePinned(setup, workload) ||
      store.since(workload, sender.position(workload.plural, workload.namespace, READS_MS))
        .some((object) => object?.metadata.annotations[STRATEGY] === "in-place");
    const [received, knew] = [positions(0), positions(readsFirst ? this.journal.readsMs() : 0)];
    return { workload, sender, way, pins, at: this.cluster.clock.now(), received, knew, version: Infinity };
  }

  /** A request is judged as of its sending, and the verdict counts only if the server applies it. */
  sending(sender: Receiver, request: ApiRequest, fault: WriteFault | undefined): (() => void) | undefined {
    const { journal } = this;
    if (request.resource.plural === "configmaps") {
      if (fault === "slow-reply") journal.slowReplies.push(this.cluster.clock.now());
      return () => {
        if (request.method === "DELETE" && isNamed(journal, request.namespace!, request.name!)) {
          this.violation ??= new Violation("a workload has lost a copy that is named");
        }
      };
    }
    if (request.method === "DELETE") {
      const fault = faultOfDeletingRevision(journal, request);
      return () => fault && (this.violation ??= new Violation(fault));
    }
    if (request.resource.plural === "pods") return this.#sendingToPod(sender, request);
    const workload = workloadOf(request)!;
    if (request.subresource === "status") {
      if (!mayHaveConditions(journal, workload)) this.#fail(workload, "got a condition that it did not ask for");
      return undefined;
    }
    const way = journal.store.get(workload) && this.#wayOf(workload, request, sender);
    if (!way) return undefined;
    const canHavePins = mayBePinned(journal.setup, workload);
    const pins = canHavePins ? pinsWrittenBy(request) : undefined;
    const roll = this.#rollNow(workload, sender, way, pins);
    if (way !== "restoration") this.#claimsOf(sender).set(workload, { at: roll.at, roll });
    // Other pins are other data.
    const judge = this.#judge(roll, canHavePins && (pins !== undefined || removesPins(request)));
    return () => {
      judge();
      const approvals = journal.store.since(workload, roll.knew[workload.plural]!)
        .map((object) => object?.metadata.annotations[APPROVAL]);
      const isLeft = approvals.every((approval) => approval !== undefined && approval === approvals[0]);
      if (isLeft && way !== "restoration" && request.method === "PATCH") {
        this.#fail(workload, "still has the approval that its roll used");
      }
    };
  }

  /**
   * What kind of roll the request is, if it is one. An eviction or a reload begins with a write of the record alone. The
   * checker takes from it only that reroll claims to have begun one, and which.
   */
  #wayOf(workload: Ref, request: ApiRequest, sender: Receiver): Roll["way"] | undefined {
    if (request.method === "POST") return "rollout";
    const written = (request.body as Json[]).find(({ op, path }) => op === "add" && path.endsWith("~1seen"))?.value;
    const { roll, delivery } = JSON.parse(written ?? "{}");
    const stored = this.journal.store.get(workload).metadata.annotations[RECORD] ?? "{}";
    const now = this.cluster.clock.now();
    const isFresh = roll && now - roll.at <= READS_MS && roll.at !== JSON.parse(stored).roll?.at;
    const wasSent = this.journal.rollsOf(workload).at(-1)?.at! >= roll?.at;
    if (changesSpec(request)) return (isFresh && !wasSent) || !pinsWrittenBy(request) ? "rollout" : "restoration";
    const isKnown = workload.plural === "cronjobs" || this.#claimsOf(sender).get(workload)?.at! >= roll?.at || wasSent;
    return !isFresh || isKnown || delivery?.way.name === "rollout" ? undefined : delivery?.way.name ?? "evict";
  }

  /** If reroll may not store the record, a delivery that goes pod by pod begins without a write. */
  reportedRoll(sender: Receiver, name: string): void {
    const workload = WORKLOADS.find((workload) => workload.name === name)!;
    const object = this.journal.store.get(workload);
    const sent = this.#claimsOf(sender).get(workload)?.roll;
    // Another leader can have written the same marker, or in the same millisecond the same record.
    const wasSent = sent &&
      (sent.way === "rollout" || this.journal.rolls.some((roll) => roll.workload === workload && roll.at === sent.at));
    this.#claimsOf(sender).set(workload, { at: this.cluster.clock.now() });
    if (wasSent || !object || workload.plural === "cronjobs") return;
    const [known] = this.journal.store.since(workload, sender.position(workload.plural, workload.namespace));
    const way = known?.metadata.annotations[STRATEGY] === "in-place" ? "in-place" : "evict";
    this.#judge(this.#rollNow(workload, sender, way), false)();
  }

  reportedAlteredRecord(): void {
    this.#statuses.noteAlteredRecord();
  }

  #claimsOf(sender: Receiver) {
    return this.#claims.getOrInsertComputed(sender, () => new Map());
  }

  missedPod(name: string): void {
    const pod = this.cluster.allPods.findLast(({ ref }) => ref.name === name);
    if (pod) this.#podRequests.missedAt.set(pod.workload, this.journal.store.version);
  }

  #judge(roll: Roll, changesPins: boolean): () => void {
    const { journal } = this;
    const { workload } = roll;
    const passedGate = this.#gatePassedBy(roll) ?? faultBeforeRoll(journal, roll);
    const cause = changesPins ? "change" : this.#causeOf(roll);
    return () => {
      roll.version = journal.store.version;
      journal.rolls.push(roll);
      if (passedGate) this.#fail(workload, `was rolled ${passedGate}`);
      if (!cause) this.#fail(workload, "was rolled without a change");
      else if (cause !== "change") this.forgiven.set(roll, cause);
    };
  }

  #sendingToPod(sender: Receiver, request: ApiRequest): (() => void) | undefined {
    const { name = "", subresource } = request;
    const pod = this.cluster.findPod(name.split(":")[0]!);
    if (!pod || !subresource) return undefined;
    // reroll also evicts the pod of a pinned StatefulSet that failed on pins which are no longer in use.
    const pins = pinsOf(JSON.parse(pod.template));
    const keepsCrashing = pod.crashedAt.length > 0 && pins !== pinsOf(templateOf(this.journal.store.get(pod.workload)));
    if (!isCall(request) && pins && (!pod.ready || keepsCrashing)) return undefined;
    const now = this.#rollNow(pod.workload, sender, isCall(request) ? "in-place" : "evict");
    const fault = isCall(request)
      ? this.#podRequests.faultOfCall(pod, now)
      : this.#podRequests.faultOfEviction(pod, now);
    return () => fault && this.#fail(pod.workload, fault);
  }

  #gatePassedBy(roll: Roll): string | undefined {
    const { journal } = this;
    const { workload, pins } = roll;
    // No gate stops a rollback, or putting back pins that a user has dropped.
    if (roll.way === "restoration") {
      return hadPins(journal, workload, pins!) ? faultOfRollback(journal, roll) : "back to pins that it never had";
    }
    const isNeeded = mayBePinned(journal.setup, workload) && mayNeedNewPin(journal, roll);
    const isRelease = mayBePinned(journal.setup, workload) && mayBeNewSpec(journal, roll);
    roll.mayPassCap = isNeeded || isRelease;
    if (isNeeded) return undefined;
    const approved = isApproved(journal, roll);
    if (!approved && this.#haltsAtRest.get(workload)?.some((halt) => stillHalts(journal, roll, halt))) {
      return "although its halt had not ended";
    }
    if (pins && retriesRolledBackPins(journal, workload, pins)) return "for data that had been rolled back";
    return Object.keys(GATE_INVARIANTS).filter((name) => !approved || !APPROVABLE.includes(name))
      .filter((name) => !isRelease || !PASSED_BY_RELEASE.includes(name))
      .find((name) => GATE_INVARIANTS[name]!(journal, roll));
  }

  /** "change" if a change called for the roll, or else the limit that explains it. */
  #causeOf(roll: Roll): "change" | LimitName | undefined {
    const { journal } = this;
    const { workload } = roll;
    const writes = journal.writesTo(workload);
    const settled = Math.max(this.#settled.get(workload) ?? 0, journal.restBefore(writes[0]!.version));
    const rolls = journal.rollsOf(workload).filter(({ way }) => way !== "restoration");
    const since = journal.sourcesOf(workload).flatMap((source) => journal.changesOf(source))
      .filter(({ version }) => version > settled);
    // A roll carries no change of a source that the pod template did not use then.
    const carried = ({ knew, version }: Roll, change: Write) =>
      change.version <= knew[change.ref.plural]! &&
      mountedBy(templateOf(journal.store.since(workload, version)[0]), workload.namespace).includes(change.ref);
    const changes = since.filter((change) => !rolls.some((roll) => carried(roll, change)));
    const releasedAt = writes.findLast((write) => write.writer === "user" && changesTemplate(write))!.version;
    const hasOldPod = journal.oldPods(workload).length > 0;
    if (changes.some(({ version }) => hasOldPod || version > releasedAt)) return "change";
    if (this.#takesOver(roll, rolls.at(-1))) return "change";
    if (changes.length > 0) return "a change and a release whose order is unknown";
    return findLimit(EXTRA_ROLL_LIMITS, journal, roll, settled);
  }

  /** Whether the roll takes over the changes of the last one, whose way could not deliver them. */
  #takesOver(roll: Roll, last: Roll | undefined): boolean {
    const { journal } = this;
    const { workload } = roll;
    if (last?.way === "in-place") {
      const isForbidden = ["pods", "replicasets", workload.plural]
        .some((plural) => journal.forbiddenUntil.get(plural)! >= last.at - this.#startedAt);
      return isForbidden || this.#podRequests.callsForRestart(workload, last.version);
    }
    const changedAt = Math.max(
      ...journal.sourcesOf(workload).map((source) => journal.changesOf(source).at(-1)?.at ?? 0),
    );
    // reroll orders a pod and a change by whole seconds, and by when it saw the change.
    return roll.way === "evict" && last?.way !== "evict" &&
      this.cluster.podsOf(workload).some(({ createdAt }) => createdAt <= Math.max(changedAt + 2000, last?.at ?? 0));
  }

  /** The time by reroll's clock at which its monotonic clock was zero. */
  get #startedAt(): number {
    return this.cluster.clock.now() - this.cluster.clock.monotonic();
  }

  /** A user's release replaces every pod, and every replica can tell that it came after all changes so far. */
  released(workload: Ref): void {
    this.#settled.set(workload, this.cluster.store.version);
  }

  /** The workload's old pods that no limit explains. */
  #oldPods(workload: Ref): OldPod[] {
    return this.journal.oldPods(workload).filter((old) => {
      const limit = findLimit(OLD_POD_LIMITS, this.journal, workload, old);
      if (limit) this.forgiven.set(old.pod, limit);
      return !limit;
    });
  }

  get #workloads(): Ref[] {
    return WORKLOADS.filter((workload) => this.cluster.store.get(workload));
  }

  /** `current` means no old pod. The command lists everything, so it has the limits of a replica that starts now. */
  answered(answers: ReadonlyMap<string, Answer>): void {
    const { gaps, store } = this.journal;
    const [from, to] = [this.journal.restBefore(store.version), store.version];
    gaps.push(...RESOURCES.map((plural) => ({ receiver: undefined, plural, from, to, isFirst: true })));
    for (const workload of this.#workloads.filter((workload) => answers.get(nameOf(workload))?.state === "current")) {
      const old = this.#oldPods(workload).find(({ pod }) => !this.#awaitsSecondCall(pod));
      if (old) this.#fail(workload, `is called current, but ${old.pod.ref.name} has old data of ${old.source.name}`);
    }
    gaps.length -= RESOURCES.length;
  }

  /** An app that was not ready may fail reroll's first call. The second one decides for it. */
  #awaitsSecondCall(pod: Pod): boolean {
    const [before, last] = [-2, -1].map((at) => this.cluster.answers.filter((given) => given.pod === pod).at(at));
    const changedAt = this.journal.rollsOf(pod.workload).at(-1)?.version ?? 0;
    return last !== undefined && !last.wasReady && last.version >= changedAt &&
      !(before && before.version >= changedAt);
  }

  comparedWaits(gauges: Gauges, answers: ReadonlyMap<string, Answer>): void {
    for (const workload of this.#workloads) {
      const [statuses, answer] = [statusesOf(workload, gauges, answers), answers.get(nameOf(workload))];
      const isComparable = answer && statuses[0] === statuses[1] && this.journal.hasHadNoFault;
      const fault = this.#statuses.faultOfWait(workload, statuses) ??
        (isComparable ? faultOfConditions(this.journal, workload, answer) : undefined);
      if (fault) this.#fail(workload, fault);
    }
  }

  /** The workloads have been created and adopted, and nothing has changed yet. */
  began(): void {
    const { journal } = this;
    for (const workload of this.#workloads) this.#settled.set(workload, journal.store.version);
    journal.noteRest();
  }

  /** Checks, long after the last fault, that every old pod has a cause, and that the leader and the commands report it. */
  atRest(leader: Receiver, gauges: Gauges, answers: ReadonlyMap<string, Answer>): void {
    const { journal } = this;
    for (const workload of this.#workloads) {
      const [leaders, commands] = statusesOf(workload, gauges, answers);
      const answer = answers.get(nameOf(workload));
      const fault = this.#statuses.faultAtRest(workload, [leaders, commands], this.#oldPods(workload).length > 0) ??
        bakeFaultAtRest(journal, workload, leaders) ??
        (answer && leaders === commands && !this.#statuses.mayShowEndedBake(answer)
          ? faultOfConditions(journal, workload, answer)
          : undefined) ??
        (answer?.reason === "baking" ? this.#statuses.faultOfBaking(workload) : undefined) ??
        (mayBePinned(journal.setup, workload)
          ? pinFaultAtRest(journal, workload) ?? releaseFaultAtRest(journal, workload)
          : undefined);
      if (fault) this.#fail(workload, fault);
      this.#haltsAtRest.set(workload, haltsOf(journal, this.#rollNow(workload, leader, "rollout")));
      if (isHeldBack(journal, workload)) continue;
      const old = this.#oldPods(workload).find((old) => !wasRollTakenBack(journal, workload, old));
      if (old) this.#fail(workload, `is at rest with ${old.pod.ref.name} on old data of ${old.source.name}`);
      if (journal.oldPods(workload).length > 0) continue;
      this.#settled.set(workload, journal.store.version);
      if (workload.plural !== "cronjobs" && commands.startsWith("unknown")) {
        this.#fail(workload, "is at rest with no record");
      }
    }
    journal.failedAtRest = this.#workloads.filter((workload) => answers.get(nameOf(workload))?.state === "failed");
    journal.noteRest();
  }
}
