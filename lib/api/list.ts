/** Pages through a collection with the caller's `Api`, and finds the owners of objects. */

import type { Address, Api, ApiRequest, KubeObject, OwnerReference } from "./types.ts";

const PAGE_SIZE = "100";

interface Page {
  readonly metadata: { readonly continue?: string };
  readonly items: readonly KubeObject[] | null;
}

/** Lists the collection page by page. */
export async function* listPages(
  api: Api,
  collection: Address & Pick<ApiRequest, "metadataOnly" | "skipsManagedFields">,
  labelSelector?: string,
  fieldSelector?: string,
): AsyncGenerator<KubeObject> {
  let token: string | undefined;
  do {
    const query = { limit: PAGE_SIZE, labelSelector, fieldSelector, continue: token };
    const page = await api.request<Page>({ ...collection, method: "GET", query });
    yield* page.items ?? [];
    token = page.metadata.continue;
  } while (token);
}

export function controllerOf({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata.ownerReferences?.find((owner) => owner.controller);
}

export function isControlledBy(object: KubeObject, uid: string): boolean {
  return controllerOf(object)?.uid === uid;
}
