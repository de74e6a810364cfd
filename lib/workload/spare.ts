/** The names of the Jobs that reroll creates. A spare is the suspended copy that exists while reroll replaces a Job. */

import { digestOf } from "../hash/digest.ts";

/** A Job's name becomes the value of a label. */
const MAX_JOB_NAME_LENGTH = 63;

export function jobName(base: string, suffix: string): string {
  return `${base.slice(0, MAX_JOB_NAME_LENGTH - suffix.length - 1).replace(/[-.]+$/, "")}-${suffix}`;
}

const SPARE_TAG_LENGTH = 8;

export const spareName = (name: string, uid: string): string =>
  jobName(name, `reroll-${digestOf(uid).slice(0, SPARE_TAG_LENGTH)}`);

/** Going by the names alone, as the Job may be gone. Long names that begin alike cannot be told apart. */
export function isSpareOf(spare: string, job: string): boolean {
  return spare.slice(0, -SPARE_TAG_LENGTH) === spareName(job, "").slice(0, -SPARE_TAG_LENGTH);
}
