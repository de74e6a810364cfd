/** Reads Kubernetes objects from YAML or JSON. Error messages never quote the input, which may contain a Secret. */

import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { isMap, isNode, isSeq, LineCounter, parseAllDocuments, visit } from "yaml";
import { isObject, type JsonObject, textAt } from "../base/json.ts";
import { CommandError } from "./output.ts";

/** One Kubernetes object from a file, or a document without a `kind`, such as Helm values. Nothing has validated it. */
export interface Manifest {
  readonly object: JsonObject;
  /** Where the object starts, as `FILE:LINE`. */
  readonly at: string;
  /** The keys that stand twice in one mapping. kubectl uses the last value, and so does `object`. */
  readonly repeatedKeys: readonly string[];
}

function repeatedKeysIn(node: unknown): string[] {
  const repeated: string[] = [];
  visit(isNode(node) ? node : null, {
    Map(_, { items }) {
      const byKey = Map.groupBy(items, ({ key }) => String(key));
      repeated.push(...[...byKey].filter(([, pairs]) => pairs.length > 1).map(([key]) => key));
    },
  });
  return repeated;
}

/**
 * The limit on YAML alias expansions in one document. It is high enough for a rendered chart that reuses an anchor
 * often, and still stops a document whose aliases expand exponentially.
 */
const MAX_ALIASES = 10_000;

/**
 * Advice to append to a syntax error if the input matches the pattern. The parser's error does not name these causes.
 */
const HINTS: readonly (readonly [RegExp, string])[] = [
  [/^```/m, "; remove the Markdown fence"],
  [/^ *\u00a0|:\u00a0/m, "; replace the non-breaking spaces"],
  [/^\s*\/\//m, "; remove the // comments"],
  [/\{\{/, "; if this is a template, render it first"],
];

/** Decodes UTF-8, or UTF-16 if the bytes start with its byte order mark, as files from Windows tools do. */
export function decode(bytes: Uint8Array): string {
  return legacyHookDecode(bytes, "utf-8");
}

/**
 * Splits consecutive JSON values, as jq prints them, and gives the line that each starts on. Any other input is
 * returned whole.
 */
function splitJsonValues(text: string): { text: string; firstLine: number }[] {
  const whole = [{ text, firstLine: 1 }];
  if (!/^\s*[{[]/.test(text)) return whole;
  const found = [];
  let [depth, start, firstLine] = [0, 0, 1];
  for (const { 0: token, index } of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]/g)) {
    if (token === "{" || token === "[") depth++;
    if ((token !== "}" && token !== "]") || --depth > 0) continue;
    const piece = text.slice(start, start = index + 1);
    if (!/^\s*[{[]/.test(piece)) return whole;
    // The YAML parser rejects a tab before a value. In JSON a raw tab is always white space, so a space can replace it.
    found.push({ text: piece.replaceAll("\t", " "), firstLine });
    firstLine += piece.split("\n").length - 1;
  }
  return text.slice(start).trim() === "" ? found : whole;
}

export function readManifests(content: string, file: string): Manifest[] {
  // Concatenated files can each start with a byte order mark, so remove one at the start of any line.
  const plain = content.replace(/\r\n?/g, "\n").replace(/^\ufeff+/gm, "");
  return splitJsonValues(plain).flatMap(({ text, firstLine }) => {
    const lineCounter = new LineCounter();
    const at = (offset = 0) => `${file}:${firstLine - 1 + lineCounter.linePos(offset).line}`;

    function* objectsIn(
      value: unknown,
      node: unknown,
      offset: number | undefined,
      list?: JsonObject,
    ): Generator<Manifest> {
      const start = isNode(node) ? node.range?.[0] : offset;
      if (value === null || value === undefined) return;
      const kind = textAt(value, "kind") ?? (textAt(list, "kind")?.replace(/List$/, "") || undefined);
      // Like kubectl, treat any object with an `items` array as a list, whatever its kind.
      const isList = isObject(value) && (Array.isArray(value.items) || (kind?.endsWith("List") && "items" in value));
      const items = isList ? value.items ?? [] : value;
      if (Array.isArray(items)) {
        const nodes = isMap(node) ? node.get("items") : node;
        for (const [index, item] of items.entries()) {
          yield* objectsIn(item, isSeq(nodes) ? nodes.items[index] : undefined, start, isList ? value : undefined);
        }
      } else if (isList || (offset === 0 && !isObject(value))) {
        throw new CommandError(
          `${at(start)}: this is not a Kubernetes object, because it has no ${isList ? "list of items" : "fields"}`,
        );
      } else if (isObject(value) && Object.keys(value).length > 0) {
        const object = kind ? { apiVersion: list?.apiVersion, ...value, kind } : value;
        yield { object, at: at(start), repeatedKeys: repeatedKeysIn(node) };
      }
    }

    // Like kubectl, accept a repeated key and use its last value.
    const options = { lineCounter, merge: true, uniqueKeys: false, prettyErrors: false, logLevel: "silent" } as const;
    return parseAllDocuments(text, options).flatMap((document) => {
      const [error] = document.errors;
      if (error) {
        const hint = HINTS.find(([pattern]) => pattern.test(text))?.[1] ?? "";
        const cause = error.code.toLowerCase().replaceAll("_", " ");
        throw new CommandError(`${at(error.pos[0])}: not valid YAML or JSON (${cause})${hint}`);
      }
      try {
        return [...objectsIn(document.toJS({ maxAliasCount: MAX_ALIASES }), document.contents, 0)];
      } catch (thrown) {
        if (thrown instanceof CommandError) throw thrown;
        throw new CommandError(`${at(document.range[0])}: an alias here has no anchor, or cannot be expanded`);
      }
    });
  });
}
