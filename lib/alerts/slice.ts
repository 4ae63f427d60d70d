/**
 * A set of events, given by their values, such as `{ app_version: "5.2.0" }`. Empty text means that the field is
 * missing.
 */
export type Slice = Record<string, string>;

/** How people read and write the value of events that do not have a field. */
export const NONE = "(none)";
/** The value that stands for all but the busiest values of a field. */
export const OTHER = "(other)";

export function isWithin(narrow: Slice, wide: Slice): boolean {
  for (const name in wide) if (narrow[name] !== wide[name]) return false;
  return true;
}

export const sliceName = (slice: Slice): string =>
  Object.entries(slice)
    .map(([name, value]) => `${name} ${value || NONE}`)
    .join(", ") || "all traffic";
