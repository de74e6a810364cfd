/** What `-o json` prints. Users' scripts read it, so a field is never renamed or given a new meaning. */

import type { SourceRef } from "../source/source.ts";
import type { Cell, Tone } from "./output.ts";

export interface ObjectName {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
}

export interface SourceReport extends SourceRef {
  readonly state: "current" | "stale" | "missing" | "unknown" | "unfollowed";
  /** Why it is or is not followed. */
  readonly why: string;
  readonly detail: string;
  readonly mistakes: readonly string[];
}

export interface WorkloadStatus {
  readonly state: "current" | "rolling" | "failed" | "stale" | "unknown" | "unfollowed";
  /** A word for why it is stale, unknown or unfollowed. */
  readonly reason: string | null;
  readonly detail: string;
  readonly until: string | null;
}

export interface WorkloadReport extends ObjectName, WorkloadStatus {
  readonly lastRoll: { readonly at: string; readonly sources: readonly string[] } | null;
  readonly sources: readonly SourceReport[];
  readonly mistakes: readonly string[];
}

export interface FollowerReport extends ObjectName {
  readonly follows: boolean;
  readonly why: string;
  /** What its roll would wait for. */
  readonly reason: string | null;
  readonly detail: string;
}

export interface Finding {
  readonly level: "problem" | "note" | "unchecked";
  readonly check: "controller" | "rights" | "api" | "rival" | "annotation" | "migration";
  readonly object: ObjectName | null;
  /** `FILE:LINE`, under `doctor -f`. */
  readonly at: string | null;
  readonly message: string;
}

export function finding(
  level: Finding["level"],
  check: Finding["check"],
  object: ObjectName | null,
  message: string,
): Finding {
  return { level, check, object, at: null, message };
}

export function nameOf({ kind, namespace, name }: ObjectName): string {
  return `${kind} ${namespace ? `${namespace}/` : ""}${name}`;
}

export function byName(a: ObjectName, b: ObjectName): number {
  return a.namespace.localeCompare(b.namespace) || a.kind.localeCompare(b.kind) || a.name.localeCompare(b.name);
}

const TONES: Readonly<Record<string, Tone>> = {
  current: "good",
  rolling: "good",
  stale: "bad",
  failed: "bad",
  problem: "bad",
  missing: "wary",
  unknown: "wary",
  unchecked: "wary",
};

export function toned(word: string): Cell {
  const tone = TONES[word];
  return tone ? { text: word, tone } : word;
}
