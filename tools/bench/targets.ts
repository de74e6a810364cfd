/** The targets, each judged on medians of the repeats. */
import type { Figure } from "./figures.ts";
import { keysOf, type Results, samplesOf, type ScenarioName, SCENARIOS, type SubjectName } from "./results.ts";
import { median, sum } from "./statistics.ts";

export interface Verdict {
  target: string;
  /** Not a number where a figure is lacking. */
  value: number;
  relation: "at most" | "at least" | "under" | "exactly";
  limit: number;
  outcome: "met" | "missed" | "not measured";
}

const MB_PER_MIB = 2 ** 20 / 1e6;

const HOLDS: Record<Verdict["relation"], (value: number, limit: number) => boolean> = {
  "at most": (value, limit) => value <= limit,
  "at least": (value, limit) => value >= limit,
  "under": (value, limit) => value < limit,
  "exactly": (value, limit) => value === limit,
};

function verdict(target: string, value: number, relation: Verdict["relation"], limit: number): Verdict {
  if (Number.isNaN(value) || Number.isNaN(limit)) return { target, value, relation, limit, outcome: "not measured" };
  return { target, value, relation, limit, outcome: HOLDS[relation](value, limit) ? "met" : "missed" };
}

/** Whether reroll rolled what it should. These count every repeat, and hold on any machine and at any size. */
export function judgeRolls(results: Results): Verdict[] {
  return (["missed", "extra"] as const).map((figure) => {
    const counts = keysOf(SCENARIOS).flatMap((scenario) => samplesOf(results, scenario, "reroll", figure));
    return verdict(`Rolls ${figure}, in all scenarios`, counts.length > 0 ? sum(counts) : NaN, "exactly", 0);
  });
}

export function judge(results: Results): Verdict[] {
  return [...results.quick ? [] : judgeFigures(results), ...judgeRolls(results)];
}

function judgeFigures(results: Results): Verdict[] {
  const of = (subject: SubjectName) => (scenario: ScenarioName, figure: Figure) =>
    median(samplesOf(results, scenario, subject, figure));
  const [own, peer, floor] = [of("reroll"), of("peer"), of("floor")];
  const overPeer = (scenario: ScenarioName, figure: Figure) => own(scenario, figure) / peer(scenario, figure);
  const overFloor = (scenario: ScenarioName, figure: Figure) => own(scenario, figure) / floor(scenario, figure);
  const overTenth = (figure: Figure) => own("plain", figure) / own("tenth", figure);
  const addedMb = (figure: Figure) => own("plain", figure) - own("tenth", figure);
  const added = (what: "sources" | "workloads") =>
    (results.scenarios.plain?.[what] ?? NaN) - (results.scenarios.tenth?.[what] ?? NaN);

  const allowanceMb = (added("sources") + 2 * added("workloads")) / 1000;
  const tenfoldGrowth = own("tenfold", "peakMb") / own("plain", "peakMb");
  const crowding = own("latency", "crowdedMedianMs") / own("latency", "medianMs");
  // Rolls that came after the adoption had ended say nothing about it.
  const adoptionRollMs = own("plain", "unadopted") > 0 ? own("plain", "earlyRollMs") : NaN;

  const cleanUpGrowth = own("manyPinned", "cleanUpRequests") / own("fewPinned", "cleanUpRequests");

  const peerPeakMb = Math.min(peer("reference", "peakMb"), of("limitedPeer")("reference", "peakMb"));
  const relistGrowth = own("reference", "relistPeakMb") / own("reference", "peakMb");

  const overOff = (figure: Figure) => own("featuresOn", figure) / own("featuresOff", figure);
  const onOverTenth = (figure: Figure) => own("featuresOn", figure) / own("tenthOn", figure);
  const addedByFeaturesMb = (on: ScenarioName, off: ScenarioName) => own(on, "peakMb") - own(off, "peakMb");
  const addedMbGrowth = addedByFeaturesMb("featuresOn", "featuresOff") / addedByFeaturesMb("tenthOn", "tenthOff");
  const overEarlier = (scenario: ScenarioName, figure: Figure) =>
    own(scenario, figure) / of("earlier")(scenario, figure);

  return [
    verdict("Reference: peak memory, MB", own("reference", "peakMb"), "at most", 115 * MB_PER_MIB),
    verdict("Reference: peak memory over Reloader's better", own("reference", "peakMb") / peerPeakMb, "at most", 1 / 3),
    verdict("Reference: growth of the peak through a relist", relistGrowth, "at most", 1.1),
    verdict("Reference: CPU to ready over Reloader's", overPeer("reference", "syncCpuMs"), "at most", 1.5),
    verdict("Reference: CPU to adopt a workload, ms", own("reference", "adoptionCpuMs"), "at most", 4),
    verdict("Over the earlier build: peak memory", overEarlier("reference", "peakMb"), "at most", 1),
    verdict("Over the earlier build: CPU to ready", overEarlier("reference", "syncCpuMs"), "at most", 1),
    verdict("Over the earlier build: CPU to adopt", overEarlier("reference", "adoptionCpuMs"), "at most", 1),
    verdict("Over the earlier build: latency", overEarlier("latency", "medianMs"), "at most", 1),
    verdict("Features on over off: peak memory", overOff("peakMb"), "at most", 1.25),
    verdict("Features on over off: CPU for a change", overOff("changeCpuMs"), "at most", 1.5),
    verdict("Features on, all over a tenth: the memory that they add", addedMbGrowth, "at most", 10),
    verdict("Features on, all over a tenth: CPU for a change", onOverTenth("changeCpuMs"), "at most", 10),
    verdict("status -A: peak memory, MB", own("reference", "statusPeakMb"), "at most", 200 * MB_PER_MIB),
    verdict("status -A: CPU, ms", own("reference", "statusCpuMs"), "at most", 6000),
    verdict("Throttled: a roll once ready, ms", own("throttled", "earlyRollMs"), "at most", 5000),
    verdict("Throttled: lists once ready", own("throttled", "relists"), "exactly", 0),
    verdict("Named namespaces: peak memory, MB", own("named", "peakMb"), "at most", 200 * MB_PER_MIB),
    verdict("Named namespaces: idle CPU, % of a core", own("named", "idleCpuPercent"), "at most", 3),
    verdict("One change in many namespaces: peak memory, MB", own("replicated", "peakMb"), "at most", 90 * MB_PER_MIB),
    verdict("Reloader's chart: latency over Reloader's", overPeer("swapped", "medianMs"), "at most", 1),
    verdict(
      "Reloader's chart: the same in the crowded namespace",
      overPeer("swapped", "crowdedMedianMs"),
      "at most",
      1,
    ),
    verdict("Plain: peak memory, MB", own("plain", "peakMb"), "at most", 100),
    verdict("Plain: peak memory over Reloader's", overPeer("plain", "peakMb"), "at most", 1 / 3),
    verdict("Tenfold: peak memory over the plain cluster's", tenfoldGrowth, "at most", 1.25),
    verdict("Tenfold: peak memory over Reloader's", overPeer("tenfold", "peakMb"), "at most", 0.1),
    verdict("All over a tenth: peak memory", overTenth("peakMb"), "at most", 10),
    verdict("All over a tenth: start to ready", overTenth("syncMs"), "at most", 10),
    verdict("Added peak MB, at 1 KB a source and 2 a workload", addedMb("peakMb"), "at most", allowanceMb),
    verdict("Added settled MB, likewise", addedMb("settledMb"), "at most", allowanceMb),
    verdict("Large Secrets: peak memory, MB", own("large", "peakMb"), "at most", 110),
    verdict("Large Secrets: memory stays flat", own("large", "memoryDrift"), "at most", 1.05),
    verdict("Large Secrets: other rolls, 99th percentile, ms", own("large", "p99Ms"), "at most", 1000),
    verdict("Latency over the floor", overFloor("latency", "medianMs"), "at most", 1.35),
    // "No slower", with room for the noise between two medians.
    verdict("Crowded namespace: latency over the ordinary", crowding, "at most", 1.05),
    verdict("Crowded namespace: times faster than Reloader", 1 / overPeer("latency", "crowdedMedianMs"), "at least", 5),
    verdict("Many followers: over the bare client's best", overFloor("fanout", "lastRollMs"), "at most", 1.6),
    verdict("Many followers: times faster than Reloader", 1 / overPeer("fanout", "lastRollMs"), "at least", 5),
    verdict("PATCHes for a roll", own("latency", "patches"), "exactly", 1),
    verdict("Events for a roll", own("latency", "events"), "exactly", 1),
    verdict("Reads and other requests for a roll", own("latency", "reads") + own("latency", "others"), "exactly", 0),
    verdict("Reads on the way to a roll's write, with pods", own("delivery", "readsBeforeRoll"), "exactly", 0),
    verdict("Conditions: writes for a delivery", own("conditions", "statusWrites"), "at most", 3),
    verdict("Conditions: writes while nothing changes", own("conditions", "idleStatusWrites"), "exactly", 0),
    verdict("Conditions: writes where nobody asked", own("conditions", "unaskedStatusWrites"), "exactly", 0),
    verdict("Pins: copies that ten edits store, MB", own("pinned", "copiesMb"), "at most", 11),
    verdict("Pins: requests of clean-up, all over a tenth", cleanUpGrowth, "at most", 10),
    verdict("Requests for an unfollowed change", own("plain", "unfollowedRequests"), "exactly", 0),
    verdict("A roll during the first adoption, ms", adoptionRollMs, "at most", 1000),
    verdict("Start to ready over Reloader's first sync", overPeer("plain", "syncMs"), "at most", 2),
    verdict("Slowest /live while starting, ms", own("plain", "liveMs"), "at most", 100),
    verdict("Idle CPU, % of a core", own("plain", "idleCpuPercent"), "under", 0.2),
    verdict("CPU for an unfollowed change over Reloader's", overPeer("plain", "unfollowedCpuMs"), "at most", 2),
  ];
}
