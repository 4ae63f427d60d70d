// A cell is missing in three degrees. "NULL" is missing everywhere. "NA" is missing where a number, a flag or a time is
// expected, but in text it may be North America. An empty list is a value, but a condition finds nothing in it.

const NEVER_TEXT = new Set(["NULL", "null", "\\N", "NaN", "nan", "<NA>", "NaT", "#N/A"]);
const USUAL = new Set([
  ...["", "null", "(null)", "<null>", "\\n", "nil", "<nil>", "none", "undefined", "(not set)"],
  ...["nan", "-nan", "nat", "na", "n/a", "#n/a", "#nv", "<na>", "-", "--", "–", "—"],
]);
const LONGEST_SPELLING = 12;
/**
 * What stands for a time that was never set: the zero of MySQL, Go, SQL Server and spreadsheets, the end of time, the zero of
 * 1970 as any zone shows it, PostgreSQL's infinities and the integer of pandas' NaT.
 */
const NEVER_SET =
  /^(0000-00-00|0001-01-01|1753-01-01|1899-12-3[01]|1900-01-01|9999-12-31)|^(1970-01-01|1969-12-31)([T ]\d\d:(00|30|45)(:00(\.0+)?)?(?![:.\d])|$)|^(-?infinity|-9223372036854775808)$/;
/** An empty collection as Python, Scala and R name it, and PostgreSQL's record of nulls. */
const EMPTY_CALL = /^(set|list|character|integer|numeric|\w*Array\w*|List|)\((0|,*)\)$/;

export const isMissingText = (text: string): boolean => text.length <= 4 && NEVER_TEXT.has(text);

export const isMissing = (cell: unknown): boolean =>
  typeof cell === "string"
    ? cell.length <= LONGEST_SPELLING && USUAL.has(cell.trim().toLowerCase())
    : cell === undefined || cell === null;

/** Nothing but nulls, at any depth. Parquet's reader gives a null struct as one whose members are all null, and a null list as an empty one. */
export const isHollow = (value: unknown): boolean =>
  typeof value === "object" && Object.values(value ?? {}).every(isHollow);

/** A value that stands in for none, where a column cannot hold a null. */
export const standsForNothing = (cell: unknown): boolean =>
  typeof cell === "string" && (NEVER_SET.test(cell) || (cell !== "(0)" && EMPTY_CALL.test(cell)));

export const isSpreadsheetError = (cell: unknown): boolean =>
  typeof cell === "string" &&
  (cell[0] === "#" || cell[0] === "E") &&
  /^(#[\p{Lu}\d/_¡¿]+[!?]|Err:\d{3}|#{3,})$/u.test(cell);
