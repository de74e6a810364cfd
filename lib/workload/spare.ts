/** The names of the Jobs that reroll creates. A spare is the suspended copy that exists while reroll replaces a Job. */

import { digestOf } from "../hash/digest.ts";

/** Kubernetes copies a Job's name into a label of its pods, and a label value has at most 63 characters. */
const MAX_JOB_NAME_LENGTH = 63;
const SPARE_TAG_LENGTH = 8;

/** Returns `base-suffix`, with `base` shortened if the name would be too long. */
export function jobName(base: string, suffix: string): string {
  return `${base.slice(0, MAX_JOB_NAME_LENGTH - suffix.length - 1).replace(/[-.]+$/, "")}-${suffix}`;
}

export const spareName = (name: string, uid: string): string =>
  jobName(name, `reroll-${digestOf(uid).slice(0, SPARE_TAG_LENGTH)}`);

/**
 * Whether `spare` is the name of a spare of the Job named `job`. It compares only names, because the Job and its uid
 * may be gone. It cannot tell apart two Jobs whose long names differ only in the part that `jobName` cuts off.
 */
export function isSpareOf(spare: string, job: string): boolean {
  return spare.slice(0, -SPARE_TAG_LENGTH) === spareName(job, "").slice(0, -SPARE_TAG_LENGTH);
}
