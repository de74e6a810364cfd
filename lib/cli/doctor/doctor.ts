/** `doctor`, on a cluster: finds the controllers, and has each one and its workloads checked. */

import { quote } from "../../base/text.ts";
import { META_INFO } from "../../options/published.ts";
import { KINDS } from "../../workload/kinds.ts";
import type { Invocation } from "../arguments.ts";
import { ASSUMED, type Installation, publishedInstallations, whyOut } from "../installation.ts";
import { CommandError, type CommandResult, counted } from "../output.ts";
import { type Finding, finding, type ObjectName } from "../reports.ts";
import type { Session } from "../session.ts";
import { checkApis, checkRights } from "./controller.ts";
import { type ControllerDeployment, readDeployment } from "./deployments.ts";
import { examine } from "./objects.ts";
import { diagnosis } from "./summary.ts";

interface InstalledController extends Installation {
  readonly deployment?: ControllerDeployment | undefined;
}

const objectOf = ({ kind, namespace, name }: ObjectName): ObjectName => ({ kind, namespace, name });

export async function doctor(session: Session, invocation: Invocation): Promise<CommandResult> {
  const { operands: [operand], controllerNamespace, allNamespaces } = invocation;
  if (operand !== undefined) throw new CommandError(`to check a file, write -f ${quote(operand)}`);
  const only = allNamespaces ? undefined : invocation.namespace;
  const published = await publishedInstallations(session, controllerNamespace);
  const findings: Finding[] = [];

  const { resource } = KINDS.Deployment;
  let deployments = await session.list({ resource }, readDeployment);
  const sawAll = deployments !== undefined;
  if (!deployments) {
    const message = "you may not list deployments in all namespaces, to look for a Reloader or Wave";
    findings.push(finding("unchecked", "rival", null, message));
    const homes = new Set([session.namespace, controllerNamespace, ...published.map(({ namespace }) => namespace)]);
    const lists = [...homes].map((namespace) => namespace ? session.list({ resource, namespace }, readDeployment) : []);
    deployments = (await Promise.all(lists)).flatMap((list) => list ?? []);
  }

  const found = patientsOf(published, deployments)
    .filter(({ namespace }) => !controllerNamespace || namespace === controllerNamespace);
  if (found.length === 0) {
    const message = "no reroll or Reloader was found, so the default settings are assumed";
    findings.push(finding(sawAll ? "problem" : "unchecked", "controller", null, message));
  }
  findings.push(...rivals(found, deployments));

  const workloads = new Set<string>();
  const patients: readonly InstalledController[] = found.length > 0 ? found : [ASSUMED];
  const whyNot = await Promise.all(patients.map((patient) => only && whyOut(session, patient, only)));
  if (whyNot.every(Boolean)) findings.push(finding("problem", "controller", null, whyNot[0] ?? ""));
  for (const patient of patients.filter((_, index) => !whyNot[index])) {
    const { deployment, settings } = patient;
    const examination = await examine(session, patient, only);
    findings.push(...checkController(patient, sawAll), ...await checkApis(session, settings));
    if (deployment) findings.push(...await checkRights(session, deployment, settings, examination.evicts));
    findings.push(...examination.findings);
    for (const uid of examination.workloads) workloads.add(uid);
  }
  const distinct = new Map(findings.map((found) => [JSON.stringify(found), found]));
  return diagnosis([...distinct.values()], counted(workloads.size, "workload"), [...session.notes]);
}

/** Those that published their settings, and then those that have only their arguments to go by. */
function patientsOf(
  published: readonly Installation[],
  deployments: readonly ControllerDeployment[],
): InstalledController[] {
  const patients = published.flatMap((installation): InstalledController[] => {
    const { product, namespace, settings } = installation;
    const neighbours = deployments.filter((deployment) => deployment.namespace === namespace);
    const deployment = neighbours.find(({ name }) => name === settings.ownDeployment) ??
      neighbours.find((deployment) => deployment.product === product);
    if (product === "reroll") return [{ ...installation, deployment }];
    // Reloader never deletes its meta-info, and v1 leaves `--namespaces` out of it.
    if (deployment?.product === "reroll" || (!deployment && published.some((other) => other.product === "reroll"))) {
      return [];
    }
    const { namespaces } = deployment?.parsed?.type === "run" ? deployment.parsed.settings : settings;
    return [{ ...installation, settings: { ...settings, ...namespaces.length > 0 && { namespaces } }, deployment }];
  });
  for (const deployment of deployments) {
    const { product, parsed, namespace, replicas } = deployment;
    if (!product || product === "Wave" || replicas === 0) continue;
    if (patients.some((patient) => patient.deployment === deployment)) continue;
    patients.push({
      product,
      namespace,
      deployment,
      settings: parsed?.type === "run" ? parsed.settings : ASSUMED.settings,
    });
  }
  return patients;
}

function* checkController(
  { product, namespace, deployment, settings }: InstalledController,
  sawAll: boolean,
): Generator<Finding> {
  if (!namespace) return;
  if (!deployment) {
    const object = { kind: "ConfigMap", namespace, name: META_INFO };
    const why = sawAll ? "has no Deployment there" : "has no Deployment that you may see";
    return yield finding(
      "unchecked",
      "rights",
      object,
      `the ${product} that wrote this ${why}, so its account is not known`,
    );
  }
  const object = objectOf(deployment);
  if (deployment.parsed?.type === "error") {
    yield finding(
      "problem",
      "controller",
      object,
      `reroll does not start with its settings: ${deployment.parsed.message}`,
    );
  }
  if (product === "reroll" && deployment.available === 0) {
    yield finding("problem", "controller", object, "no replica is available, so nothing rolls");
  }
  if (settings.dryRun) yield finding("note", "controller", object, "it has --dry-run, so it rolls nothing");
  if (product === "Reloader" && settings.reloadOnDelete) {
    yield finding(
      "note",
      "migration",
      object,
      "under --reload-on-delete reroll always rolls, where Reloader often did not",
    );
  }
}

function* rivals(
  patients: readonly InstalledController[],
  deployments: readonly ControllerDeployment[],
): Generator<Finding> {
  const ours = patients.filter(({ product }) => product === "reroll");
  const acting = ours.filter(({ settings }) => !settings.dryRun);
  for (const deployment of deployments) {
    const { product, replicas, parsed } = deployment;
    if (!product || product === "reroll" || replicas === 0 || ours.some((our) => our.deployment === deployment)) {
      continue;
    }
    const theirs = parsed?.type === "run" ? parsed.settings.namespaces : [];
    const clashes = acting.some(({ settings: { wave, namespaces } }) =>
      (product === "Reloader" || wave) &&
      (theirs.length === 0 || namespaces.length === 0 || theirs.some((name) => namespaces.includes(name)))
    );
    const message = clashes
      ? `${product} is still running beside reroll, so a change can roll twice`
      : `${product} is running`;
    yield finding(clashes ? "problem" : "note", "rival", objectOf(deployment), message);
  }
}
