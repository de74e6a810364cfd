/** Checks names and labels by the API server's rules. */

/** A label's value, or the part of its key after the slash. */
const LABEL_PART = /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/;
const SUBDOMAIN = /^[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*$/;

/** Whether `text` can name a ConfigMap, a Lease or an API group. */
export function isDnsSubdomain(text: string): boolean {
  return text.length <= 253 && SUBDOMAIN.test(text);
}

/** Whether `text` can be the key of a label. */
export function isQualifiedName(text: string): boolean {
  const slash = text.indexOf("/");
  return LABEL_PART.test(text.slice(slash + 1)) && (slash < 0 || isDnsSubdomain(text.slice(0, slash)));
}

export function isLabelValue(text: string): boolean {
  return text === "" || LABEL_PART.test(text);
}

export function isNamespaceName(text: string): boolean {
  return /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(text);
}
