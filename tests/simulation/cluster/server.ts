/** A model of the API server: it answers reroll's requests from the store. */

import { ApiError } from "../../../lib/api/errors.ts";
import type { ApiRequest } from "../../../lib/api/types.ts";
import { rememberingRecent } from "../../../lib/base/memory.ts";
import { clone, type Json, ref, same, WORKLOADS } from "./objects.ts";
import type { Store } from "./store.ts";

export function answer(store: Store, request: ApiRequest): Json {
  const { resource: { plural }, namespace = "", name, method, query } = request;
  const body: Json = request.body;
  if (method === "POST") {
    const created = ref(plural, namespace, body.metadata.name);
    if (store.get(created)) throw new ApiError("conflict", `${plural}/${created.name} already exists`);
    return store.write(created, clone(body), "reroll");
  }
  if (name === undefined) {
    const items = store.list(plural, namespace).filter((object) => matches(object, query?.labelSelector));
    return { metadata: { resourceVersion: `${store.version}` }, items };
  }
  const target = ref(plural, namespace, name);
  const object = store.get(target);
  if (!object) throw new ApiError("not-found", `${plural}/${name} not found`);
  const version = body?.preconditions?.resourceVersion ?? body?.metadata?.resourceVersion;
  if (version && version !== object.metadata.resourceVersion) {
    throw new ApiError("conflict", "the object has been modified");
  }
  if (method === "PATCH" && plural === "configmaps") {
    return store.write(target, { ...object, metadata: { ...object.metadata, ...body.metadata } }, "reroll");
  }
  if (request.subresource === "status") {
    return store.write(workloadOf(request)!, withConditionsMerged(object, body), "reroll");
  }
  if (method === "DELETE") return store.write(target, undefined, "reroll") ?? {};
  // reroll builds a Job by editing the CronJob that it has read.
  if (method === "GET") return plural === "cronjobs" ? clone(object) : object;
  const patched = plural === "pods"
    ? {
      ...object,
      metadata: { ...object.metadata, annotations: { ...object.metadata.annotations, ...body.metadata.annotations } },
    }
    : applyPatch(object, body);
  return query?.dryRun ? patched : store.write(workloadOf(request) ?? target, patched, "reroll");
}

/** The workload that a request patches, or that it starts a Job for. */
export function workloadOf({ namespace, name, body }: ApiRequest) {
  const owner = name ?? (body as Json)?.metadata.ownerReferences[0].name;
  return WORKLOADS.find((workload) => workload.namespace === namespace && workload.name === owner);
}

function withConditionsMerged(object: Json, { metadata, status }: Json): Json {
  if (metadata.uid !== object.metadata.uid) throw new ApiError("invalid", "metadata.uid is immutable");
  const conditions = [
    ...object.status?.conditions?.filter(({ type }: Json) =>
      !status.conditions.some((one: Json) => one.type === type)
    ) ??
      [],
    ...status.conditions.filter(({ $patch }: Json) => $patch !== "delete"),
  ];
  return { ...object, status: { ...object.status, conditions: conditions.length > 0 ? conditions : undefined } };
}

function matches({ metadata }: Json, selector: string | undefined): boolean {
  return !selector ||
    selector.split(",").map((term) => term.split("=")).every(([key, value]) =>
      value === undefined ? metadata.labels?.[key!] : metadata.labels?.[key!] === value
    );
}

const stepsOf = rememberingRecent((path) =>
  path.split("/").slice(1).map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"))
);

const shallowCopy = (value: Json): Json => Array.isArray(value) ? [...value] : { ...value };

/** Returns a patched copy. It shares with `object` whatever the patch leaves alone. */
function applyPatch(object: Json, operations: Json[]): Json {
  const patched = { ...object };
  for (const { op, path, value } of operations) {
    const [steps, last] = [stepsOf(path).slice(0, -1), stepsOf(path).at(-1)!];
    const parent = steps.reduce(
      (at: Json, step) => op === "test" || !at?.[step] ? at?.[step] : at[step] = shallowCopy(at[step]),
      patched,
    );
    const fits = parent && (op === "test" ? same(parent[last] ?? null, value) : op === "add" || last in parent);
    if (!fits) throw new ApiError("invalid", `${op} failed at ${path}`);
    if (op === "remove") delete parent[last];
    else if (op !== "test") parent[last === "-" ? parent.length : last] = clone(value);
  }
  return patched;
}
