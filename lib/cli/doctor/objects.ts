/** The annotations of a cluster's objects, and what a migration would change for each workload. */

import { NAMESPACES, SOURCE_RESOURCES } from "../../api/resources.ts";
import type { KubeObject, Resource } from "../../api/types.ts";
import { readPolicyOverrides } from "../../options/overrides.ts";
import { sourceId } from "../../source/id.ts";
import { SOURCE_KINDS, type SourceKind } from "../../source/source.ts";
import { WAVE_ANNOTATION } from "../../workload/follow_rules.ts";
import { KINDS } from "../../workload/kinds.ts";
import { findSourceMistakes } from "../../workload/mistakes.ts";
import { isRunOfCronJob, readWorkload } from "../../workload/workload.ts";
import { type Installation, whyOut } from "../installation.ts";
import { byName, type Finding, finding, type ObjectName } from "../reports.ts";
import { whyKindIsOff, whySourcesAreOff } from "../scope.ts";
import type { Session } from "../session.ts";
import { everyKind } from "../target.ts";
import { isServed } from "./controller.ts";
import { differences } from "./differences.ts";

export interface Examination {
  readonly findings: readonly Finding[];
  readonly workloads: ReadonlySet<string>;
  /** The settings or some annotation ask for `reload-strategy: evict`. */
  readonly evicts: boolean;
}

/** Sources are read as metadata alone. Without `only`, it looks at the controller's whole scope. */
export async function examine(session: Session, installation: Installation, only?: string): Promise<Examination> {
  const { settings, product } = installation;
  const findings: Finding[] = [];
  const workloads = new Set<string>();
  const sourceNames = new Map<string, string[]>();
  let evicts = settings.reloadStrategy === "evict";

  async function visit(resource: Resource, metadataOnly: boolean, read: (object: KubeObject) => void, quiet = false) {
    const scopes = only ? [only] : settings.namespaces.length > 0 ? settings.namespaces : [undefined];
    for (const namespace of scopes) {
      if (await session.list({ resource, namespace, metadataOnly }, read)) continue;
      const message = `you may not list ${resource.plural} in ${namespace ?? "all namespaces"}`;
      if (!quiet) findings.push(finding("unchecked", "annotation", null, message));
      if (!namespace) await session.list({ resource, namespace: session.namespace, metadataOnly }, read);
    }
  }
  const report = (object: ObjectName, mistakes: Iterable<string>) =>
    findings.push(...[...mistakes].map((mistake) => finding("problem", "annotation", object, mistake)));

  const readNamespace = ({ metadata: { name, annotations } }: KubeObject) => {
    const { problems, overrides } = readPolicyOverrides(annotations);
    evicts ||= overrides.reloadStrategy === "evict";
    report({ kind: "Namespace", namespace: "", name }, problems);
  };
  const named = only ? [only] : settings.namespaces;
  if (named.length > 0 || !await session.list({ resource: NAMESPACES, metadataOnly: true }, readNamespace)) {
    for (const name of named.length > 0 ? named : [session.namespace]) {
      const namespace = await session.peek({ resource: NAMESPACES, name });
      if (namespace) readNamespace(namespace);
      else {findings.push(
          finding("unchecked", "annotation", null, `the namespace ${name} is not there, or you may not read it`),
        );}
    }
  }

  for (const kind of SOURCE_KINDS.filter((kind) => !whySourcesAreOff(settings, kind))) {
    await visit(SOURCE_RESOURCES[kind], true, (object) => {
      const { namespace = "", name } = object.metadata;
      sourceNames.getOrInsert(sourceId({ kind, namespace, name: "" }), []).push(name);
      report({ kind, namespace, name }, findSourceMistakes(object, settings));
    });
  }

  for (const kind of everyKind(settings)) {
    const off = whyKindIsOff(settings, kind);
    // Listing a kind is refused even where the server does not have it.
    const isOptional = off !== undefined ||
      (kind === KINDS.DeploymentConfig && !await isServed(session, kind.resource));
    await visit(kind.resource, false, (object) => {
      const { kindName, namespace, name, uid, mistakes, followRules, overrides } = readWorkload(kind, object, settings);
      const subject = { kind: kindName, namespace, name };
      if (off) {
        return void (followRules && findings.push(finding("note", "annotation", subject, `it is not rolled: ${off}`)));
      }
      if (product === "Reloader") {
        const namesOf = (kind: SourceKind) => sourceNames.get(sourceId({ kind, namespace, name: "" })) ?? [];
        for (const difference of differences(kind, object, settings, namesOf)) {
          findings.push(finding("note", "migration", subject, difference));
        }
      }
      if (isRunOfCronJob(kind, object)) return;
      workloads.add(uid);
      evicts ||= overrides.reloadStrategy === "evict";
      report(subject, mistakes);
      if (!settings.wave && object.metadata.annotations?.[WAVE_ANNOTATION] === "true") {
        findings.push(finding("note", "annotation", subject, `${WAVE_ANNOTATION} is read only with --wave`));
      }
    }, isOptional);
  }

  const inScope = [];
  for (const found of findings) {
    const namespace = found.object && (found.object.namespace || found.object.name);
    if (!namespace || !await whyOut(session, installation, namespace)) inScope.push(found);
  }
  inScope.sort((a, b) => a.object && b.object ? byName(a.object, b.object) : Number(!a.object) - Number(!b.object));
  return { findings: inScope, workloads, evicts };
}
