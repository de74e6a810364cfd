/**
 * V8 interns the name of each property that `JSON.parse` creates, and builds a hidden class for it. For the many
 * distinct keys of a cluster's ConfigMaps, that takes most of the time of a list. Arrays have neither cost.
 */

const [QUOTE, BACKSLASH, COLON, COMMA] = [0x22, 0x5c, 0x3a, 0x2c];
const [OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET] = [0x7b, 0x7d, 0x5b, 0x5d];

/** The position of the quote that ends the string which begins at `start`. */
function endOfString(json: Uint8Array, start: number): number {
  for (let end = json.indexOf(QUOTE, start + 1); end >= 0; end = json.indexOf(QUOTE, end + 1)) {
    let backslashes = 0;
    while (json[end - backslashes - 1] === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return json.length;
}

/**
 * Edits JSON in place, so that each object in a field with one of these names becomes an array of its keys and values:
 * `"data":{"a":"1"}` becomes `"data":["a","1"]`. The objects nested in it do too.
 */
export function objectsToPairs(json: Uint8Array, fields: readonly string[]): void {
  let [keyStart, keyEnd] = [0, 0];
  const isKey = (field: string) =>
    field.length === keyEnd - keyStart - 1 && field === String.fromCharCode(...json.subarray(keyStart + 1, keyEnd));
  /** How many of the objects that are open here are being turned into arrays. */
  let depth = 0;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) {
      keyStart = at;
      keyEnd = at = endOfString(json, at);
    } else if (depth === 0) {
      if (byte !== OPEN_BRACE || at !== keyEnd + 2 || json[at - 1] !== COLON || !fields.some(isKey)) continue;
      json[at] = OPEN_BRACKET;
      depth = 1;
    } else if (byte === COLON) json[at] = COMMA;
    else if (byte === OPEN_BRACE || byte === CLOSE_BRACE) {
      json[at] = byte === OPEN_BRACE ? OPEN_BRACKET : CLOSE_BRACKET;
      depth += byte === OPEN_BRACE ? 1 : -1;
    }
  }
}
