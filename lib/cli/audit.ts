/**
 * The `audit` command: finds containers that started before a source that they use last changed. It needs no controller.
 * It goes by the times in `managedFields`, which are evidence and never proof.
 */

import { controllerOf } from "../api/list.ts";
import { PODS, REPLICA_SETS, SOURCE_RESOURCES } from "../api/resources.ts";
import type { KubeObject, Resource } from "../api/types.ts";
import { dig, listAt, textAt } from "../base/json.ts";
import { someOf } from "../base/text.ts";
import { COPY_LABEL } from "../pins/names.ts";
import { sourceId, sourceRef } from "../source/id.ts";
import { ownersOf } from "../source/managers.ts";
import { isCopyName, pinsIn } from "../workload/pins.ts";
import { hasEnded } from "../workload/pod.ts";
import { readReferences, sourcesOfVariables } from "../workload/references.ts";
import { type ContainerUse, containerUses } from "../workload/uses.ts";
import type { Invocation } from "./arguments.ts";
import { describeUnattendedConditions } from "./conditions/care.ts";
import { type Column, CommandError, type CommandResult, counted, emptyList, EXIT, listOf } from "./output.ts";
import { describeUnattended } from "./pins/care.ts";
import { type AuditReport, byName, nameOf, type ObjectName, styled } from "./reports.ts";
import type { Session } from "./session.ts";
import { auditUnattended } from "./unattended.ts";

const COLUMNS: readonly Column<AuditReport>[] = [
  { title: "OLD DATA", cell: ({ verdict }) => styled(verdict) },
  { title: "SOURCE", cell: ({ source }) => source },
  { title: "VIA", cell: ({ via }) => via },
  { title: "PODS", cell: ({ pods }) => String(pods.length) },
  { title: "STARTED", cell: ({ startedAt }) => startedAt },
  { title: "CHANGED", cell: ({ changedAt }) => changedAt },
  { title: "BY", cell: ({ manager, mayBeMetadata }) => `${manager ?? "-"}${mayBeMetadata ? "*" : ""}` },
  { title: "POD NAMES", isWide: true, cell: ({ pods }) => pods.join() },
];

/** One use of a source by a container that has started. */
interface StartedUse extends Pick<ContainerUse, "keys" | "via"> {
  readonly owner: ObjectName;
  readonly pod: string;
  readonly startedAt: string;
  /** The container could not have started without the source. */
  readonly needsSource: boolean;
  /** The keys without which the container could not have started. */
  readonly neededKeys: readonly string[];
}

function* startedUses(pod: KubeObject, owner: ObjectName): Generator<[id: string, StartedUse]> {
  const statuses = [...listAt(pod, "status", "containerStatuses"), ...listAt(pod, "status", "initContainerStatuses")];
  const references = readReferences(pod.spec);
  const containers = [...listAt(pod.spec, "containers"), ...listAt(pod.spec, "initContainers")];
  const variables = new Map(containers.map((spec) => [textAt(spec, "name"), sourcesOfVariables(spec)]));
  for (const { kind, name, keys, via, container } of containerUses(pod.spec)) {
    const state = dig(statuses.find((status) => textAt(status, "name") === container), "state");
    const startedAt = textAt(state, "running", "startedAt") ?? textAt(state, "terminated", "startedAt");
    const isNeeded = (use: { kind: string; name: string; optional: boolean }) =>
      use.kind === kind && use.name === name && !use.optional;
    if (startedAt) {
      yield [sourceId({ kind, namespace: owner.namespace, name }), {
        keys,
        via,
        owner,
        pod: pod.metadata.name,
        startedAt,
        needsSource: references.some(isNeeded),
        neededKeys: keys?.filter((key) =>
          variables.get(container)?.some((variable) =>
            isNeeded(variable) && variable.keys?.includes(key)
          )
        ) ?? [],
      }];
    }
  }
}

/** The workloads with a use of this source that started before the last write to a key which that use gets. */
function reportsFor(source: string, { metadata }: KubeObject, uses: readonly StartedUse[]): AuditReport[] {
  const outdated = uses.flatMap((use) => {
    const write = ownersOf(metadata.managedFields, use.keys).at(-1);
    const changedAt = write?.time ?? metadata.creationTimestamp ?? "";
    return changedAt > use.startedAt ? [{ ...use, write, changedAt }] : [];
  });
  return Map.groupBy(outdated, ({ owner }) => nameOf(owner)).values().map((all): AuditReport => {
    const likely = all.filter(({ via }) => via !== "volume");
    const found = likely.length > 0 ? likely : all;
    const { owner, write, changedAt, startedAt } = found.reduce((a, b) => b.startedAt < a.startedAt ? b : a);
    return {
      ...owner,
      verdict: likely.length > 0 ? "likely" : "possible",
      source,
      via: [...new Set(found.map(({ via }) => via))].join(", "),
      pods: [...new Set(found.map(({ pod }) => pod))],
      startedAt,
      changedAt,
      manager: write?.manager ?? null,
      mayBeMetadata: changedAt !== metadata.creationTimestamp && dig(write?.fieldsV1, "f:metadata") !== undefined,
    };
  }).toArray();
}

export async function audit(session: Session, invocation: Invocation): Promise<CommandResult> {
  if (invocation.operands.length > 0) throw new CommandError("audit takes no object: choose with -n or -A");
  const namespace = invocation.allNamespaces ? undefined : session.namespace;
  if (namespace) await session.requireNamespace(namespace);
  const where = namespace ?? "all namespaces";
  // The metadata of a Secret can hold its values, in the last-applied annotation. `read` keeps none of it.
  const listMetadata = <T>(resource: Resource, read: (object: KubeObject) => T) =>
    session.list({ resource, namespace, metadataOnly: true }, read);

  const ownerOfReplicaSet = new Map(
    await listMetadata(REPLICA_SETS, (set) => [set.metadata.uid, controllerOf(set)] as const),
  );
  const uses = new Map<string, StartedUse[]>();
  let sawPinnedPod = false;
  const pods = await session.list({ resource: PODS, namespace }, (pod) => {
    if (hasEnded(pod) || pod.metadata.deletionTimestamp) return false;
    sawPinnedPod ||= pinsIn(pod) !== undefined;
    const direct = controllerOf(pod);
    const { kind = "Pod", name = pod.metadata.name } = ownerOfReplicaSet.get(direct?.uid ?? "") ?? direct ?? {};
    for (const [id, use] of startedUses(pod, { kind, namespace: pod.metadata.namespace ?? "", name })) {
      uses.getOrInsert(id, []).push(use);
    }
    return true;
  });
  if (!pods) throw new CommandError(`you may not list pods in ${where}`);

  const findings: AuditReport[] = [];
  const gaps: string[] = [];
  const undated: string[] = [];
  const deleted: string[] = [];
  for (const kind of ["ConfigMap", "Secret"] as const) {
    const existing = new Set<string>();
    const reports = await listMetadata(SOURCE_RESOURCES[kind], (object) => {
      const { namespace = "", name, labels, managedFields } = object.metadata;
      const [ref, owners] = [{ kind, namespace, name }, ownersOf(managedFields, undefined)];
      const used = uses.get(sourceId(ref));
      existing.add(sourceId(ref));
      // A copy's data never changes. The time of its manager moves whenever another workload becomes an owner.
      if (kind === "ConfigMap" && isCopyName(name) && labels?.[COPY_LABEL]) return [];
      // A key that was removed has no manager, so nothing records when that happened.
      const lacksKey = used?.some(({ neededKeys }) => neededKeys.some((key) => !ownersOf(managedFields, [key])[0]));
      if (used && (!managedFields || lacksKey || owners.some(({ time }) => !time))) undated.push(nameOf(ref));
      return used ? reportsFor(sourceId(ref, namespace), object, used) : [];
    });
    if (reports) findings.push(...reports.flat());
    else gaps.push(`You may not list ${kind}s in ${where}, so they were not checked.`);
    for (const [id, used] of reports ? uses : []) {
      const ref = sourceRef(id, "");
      if (ref?.kind === kind && !existing.has(id) && used.some(({ needsSource }) => needsSource)) {
        deleted.push(nameOf(ref));
      }
    }
  }
  findings.sort((a, b) => a.verdict.localeCompare(b.verdict) || byName(a, b));

  const { pins, conditions, gaps: unchecked } = await auditUnattended(session, invocation, sawPinnedPod);
  gaps.push(...unchecked);
  const unattended = [
    ...pins.map((report) => `${nameOf(report)}: ${describeUnattended(report)}`),
    ...conditions.map((report) => `${nameOf(report)}: ${describeUnattendedConditions(report)}`),
  ];
  // A script that reads the rows must get nothing else.
  const isOnlyRows = invocation.format === "name" || invocation.noHeaders;

  const notes = [
    ...session.notes,
    ...isOnlyRows ? unattended : [],
    ...gaps,
    ...undated.length > 0 ? [`The time of the last change is not recorded for ${someOf(undated, 3, String)}.`] : [],
    ...deleted.length > 0
      ? [`Pods run on the data of sources that no longer exist: ${someOf(deleted, 3, String)}.`]
      : [],
    ...findings.some(({ mayBeMetadata }) => mayBeMetadata)
      ? ["* That writer may have changed only labels or annotations at that time."]
      : [],
  ];
  const lines = findings.length > 0 ? listOf(findings, COLUMNS, invocation) : emptyList(
    `None of ${
      counted(pods.filter(Boolean).length, "pod")
    } in ${where} started before the last change of a source that it uses.`,
    invocation,
  );
  if (!isOnlyRows && unattended.length > 0) lines.push("", ...unattended);
  const exit = unattended.length > 0 || findings.some(({ verdict }) => verdict === "likely")
    ? EXIT.found
    : gaps.length + undated.length + deleted.length > 0
    ? EXIT.incomplete
    : EXIT.ok;
  return { exit, json: { findings, pins, conditions }, lines, notes };
}
