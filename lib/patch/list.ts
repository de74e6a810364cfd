/** One-off lists of what reroll does not cache. */

import type { Address, Api, KubeObject } from "../api/types.ts";

const PAGE_SIZE = "100";

interface Page {
  readonly metadata: { readonly continue?: string };
  readonly items: readonly KubeObject[] | null;
}

export async function* everyObject(
  api: Api,
  collection: Address,
  labelSelector?: string,
  metadataOnly = false,
): AsyncGenerator<KubeObject> {
  let token: string | undefined;
  do {
    const query = { limit: PAGE_SIZE, labelSelector, continue: token };
    const page = await api.request<Page>({ ...collection, method: "GET", query, metadataOnly });
    yield* page.items ?? [];
    token = page.metadata.continue;
  } while (token);
}

export function controllerOf({ metadata }: KubeObject) {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

export function isControlledBy(object: KubeObject, uid: string): boolean {
  return controllerOf(object)?.uid === uid;
}
