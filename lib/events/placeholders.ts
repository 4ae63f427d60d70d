import type { JsonObject } from "../json/canonical.ts";

// A program that turns a missing id into text writes one of these. Taken as an id, it would make strangers one person.

/** Listed in lower case, and matched in any case. */
export const PLACEHOLDERS = [
  "nan",
  "none",
  "null",
  "undefined",
  "<na>",
  "[object object]",
  "\\n",
  "00000000-0000-0000-0000-000000000000",
];

const PLACEHOLDER = new RegExp(`^(?:${PLACEHOLDERS.map((text) => text.replace(/[[\]\\]/g, "\\$&")).join("|")})$`, "i");

export const isPlaceholder = (id: unknown): boolean => typeof id === "string" && PLACEHOLDER.test(id);

/** The ids in which a placeholder means absent. An item or an action may really be called "None". */
export const LINKING_IDS = ["user_id", "session_id", "request_id", "impression_id"] as const;

/** Clears, in place, the `LINKING_IDS` that hold a placeholder. Returns the cleared fields, or undefined if there were none. */
export function clearPlaceholders(fields: JsonObject): JsonObject | undefined {
  let cleared: JsonObject | undefined;
  for (const name of LINKING_IDS) {
    if (!isPlaceholder(fields[name])) continue;
    cleared = { ...cleared, [name]: fields[name] };
    fields[name] = undefined;
  }
  return cleared;
}
