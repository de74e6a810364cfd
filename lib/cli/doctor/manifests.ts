/** Kubernetes objects out of YAML or JSON, as people save it. No error quotes the text, which may hold a Secret. */

import { isMap, isNode, isSeq, LineCounter, parseAllDocuments } from "yaml";
import { isObject, type JsonObject, textAt } from "../../base/json.ts";
import { CommandError } from "../output.ts";

export interface Manifest {
  readonly object: JsonObject;
  /** `FILE:LINE` */
  readonly at: string;
}

/** Rendered charts repeat an anchor often. A document that expands without bound repeats it far more. */
const MAX_ALIASES = 10_000;

/** Likely causes of a syntax error, which the parser's own words do not give away. */
const HINTS: readonly (readonly [RegExp, string])[] = [
  [/^```/m, "; remove the Markdown fence"],
  [/^ *\u00a0|:\u00a0/m, "; replace the non-breaking spaces"],
  [/^\s*\/\//m, "; remove the // comments"],
  [/\{\{/, "; if this is a template, render it first"],
];

/** Windows tools write UTF-16. */
export function decode(bytes: Uint8Array): string {
  const [first, second] = bytes;
  const isLittle = (first === 0xff && second === 0xfe) || (Boolean(first) && second === 0);
  const isBig = (first === 0xfe && second === 0xff) || (first === 0 && Boolean(second));
  return new TextDecoder(isLittle ? "utf-16le" : isBig ? "utf-16be" : "utf-8").decode(bytes);
}

/** JSON values that follow each other, as jq writes them, with where each starts. Anything else is one piece. */
function pieces(text: string): { text: string; firstLine: number }[] {
  const whole = [{ text, firstLine: 1 }];
  if (!/^\s*[{[]/.test(text)) return whole;
  const found = [];
  let [depth, start, firstLine] = [0, 0, 1];
  for (const { 0: token, index } of text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\]]/g)) {
    if (token === "{" || token === "[") depth++;
    if ((token !== "}" && token !== "]") || --depth > 0) continue;
    const piece = text.slice(start, start = index + 1);
    if (!/^\s*[{[]/.test(piece)) return whole;
    // YAML takes no tab before a value, and in JSON a raw tab can only be white space.
    found.push({ text: piece.replaceAll("\t", " "), firstLine });
    firstLine += piece.split("\n").length - 1;
  }
  return text.slice(start).trim() === "" ? found : whole;
}

export function readManifests(content: string, file: string): Manifest[] {
  // Files that were joined each bring their own byte order mark.
  const plain = content.replace(/\r\n?/g, "\n").replace(/^\ufeff+/gm, "");
  return pieces(plain).flatMap(({ text, firstLine }) => {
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
      // As for kubectl, `items` makes a list of any kind.
      const isList = isObject(value) && (Array.isArray(value.items) || (kind?.endsWith("List") && "items" in value));
      const items = isList ? value.items ?? [] : value;
      if (Array.isArray(items)) {
        const nodes = isMap(node) ? node.get("items") : node;
        for (const [index, item] of items.entries()) {
          yield* objectsIn(item, isSeq(nodes) ? nodes.items[index] : undefined, start, isList ? value : undefined);
        }
      } else if (isObject(value) && kind && !isList) {
        yield { object: { apiVersion: list?.apiVersion, ...value, kind }, at: at(start) };
      } else if (!isObject(value) || Object.keys(value).length > 0) {
        throw new CommandError(
          `${at(start)}: this is no Kubernetes object, as it ${isList ? "has no list of items" : "has no kind"}`,
        );
      }
    }

    // As for kubectl, the last of a repeated key counts.
    const options = { lineCounter, merge: true, uniqueKeys: false, prettyErrors: false, logLevel: "silent" } as const;
    return parseAllDocuments(text, options).flatMap((document) => {
      const [error] = document.errors;
      if (error) {
        const hint = HINTS.find(([sign]) => sign.test(text))?.[1] ?? "";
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
