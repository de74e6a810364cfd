/** Follows reroll's own configuration: the Secret of a name or, failing that, the ConfigMap. */

import { Buffer } from "node:buffer";
import { SOURCE_RESOURCES } from "../api/resources.ts";
import type { FeedHealth, KubeObject } from "../api/types.ts";
import type { Report } from "../occurrence.ts";
import type { Watcher, WatchEvent } from "../watch/events.ts";

export interface LiveConfig {
  readonly kind: "Secret" | "ConfigMap";
  readonly uid: string;
  readonly data: Record<string, string>;
}

export interface LiveConfigOptions {
  readonly watcher: Watcher;
  readonly namespace: string;
  readonly name: string;
  /** Told of the two feeds' health, which is what explains a start that keeps waiting. */
  readonly report?: Report;
}

/**
 * Calls `onData` once it is known what applies, and then whenever that changes, until the signal aborts. Resolves after
 * the first call or the abort. While the answer cannot be known there is no call, so the last data stays in force.
 */
export function followLiveConfig(
  { watcher, namespace, name, report }: LiveConfigOptions,
  onData: (found: LiveConfig | undefined) => void,
  signal: AbortSignal,
): Promise<void> {
  const first = Promise.withResolvers<void>();
  const secret = new Candidate("Secret");
  const configMap = new Candidate("ConfigMap");
  let told: string | undefined;

  function tell() {
    const { state } = secret.state === "absent" ? configMap : secret;
    const fingerprint = JSON.stringify(state);
    if (state === "unknown" || fingerprint === told) return;
    told = fingerprint;
    onData(state === "absent" ? undefined : state);
    first.resolve();
  }

  const watches = [secret, configMap].map((candidate) => {
    const resource = SOURCE_RESOURCES[candidate.kind];
    let health: FeedHealth | undefined;
    return watcher.watch({ resource, namespace, fieldSelector: `metadata.name=${name}` }, (event) => {
      if (event.type === "health" && event.health !== health) {
        health = event.health;
        const error = event.error?.message;
        report?.({ type: "feedHealth", resource: `${resource.plural}/${name}`, namespace, health, error });
      }
      candidate.apply(event);
      tell();
    }, signal);
  });
  return Promise.race([first.promise, ...watches]);
}

/** What one feed has shown of its one object. */
class Candidate {
  state: LiveConfig | "absent" | "unknown" = "unknown";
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
        // A forbidden Secret gives way to the ConfigMap. Nothing stands behind that, so it keeps what it has.
        if (event.health === "forbidden" && (this.kind === "Secret" || this.state === "unknown")) this.state = "absent";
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
