/** Keeps the meta-info ConfigMap up to date with the settings while this replica leads. */

import type { Api } from "../api/types.ts";
import { type Clock, exponentialBackoffMs, sleep } from "../base/clock.ts";
import type { Settings } from "../options/settings.ts";
import type { Log } from "../report/log.ts";
import { publishMetaInfo } from "../report/meta_info.ts";

const FIRST_RETRY_MS = 5000;
const LONGEST_RETRY_MS = 3_600_000;
/** How long it can take until a right on namespaces that was granted shows in the meta-info. */
const LONGEST_CHECK_GAP_MS = 30_000;

interface Parts {
  readonly api: Api;
  readonly clock: Clock;
  readonly log: Log;
}

export class MetaInfoKeeper {
  readonly #parts: Parts;
  #current = new AbortController();
  #writing: Promise<void> = Promise.resolve();

  readonly #unreadNamespaces: () => string[];

  constructor(parts: Parts, unreadNamespaces: () => string[]) {
    this.#unreadNamespaces = unreadNamespaces;
    this.#parts = parts;
  }

  /**
   * Keeps the meta-info up to date until `publish` or `stop` is called. Writes run one at a time, so older
   * settings never overwrite newer ones.
   */
  publish(settings: Settings): void {
    this.stop();
    if (!settings.ownNamespace || settings.dryRun) return;
    const { api, clock, log } = this.#parts;
    const { signal } = this.#current = new AbortController();
    this.#writing = this.#writing.then(async () => {
      let published: string | undefined;
      for (let failures = 0, checks = 1; !signal.aborted; checks++) {
        const unread = this.#unreadNamespaces();
        if (unread.join() === published || await publishMetaInfo(api, settings, log, unread)) {
          [published, failures] = [unread.join(), 0];
          await sleep(clock, exponentialBackoffMs(250, LONGEST_CHECK_GAP_MS, checks), signal);
        } else await sleep(clock, exponentialBackoffMs(FIRST_RETRY_MS, LONGEST_RETRY_MS, ++failures), signal);
      }
    });
  }

  stop(): void {
    this.#current.abort();
  }
}
