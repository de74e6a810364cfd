/** What the rest of the program knows of the API server. `client.ts` implements it. */

export interface Resource {
  /** Empty for the core group. */
  readonly group: string;
  readonly version: string;
  /** Empty for the API version itself, which tells whether it is served. */
  readonly plural: string;
}

/** A collection, or with `name` one object. Without `namespace` it is cluster-wide. */
export interface Address {
  readonly resource: Resource;
  readonly namespace?: string;
  readonly name?: string;
  readonly subresource?: string;
}

export interface ApiRequest extends Address {
  readonly method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  readonly query?: Readonly<Record<string, string | undefined>>;
  /** Sent as JSON. For a PATCH, an array is a JSON Patch and an object a JSON merge patch. */
  readonly body?: unknown;
  /** Asks for `metadata` alone. */
  readonly metadataOnly?: boolean;
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
}

export interface Api {
  /** Resolves to the parsed reply. Rejects with an `ApiError` and nothing else. */
  request<Reply = KubeObject>(request: ApiRequest): Promise<Reply>;
}

export interface StreamingApi extends Api {
  /**
   * The reply's bytes as they arrive, each chunk valid only until the next is asked for.
   * Ending the iteration closes the request. Throws only `ApiError`.
   */
  stream(request: ApiRequest): AsyncIterable<Uint8Array>;
}

export interface OwnerReference {
  apiVersion: string;
  kind: string;
  name: string;
  uid: string;
  controller?: boolean;
}

export interface ObjectMeta {
  name: string;
  namespace?: string;
  uid: string;
  resourceVersion: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: OwnerReference[];
  finalizers?: string[];
  managedFields?: { manager?: string; fieldsV1?: unknown }[];
}

/** Only `metadata` has a shape that the server enforces for every kind. */
export interface KubeObject {
  metadata: ObjectMeta;
  [field: string]: unknown;
}

export interface ObjectReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

export type FeedHealth =
  /** A watch is open. */
  | "watching"
  /** Listing works and watching is forbidden. A list is made, and the watch tried again, every five minutes. */
  | "unwatchable"
  /** Listing is forbidden. */
  | "forbidden"
  /** The server does not have this resource. */
  | "absent"
  /** Anything else went wrong. */
  | "failing";

export interface FinishedRequest {
  readonly method: string;
  readonly host: string;
  /** The HTTP status, or `<error>` where there was no reply. */
  readonly code: string;
  readonly durationMs: number;
}
