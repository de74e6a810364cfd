/** How each new state of a workload changes what is known of it. */

import { isNewer, type Version } from "../api/resource_version.ts";
import { sourceRef } from "../source/id.ts";
import { SOURCE_KINDS } from "../source/source.ts";
import { fingerprint } from "../workload/template.ts";
import { baselineOf, carries, type Sighting, type Workload } from "../workload/workload.ts";
import { decodeRecord, type LastRoll, type WorkloadRecord } from "./format.ts";
import { changesOf, settle, syncSources } from "./sources.ts";
import { type Finding, type Knowledge, recordText, type World } from "./state.ts";

export const MAX_OUTGOING = 8;

/** Such a time would hold a slot, or damp a roll, until then. */
function notInFuture(roll: LastRoll | undefined, world: World): LastRoll | undefined {
  return roll && { ...roll, at: Math.min(roll.at, world.now()) };
}

/** A workload that is seen for the first time, and has been as it is since version `baseline`. */
export function meet(workload: Workload, baseline: Version, readTick: number, world: World): [Knowledge, Finding[]] {
  const reading = decodeRecord(workload.stored, workload.uid);
  const record = reading.state === "readable" && world.policyOf(workload).state === "annotation"
    ? reading.record
    : undefined;
  const written = record?.roll?.written;
  const knowledge: Knowledge = {
    workload,
    sources: new Map(record?.sources),
    roll: notInFuture(record?.roll, world),
    reverted: record?.reverted ?? false,
    eviction: record?.eviction,
    notice: record?.notice,
    annotation: reading.state,
    readTick,
    templateGeneration: workload.generation,
    finished: false,
    rolling: written?.template === workload.template.digest,
    outgoing: undefined,
  };
  syncSources(knowledge, baseline, world, true);
  const findings = noticeRevert(knowledge);
  noticeProgress(knowledge);
  return [knowledge, findings];
}

/** `ownRoll` takes in a roll of ours that this state turns out to hold, before anything is made of the template. */
export function observe(
  knowledge: Knowledge,
  next: Workload,
  sighting: Sighting,
  world: World,
  ownRoll?: () => void,
): Finding[] {
  const previous = knowledge.workload;
  const findings: Finding[] = [];
  const wasFinished = knowledge.finished;
  const generations = (next.host ?? next).generation - (previous.host ?? previous).generation;
  const templateChanged = generations !== 0 && fingerprint(next.template) !== fingerprint(previous.template);

  knowledge.workload = next;
  if (templateChanged) {
    beginRollout(knowledge);
    trackOutgoing(knowledge, previous);
  } else if (generations > 1) {
    // The template may have been another in between, whose pods are still there.
    awaitFinish(knowledge);
  }
  ownRoll?.();
  const recordChanged = next.stored !== previous.stored;
  if (recordChanged) learn(knowledge, world);
  const baseline = baselineOf(sighting, next.version);
  syncSources(knowledge, baseline, world, templateChanged || patternsOf(next) !== patternsOf(previous));

  if (templateChanged && !ownRoll) {
    const replacesAll = [previous, next].every(({ progress }) => progress.replaces === "all" && !progress.paused);
    if (wasFinished && replacesAll) findings.push(...creditRollout(knowledge, sighting, world));
  }
  findings.push(...noticeRevert(knowledge));
  noticeProgress(knowledge);
  if (sighting.by === "read") knowledge.readTick = Math.max(knowledge.readTick, sighting.startTick);
  if (recordChanged && !ownRoll && next.stored !== recordText(knowledge, world.policyOf(next))) {
    findings.push({ type: "recordAltered" });
  }
  return findings;
}

/** With the names and excludes, which decide whether a pattern gets its turn. */
function patternsOf({ wishes }: Workload): string {
  return SOURCE_KINDS.map((kind) => wishes?.[kind].patterns.length ? JSON.stringify(wishes[kind]) : "").join();
}

function awaitFinish(knowledge: Knowledge): void {
  knowledge.templateGeneration = knowledge.workload.generation;
  knowledge.finished = false;
}

export function beginRollout(knowledge: Knowledge): void {
  awaitFinish(knowledge);
  knowledge.reverted = false;
}

function noticeProgress(knowledge: Knowledge): void {
  const { complete, observedGeneration } = knowledge.workload.progress;
  if (!complete || observedGeneration < knowledge.templateGeneration) return;
  knowledge.finished = true;
  knowledge.rolling = false;
  knowledge.outgoing = undefined;
}

/** Takes from a record that someone else wrote whatever is newer than our memory. */
function learn(knowledge: Knowledge, world: World): void {
  const { workload, sources } = knowledge;
  const reading = decodeRecord(workload.stored, workload.uid);
  knowledge.annotation = reading.state;
  if (reading.state !== "readable" || world.policyOf(workload).state === "memory") return;

  for (const [id, theirs] of reading.record.sources) {
    const ours = sources.get(id);
    const ref = sourceRef(id, workload.namespace);
    const sight = ref && world.sight(ref);
    const isAhead = !sight || isNewer(theirs.version, sight.feedVersion);
    // An entry that is neither ours nor news is an old one that an undo brought back.
    if (!ours && !isAhead) continue;
    const isLater = !ours || isNewer(theirs.version, ours.version);
    const believed = world.leading
      // Up to our feed's version we know all that happened, so a current entry has nothing to learn.
      ? !sight || (isLater && (isAhead || ours?.stale || theirs.digest === ours?.digest && !theirs.stale))
      : isLater || theirs.version === ours.version || ours.provisional;
    // The leader has now recorded this source, so our entry is no guess any more, and an old record must not replace it.
    if (ours?.provisional && !believed) sources.set(id, { ...ours, provisional: false });
    if (!believed) continue;
    const isSameData = theirs.digest === ours?.digest && theirs.part?.tag === ours?.part?.tag;
    sources.set(id, {
      ...theirs,
      plain: isSameData ? ours?.plain : undefined,
      debt: theirs.stale ? ours?.debt : undefined,
    });
  }
  learnRoll(knowledge, reading.record, world);
}

function learnRoll(knowledge: Knowledge, { roll, reverted, eviction, notice }: WorkloadRecord, world: World): void {
  const isLater = (roll?.at ?? 0) > (knowledge.roll?.at ?? 0);
  const isInPlace = roll?.written !== undefined && carries(knowledge.workload, roll.written.marker);
  if (
    roll && isInPlace && roll.written?.marker !== knowledge.roll?.written?.marker &&
    (isLater || !knowledge.roll?.written)
  ) {
    knowledge.roll = notInFuture(roll, world);
    knowledge.rolling = true;
    beginRollout(knowledge);
  }
  if (world.leading || (roll?.at ?? 0) < (knowledge.roll?.at ?? 0) && !isInPlace) return;
  Object.assign(knowledge, { roll: notInFuture(roll, world), reverted: reverted ?? false, eviction, notice });
}

/** Someone else's rollout replaces every pod, so it settles each debt that provably came before it. */
function creditRollout(knowledge: Knowledge, sighting: Sighting, world: World): Finding[] {
  const delivered = changesOf(knowledge, world).filter(({ debt: { last, awaitsReturn } }) => {
    // A listed object's version proves nothing: writes to its status raise it too.
    const watchedAfter = sighting.by === "watch" && isNewer(knowledge.workload.version, last.latest);
    return !awaitsReturn && (watchedAfter || knowledge.readTick > last.tick);
  });
  if (delivered.length === 0) return [];
  settle(knowledge, delivered, world);
  return [{ type: "superseded", causes: delivered.map(({ cause }) => cause) }];
}

/**
 * A rollout that is taken back half-way keeps the pods from before it, and they have only what they had then:
 * neither what that rollout was to deliver, nor what changed in a source that it had dropped.
 */
function trackOutgoing(knowledge: Knowledge, previous: Workload): void {
  const { sources, workload: { template } } = knowledge;
  const survivors = knowledge.outgoing?.get(fingerprint(template));
  const isRoll = !survivors && template.markers.some(({ hash }) => !carries(previous, hash));
  // Taking a roll back is different: that is reported, never answered with another.
  if (isRoll) return knowledge.outgoing = undefined;
  const outgoing = knowledge.outgoing ??= new Map();
  if (outgoing.size < MAX_OUTGOING) outgoing.set(fingerprint(previous.template), new Map(sources));
  for (const [id, known] of survivors ?? []) sources.set(id, known);
}

/** Our change is never written again. If it left before its rollout ended, and alone, old pods may have survived. */
function noticeRevert(knowledge: Knowledge): Finding[] {
  const { roll, workload, rolling } = knowledge;
  if (!roll?.written || carries(workload, roll.written.marker)) return [];
  knowledge.roll = { ...roll, written: undefined };
  knowledge.rolling = false;
  if (!rolling || workload.template.digest !== roll.written.template) return [];
  knowledge.reverted = true;
  return [{ type: "reverted" }];
}
