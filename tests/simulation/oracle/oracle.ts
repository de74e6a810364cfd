/** Checks reroll's guarantees: at each roll, at each answer of `reroll status`, and at each rest. */

import type { ApiRequest } from "../../../lib/api/types.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { DB, type Json, nameOf, namespaceRef, type Ref, WEB, WORKLOADS } from "../cluster/objects.ts";
import { workloadOf } from "../cluster/server.ts";
import type { Setup } from "../history.ts";
import type { Observer, Receiver } from "../reroll/network.ts";
import { GATE_INVARIANTS, type Halt, haltsOf, isComplete, stillHalts } from "./gates.ts";
import { Calls, reloadsInPlace } from "./in_place.ts";
import { changesTemplate, Journal, type OldPod, type Roll } from "./journal.ts";
import { EXTRA_ROLL_LIMITS, findLimit, type LimitName, OLD_POD_LIMITS } from "./limits.ts";
import {
  hadPins,
  isNamed,
  isPinned,
  pinFaultAtRest,
  pinsWrittenBy,
  restoresDroppedPins,
  retriesRolledBackPins,
  wasRolledBack,
} from "./pins.ts";
import { earlierThan } from "./stages.ts";

export class Violation extends Error {}

const RESOURCES = ["configmaps", "secrets", "namespaces", "deployments", "statefulsets", "cronjobs"];
/** Between its decision and the write, reroll may read a CronJob, pods or ConfigMaps. That takes up to this long. */
const READS_MS = 50;

const isRoll = ({ method, body }: ApiRequest): boolean =>
  method === "POST" || (body as Json[]).some(({ path }) => path.startsWith("/spec"));

export class Oracle implements Observer {
  violation: Violation | undefined;
  /** These writes go back to an earlier pod template, so they carry no change. */
  readonly #restorations = new Set<Roll>();
  readonly journal: Journal;
  readonly calls: Calls;
  /** The limit for each thing that was forgiven. An old pod counts once, however often it is looked at. */
  readonly forgiven = new Map<object, LimitName>();
  /** For each workload, the version up to which its pods provably have every change, so that none may cause a roll. */
  readonly #settled = new Map<Ref, number>();
  readonly #haltsAtRest = new Map<Ref, Halt[]>();

  constructor(readonly cluster: Cluster, setup: Setup) {
    this.journal = new Journal(cluster, setup);
    this.calls = new Calls(this.journal);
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

  #rollNow(workload: Ref, sender: Receiver): Roll {
    const positions = (agoMs: number) =>
      Object.fromEntries(RESOURCES.map((plural) => [plural, sender.position(plural, workload.namespace, agoMs)]));
    const { setup } = this.journal;
    const knew = positions(
      workload.plural === "cronjobs" || isPinned(setup, workload) || reloadsInPlace(setup, workload) ? READS_MS : 0,
    );
    return { workload, sender, at: this.cluster.clock.now(), received: positions(0), knew, version: Infinity };
  }

  /** A roll is judged as of its sending, and the verdict counts only if the server applies it. */
  sending(sender: Receiver, request: ApiRequest): (() => void) | undefined {
    const { journal } = this;
    if (request.resource.plural === "configmaps") {
      return () => {
        if (request.method === "DELETE" && isNamed(journal, request.name!)) {
          this.#fail(WEB, "has lost a copy that is named");
        }
      };
    }
    if (request.resource.plural === "pods") return this.#sendingToPod(sender, request);
    const workload = workloadOf(request)!;
    if (!isRoll(request) || !journal.store.get(workload)) return;
    const roll = this.#rollNow(workload, sender);
    const pins = isPinned(journal.setup, workload) ? pinsWrittenBy(request) : undefined;
    const passedGate = this.#gatePassedBy(roll, pins);
    // Other pins are other data.
    const cause = pins ? "change" : this.#causeOf(roll);
    if (pins && restoresDroppedPins(journal, pins)) this.#restorations.add(roll);
    return () => {
      roll.version = journal.store.version;
      journal.rolls.push(roll);
      if (passedGate) this.#fail(workload, `was rolled ${passedGate}`);
      if (!cause) this.#fail(workload, "was rolled without a change");
      else if (cause !== "change") this.forgiven.set(roll, cause);
    };
  }

  #sendingToPod(sender: Receiver, { name = "", proxyPath }: ApiRequest): (() => void) | undefined {
    if (!proxyPath || !this.journal.store.get(WEB)) return undefined;
    const [roll, pod] = [this.#rollNow(WEB, sender), name.split(":")[0]!];
    const restedAt = this.journal.restBefore(this.journal.store.version);
    const wasHeld = GATE_INVARIANTS["on hold"]!(this.journal, {
      ...roll,
      knew: { ...roll.knew, deployments: restedAt, namespaces: restedAt },
    });
    return () => {
      if (wasHeld) this.#fail(WEB, "was reloaded on hold");
      if (this.calls.note(pod)) this.#fail(WEB, `has had ${pod} called too often`);
    };
  }

  #gatePassedBy(roll: Roll, pins: string | undefined): string | undefined {
    const { journal } = this;
    const { workload } = roll;
    if (this.#haltsAtRest.get(workload)?.some((halt) => stillHalts(journal, workload, halt))) {
      return "although its halt had not ended";
    }
    if (pins && retriesRolledBackPins(journal, pins)) return "for data that had been rolled back";
    if (pins && hadPins(journal, pins)) return undefined;
    // The other invariants count the edits since the last rollout, which a pinned or reloaded workload may not need.
    const names = isPinned(journal.setup, workload) || reloadsInPlace(journal.setup, workload)
      ? ["in notify mode", "on hold", "outside its window"]
      : Object.keys(GATE_INVARIANTS);
    return names.find((name) => GATE_INVARIANTS[name]!(journal, roll));
  }

  /** "change" if a change called for the roll, or else the limit that explains it. */
  #causeOf(roll: Roll): "change" | LimitName | undefined {
    const { journal } = this;
    const { workload } = roll;
    const writes = journal.writesTo(workload);
    const settled = Math.max(this.#settled.get(workload) ?? 0, journal.restBefore(writes[0]!.version));
    const rolls = journal.rollsOf(workload).filter((roll) => !this.#restorations.has(roll));
    const changes = journal.sourcesOf(workload).flatMap((source) => journal.changesOf(source)).filter((change) =>
      change.version > settled && rolls.every(({ knew }) => change.version > knew[change.ref.plural]!)
    );
    const releasedAt = writes.findLast((write) => write.writer === "user" && changesTemplate(write))!.version;
    const hasOldPod = journal.oldPods(workload).length > 0;
    if (changes.some(({ version }) => hasOldPod || version > releasedAt)) return "change";
    if (changes.length > 0) return "a change and a release whose order is unknown";
    return findLimit(EXTRA_ROLL_LIMITS, journal, roll, settled);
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
  answered(states: ReadonlyMap<string, string>): void {
    const { gaps, store } = this.journal;
    const [from, to] = [this.journal.restBefore(store.version), store.version];
    gaps.push(...RESOURCES.map((plural) => ({ receiver: undefined, plural, from, to, isFirst: true })));
    for (const workload of this.#workloads.filter((workload) => states.get(nameOf(workload)) === "current")) {
      const [old] = this.#oldPods(workload);
      if (old) this.#fail(workload, `is called current, but ${old.pod.ref.name} has old data of ${old.source.name}`);
    }
    gaps.length -= RESOURCES.length;
  }

  /** Whether something other than reroll keeps the workload's pods from being replaced, or its roll from starting. */
  #isHeldBack(workload: Ref): boolean {
    const { journal, cluster: { store } } = this;
    const object = store.get(workload);
    const namespace = journal.setup.rights === "shipped" ? store.get(namespaceRef(workload.namespace)) : undefined;
    const policies = { ...namespace?.metadata.annotations, ...object.metadata.annotations };
    const mayHalt = (other: Ref) =>
      (journal.setup.haltOnFailure && other.namespace === workload.namespace) ||
      (journal.setup.feature === "stages" && (workload === WEB ? other === DB : other.namespace < workload.namespace));
    const waitsForStage = earlierThan(journal, workload).some((other) =>
      this.#isHeldBack(other) || journal.oldPods(other).length > 0
    );
    const mayBeHalted = journal.rolls.some((roll) =>
      roll.workload !== workload && mayHalt(roll.workload) &&
      (store.writesTo(roll.workload).find(({ version, after }) => version > roll.version && after && isComplete(after))
              ?.at ?? Infinity) - roll.at > 40_000
    );
    return policies["reroll.dev/hold"] === "true" || policies["reroll.dev/mode"] === "notify" || mayBeHalted ||
      waitsForStage || (workload === WEB && this.calls.isRefused) ||
      object.spec.suspend || object.spec.updateStrategy?.rollingUpdate.partition > 0 ||
      journal.sourcesOf(workload).some((source) => !store.get(source)) ||
      this.cluster.podsOf(workload).some(({ ready }) => !ready);
  }

  /** Whether a user went back to the pod's template after a roll that was to replace it. reroll never fights that. */
  #wasRollTakenBack(workload: Ref, { pod, source }: OldPod): boolean {
    if (isPinned(this.journal.setup, workload) && wasRolledBack(this.journal, source)) return true;
    const last = this.journal.rollsOf(workload).at(-1);
    return last !== undefined && last.received[source.plural]! >= this.journal.editsOf(source).at(-1)!.version &&
      JSON.stringify(this.cluster.store.get(workload).spec.template) === pod.template;
  }

  /**
   * Checks, long after the last fault, that every old pod has a cause and is reported. `reported` is how many workloads
   * the leader's gauges count as stale or failed.
   */
  atRest(leader: Receiver, reported: number, states: ReadonlyMap<string, string>): void {
    const { journal } = this;
    const withOldPods = this.#workloads.filter((workload) => this.#oldPods(workload).length > 0);
    for (const workload of this.#workloads) {
      this.#haltsAtRest.set(workload, haltsOf(journal, this.#rollNow(workload, leader)));
      if (this.#isHeldBack(workload)) continue;
      const old = this.#oldPods(workload).find((old) => !this.#wasRollTakenBack(workload, old));
      if (old) this.#fail(workload, `is at rest with ${old.pod.ref.name} on old data of ${old.source.name}`);
      if (journal.oldPods(workload).length > 0) continue;
      this.#settled.set(workload, journal.store.version);
      if (workload.plural !== "cronjobs" && states.get(nameOf(workload)) === "unknown") {
        this.#fail(workload, "is at rest with no record");
      }
    }
    const pinFault = journal.setup.feature === "pins" && pinFaultAtRest(journal);
    if (pinFault) this.#fail(WEB, pinFault);
    if (reported < withOldPods.length) {
      this.#fail(withOldPods[0]!, "or another workload has old pods that no gauge counts");
    }
    journal.rests.push(journal.store.version);
  }
}
