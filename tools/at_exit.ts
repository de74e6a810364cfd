import { rmSync } from "node:fs";

const pending = new Set<() => void>();

addEventListener("unload", () => {
  for (const action of [...pending].reverse()) action();
});

/** Runs `action` when this process exits, latest first. Returns a function that withdraws it. */
export function atExit(action: () => void): () => void {
  pending.add(action);
  return () => pending.delete(action);
}

/** The signals that would end this process on the spot, each with the exit code that a shell reports for it. */
export const EXIT_SIGNALS = [["SIGHUP", 129], ["SIGINT", 130], ["SIGTERM", 143]] as const;

/** Turns those signals into an exit that cleans up. */
export function exitOnSignal(): void {
  for (const [signal, code] of EXIT_SIGNALS) {
    Deno.addSignalListener(signal, () => Deno.exit(code));
  }
}

export interface TempDir extends Disposable {
  readonly path: string;
}

/** A private folder that is removed when it is disposed of, or else at exit. */
export function tempDir(purpose: string): TempDir {
  const path = Deno.makeTempDirSync({ prefix: `reroll-${purpose}-` });
  // A program that was killed a moment ago may still finish a write.
  const remove = () => rmSync(path, { recursive: true, force: true, maxRetries: 5 });
  const withdraw = atExit(remove);
  return {
    path,
    [Symbol.dispose]() {
      withdraw();
      remove();
    },
  };
}
