/** The types of API requests and Kubernetes objects. `kube/client.ts` implements `Api` and `StreamingApi`. */

/** An API resource: what client-go calls a GroupVersionResource. */
export interface Resource {
  /** Empty for the core group. */
  readonly group: string;
  readonly version: string;
  /** Empty to address the API version's discovery document, which shows whether the server has that version. */
  readonly plural: string;
}

/** What a request addresses: a collection, or one object if `name` is set. Without `namespace` it is cluster-wide. */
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
  /** The body of the PATCH is a strategic merge patch, which merges some lists by a key. */
  readonly isStrategicMerge?: boolean;
  /** Asks the server to send only each object's `metadata` (PartialObjectMetadata). */
  readonly metadataOnly?: boolean;
  /**
   * The client may empty any `managedFields` in the reply, at any depth, before it parses the reply. That saves
   * memory: V8 builds a hidden class for each field name in `managedFields`, and keeps it until a full garbage collection.
   */
  readonly skipsManagedFields?: boolean;
  /**
   * The path to call on a pod, through the subresource `proxy`. The request then resolves to a `ProxyReply` for any
   * HTTP status, and rejects only if no valid reply arrives.
   */
  readonly proxyPath?: string;
  /** The command to run in a pod, through the subresource `exec`. The request then resolves to an `ExecReply`. */
  readonly exec?: { readonly container: string; readonly words: readonly string[] };
  /** The reply stays open for long, and is idle for most of that time. */
  readonly isWatch?: boolean;
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
}

/** It has nothing else of a pod's answer, which a tenant controls. */
export interface ProxyReply {
  readonly status: number;
  /**
   * The reply is an error whose body is a Kubernetes `Status`. The API server sends one if it does not pass the call on.
   * A pod can send the same bytes, so the reply does not show which of them wrote it.
   */
  readonly hasStatusBody?: boolean;
  /** Set if the API server reports that reroll used TLS and the pod's port did not accept it, or the reverse. */
  readonly mismatch?: Mismatch | undefined;
}

export type Mismatch = "speaks-tls" | "speaks-http" | "refuses-handshake";

/** It has nothing of the command's output. */
export interface ExecReply {
  /** Undefined if the API server did not pass the command on, the connection broke, or the output was too long. */
  readonly exitCode?: number | undefined;
}

/** A client of the API server. */
export interface Api {
  /** Resolves to the parsed reply. Rejects with an `ApiError` and nothing else. */
  request<Reply = KubeObject>(request: ApiRequest): Promise<Reply>;
  /** The latest that it can be now by the API server's clock, in Unix milliseconds. Undefined before any reply. */
  serverTime?(): number | undefined;
}

/** A client that can also stream a reply, as lists and watches need. */
export interface StreamingApi extends Api {
  /**
   * Yields a watch's bytes as they arrive, and any other reply in chunks of up to 64 KiB. The buffer is reused, so a
   * chunk is valid only until the next one is requested. Ending the iteration closes the request. Throws only
   * `ApiError`.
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
  managedFields?: { manager?: string; time?: string; fieldsV1?: unknown }[];
}

/** Any Kubernetes object. Only `metadata` is typed, because only its shape is the same for every kind. */
export interface KubeObject {
  metadata: ObjectMeta;
  [field: string]: unknown;
}

/**
 * A model of `@kubernetes/client-node` as it appears in JSON. That library types times as `Date`, because its own
 * client converts them. reroll imports only its types, and sends and receives times as strings.
 */
export type AsJson<T> = T extends Date ? string : T extends object ? { [Key in keyof T]: AsJson<T[Key]> } : T;

/** Identifies one object, such as the one that an Event is about. */
export interface ObjectReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

/** The outcome of a feed's latest request. A feed is one list-and-watch of one resource. */
export type FeedHealth =
  /** A watch is open. */
  | "watching"
  /** Listing is allowed but watching is forbidden. Every five minutes, the feed lists and tries to watch again. */
  | "unwatchable"
  /** Listing is forbidden. */
  | "forbidden"
  /** The server does not have this resource. */
  | "absent"
  /** The request failed for any other reason. */
  | "failing";

/** One HTTP request to the API server, as the request metrics count it. */
export interface FinishedRequest {
  readonly method: string;
  readonly host: string;
  /** The HTTP status, or `<error>` where there was no reply. */
  readonly code: string;
  readonly durationMs: number;
}
