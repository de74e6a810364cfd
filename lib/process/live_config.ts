/** Watches reroll's live configuration: the Secret with a given name or, if there is none, the ConfigMap. */

import { Buffer } from "node:buffer";
import { SOURCE_RESOURCES } from "../api/resources.ts";
import type { FeedHealth, KubeObject } from "../api/types.ts";
import type { Report } from "../occurrence.ts";
import type { Watcher, WatchEvent } from "../watch/events.ts";

/** The object that holds the live configuration, with its data decoded. */
export interface LiveConfig {
  readonly kind: "Secret" | "ConfigMap";
  readonly uid: string;
  readonly data: Record<string, string>;
}

export interface LiveConfigOptions {
  readonly watcher: Watcher;
  readonly namespace: string;
  readonly name: string;
  /** Receives the health of both feeds, so that the log shows why start-up is waiting for the configuration. */
  readonly report?: Report;
}

/**
 * Calls `onData` with the configuration, or with `undefined` if neither object exists, and again after each change
 * until the signal aborts. Resolves after the first call or the abort. While a feed is failing or forbidden there is no
 * call for its object, so the last configuration stays in force.
 */
export function followLiveConfig(
  { watcher, namespace, name, report }: LiveConfigOptions,
  onData: (config: LiveConfig | undefined) => void,
  signal: AbortSignal,
): Promise<void> {
  const first = Promise.withResolvers<void>();
  const secret = new WatchedObject("Secret");
  const configMap = new WatchedObject("ConfigMap");
  let lastFingerprint: string | undefined;

  function emitIfChanged() {
    const { state } = secret.state === "absent" ? configMap : secret;
    const fingerprint = JSON.stringify(state);
    if (state === "unknown" || fingerprint === lastFingerprint) return;
    lastFingerprint = fingerprint;
    onData(state === "absent" ? undefined : state);
    first.resolve();
  }

  const watches = [secret, configMap].map((watched) => {
    const resource = SOURCE_RESOURCES[watched.kind];
    let health: FeedHealth | undefined;
    return watcher.watch({ resource, namespace, fieldSelector: `metadata.name=${name}` }, (event) => {
      if (event.type === "health" && event.health !== health) {
        health = event.health;
        const error = event.error?.message;
        report?.({ type: "feedHealth", resource: `${resource.plural}/${name}`, namespace, health, error });
      }
      watched.apply(event);
      emitIfChanged();
    }, signal);
  });
  return Promise.race([first.promise, ...watches]);
}

/** The Secret or the ConfigMap, as its feed last reported it. */
class WatchedObject {
  state: LiveConfig | "absent" | "unknown" = "unknown";
  /** The result of the list in progress. It becomes `state` when that list ends. */
  #listed: LiveConfig | "absent" = "absent";

  constructor(readonly kind: LiveConfig["kind"]) {}

  apply(event: WatchEvent): void {
    switch (event.type) {
      case "listStarted":
        this.#listed = "absent";
        break;
      case "listed":
        this.#listed = this.#read(event.object);
        break;
      case "listEnded":
        this.state = this.#listed;
        break;
      case "applied":
        this.state = this.#read(event.object);
        break;
      case "deleted":
        this.state = "absent";
        break;
      case "health":
        // An object that reroll has never been allowed to read counts as absent, so that the ConfigMap or the flags
        // apply. One that has been read keeps its data, which may set a hold, a window or a cap.
        if (event.health === "forbidden" && this.state === "unknown") this.state = "absent";
        break;
    }
  }

  #read(object: KubeObject): LiveConfig {
    const data = this.kind === "Secret"
      ? decoded(object.data)
      : { ...decoded(object.binaryData), ...object.data as Record<string, string> | undefined };
    return { kind: this.kind, uid: object.metadata.uid, data };
  }
}

function decoded(encoded: unknown): Record<string, string> {
  return Object.fromEntries(
    Object.entries(encoded ?? {}).map(([key, value]) => [key, Buffer.from(String(value ?? ""), "base64").toString()]),
  );
}
