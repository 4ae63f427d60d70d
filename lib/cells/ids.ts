import { BadCell } from "./bad-cell.ts";

// A column of integer ids becomes floats when a tool meets a missing value in it. The float's spelling is turned back into
// digits if it still has them all. Otherwise different ids may have become one, and the cell is refused.

const WITH_ZEROS = /^(-?(?:0|[1-9]\d*))\.0*$/;
/** With a point or a plus sign. `12e45` has neither, and may be part of a hash. */
const SCIENTIFIC = /^(-?)([1-9])(?:[.,](\d*)(e)(\+?)|(e)(\+))(\d{1,3})$/i;
const ZERO = /^0\.0*e\+00$/i;
const LOST_DIGITS = new BadCell(
  "has lost its digits by being stored as a float: export the column as text or as integers",
);

/** R writes `1.2e+07` only where that is shorter than the digits. With more than these, `%g` may have rounded. */
const MAX_ROUND_DIGITS = 4;
/** Excel writes a number with an exponent once it has more digits than this. */
const LONGEST_IN_EXCEL = 11;

function readScientific([, sign, first, fraction = "", ...rest]: RegExpExecArray): string | BadCell | undefined {
  const [letter, plus, length] = [rest[0] ?? rest[2], rest[1] ?? rest[3], Number(rest[4]) + 1];
  const digits = `${first}${fraction}`;
  if (/[1-9]/.test(digits.slice(length))) return undefined;
  const whole = `${sign}${digits.slice(0, length).padEnd(length, "0")}`;
  // Java and Rust write no plus sign, and as many digits as the float needs.
  const isRound =
    letter === "e" ? digits.length <= MAX_ROUND_DIGITS : digits.length === 1 && length <= LONGEST_IN_EXCEL;
  return (digits.length >= length || !plus || isRound) && Number.isSafeInteger(Number(whole)) ? whole : LOST_DIGITS;
}

/** `largest` is the largest integer that the column's floats hold exactly. What is no id is left for the schema to refuse. */
export function readId(cell: unknown, largest = Number.MAX_SAFE_INTEGER): unknown {
  if (typeof cell === "number")
    return Number.isInteger(cell) ? (Math.abs(cell) <= largest ? String(cell) : LOST_DIGITS) : cell;
  if (typeof cell !== "string" || !(cell.charAt(0) <= "9")) return cell;
  if (ZERO.test(cell)) return "0";
  const digits = WITH_ZEROS.exec(cell)?.[1];
  if (digits !== undefined) return Number.isSafeInteger(Number(digits)) ? digits : LOST_DIGITS;
  const scientific = SCIENTIFIC.exec(cell);
  return (scientific && readScientific(scientific)) ?? cell;
}
