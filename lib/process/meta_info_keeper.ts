/** Keeps the meta-info ConfigMap up to date with the settings while this replica leads. */

import type { Api } from "../api/types.ts";
import { type Clock, exponentialBackoffMs, sleep } from "../base/clock.ts";
import type { Settings } from "../options/settings.ts";
import type { Log } from "../report/log.ts";
import { publishMetaInfo } from "../report/meta_info.ts";

const FIRST_RETRY_MS = 5000;
const LONGEST_RETRY_MS = 3_600_000;

interface Parts {
  readonly api: Api;
  readonly clock: Clock;
  readonly log: Log;
}

export class MetaInfoKeeper {
  readonly #parts: Parts;
  #current = new AbortController();
  #writing: Promise<void> = Promise.resolve();

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /**
   * Retries until the write succeeds, or until `publish` or `stop` is called. Writes run one at a time, so older
   * settings never overwrite newer ones.
   */
  publish(settings: Settings): void {
    this.stop();
    if (!settings.ownNamespace || settings.dryRun) return;
    const { api, clock, log } = this.#parts;
    const { signal } = this.#current = new AbortController();
    this.#writing = this.#writing.then(async () => {
      for (let attempt = 1; !signal.aborted && !await publishMetaInfo(api, settings, log); attempt++) {
        await sleep(clock, exponentialBackoffMs(FIRST_RETRY_MS, LONGEST_RETRY_MS, attempt), signal);
      }
    });
  }

  stop(): void {
    this.#current.abort();
  }
}
