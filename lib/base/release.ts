/** The release of reroll. A test keeps it equal to `version` in deno.json. */
export const VERSION = "0.1.0";
