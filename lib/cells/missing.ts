import { isObject } from "../json/canonical.ts";

// A cell is missing in three degrees. "NULL" is missing everywhere. "NA" is missing where a number, a flag or a time is
// expected, but in text it may be North America. An empty list is a value, but a condition finds nothing in it.

const NEVER_TEXT = new Set(["NULL", "null", "\\N", "NaN", "nan", "<NA>", "NaT", "#N/A"]);
const USUAL = new Set([
  ...["", "null", "(null)", "<null>", "\\n", "nil", "<nil>", "none", "undefined", "(not set)"],
  ...["nan", "-nan", "nat", "na", "n/a", "#n/a", "#nv", "<na>", "-", "--", "–", "—"],
]);
const LONGEST_SPELLING = 12;
/** What MySQL, Go, .NET and ClickHouse write for a time that was never set. */
const ZERO_TIME = /^(0000-00-00|0001-01-01|1970-01-01)([T ]00:00(:00(\.0+)?)?\s?(Z|UTC|\+00(:?00)?)?)?$/;

export const isMissingText = (text: string): boolean => text.length <= 4 && NEVER_TEXT.has(text);

export const isMissing = (cell: unknown): boolean =>
  typeof cell === "string"
    ? cell.length <= LONGEST_SPELLING && USUAL.has(cell.trim().toLowerCase())
    : cell === undefined || cell === null;

/** Parquet's reader gives a null struct as one whose members are all null, and a null list as an empty one. */
export const isHollow = (value: unknown): boolean =>
  Array.isArray(value) ? value.length === 0 : isObject(value) ? Object.values(value).every(isHollow) : value === null;

export const isNeverSet = (cell: unknown): boolean => typeof cell === "string" && ZERO_TIME.test(cell);

export const isSpreadsheetError = (cell: unknown): boolean =>
  typeof cell === "string" &&
  (cell[0] === "#" || cell[0] === "E") &&
  /^(#[\p{Lu}\d/_¡¿]+[!?]|Err:\d{3}|#{3,})$/u.test(cell);
