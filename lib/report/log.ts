/** Log lines on stderr, in the text and JSON shapes of Reloader v1. */

import { configureSync, getLogger, type LogRecord } from "@logtape/logtape";
import type { LogLevel, Settings } from "../options/settings.ts";
import { type Fields, LINE_FORMATS } from "./log_line.ts";

export type { Fields };

/** A message is a fixed string, so that it can be searched for. Whatever varies is a field. */
export interface Log {
  trace(message: string, fields?: Fields): void;
  debug(message: string, fields?: Fields): void;
  info(message: string, fields?: Fields): void;
  warning(message: string, fields?: Fields): void;
  error(message: string, fields?: Fields): void;
  setLevel(level: LogLevel): void;
}

const CATEGORY = "reroll";

/** LogTape has one global configuration, so a second call also changes the log that the first call returned. */
export function createLog({ level, format }: { level: LogLevel; format: Settings["logFormat"] }): Log {
  const stderr = ({ timestamp, level, rawMessage, properties }: LogRecord) =>
    writeLine(LINE_FORMATS[format]({ timestamp, level, message: String(rawMessage), fields: properties as Fields }));
  const setLevel = (lowestLevel: LogLevel) =>
    configureSync({
      reset: true,
      sinks: { stderr },
      loggers: [
        { category: CATEGORY, lowestLevel, sinks: ["stderr"] },
        // Unless it is configured, LogTape's own logger announces itself on stdout.
        { category: ["logtape", "meta"], lowestLevel: null, sinks: [] },
      ],
    });
  setLevel(level);

  const logger = getLogger(CATEGORY);
  return {
    trace: (message, fields) => logger.trace(message, { ...fields }),
    debug: (message, fields) => logger.debug(message, { ...fields }),
    info: (message, fields) => logger.info(message, { ...fields }),
    warning: (message, fields) => logger.warning(message, { ...fields }),
    error: (message, fields) => logger.error(message, { ...fields }),
    setLevel,
  };
}

const encoder = new TextEncoder();

function writeLine(line: string): void {
  let bytes = encoder.encode(`${line}\n`);
  try {
    while (bytes.length > 0) bytes = bytes.subarray(Deno.stderr.writeSync(bytes));
  } catch {
    // stderr is closed. Losing the log is no reason to stop rolling workloads.
  }
}
