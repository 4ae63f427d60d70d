import { BadCell } from "./bad-cell.ts";

/** For each `time_format` of a count since 1970: its name, and how many places the point moves to give milliseconds. */
const UNITS: Record<string, [name: string, shift: number]> = {
  epoch_s: ["seconds", 3],
  epoch_ms: ["milliseconds", 0],
  epoch_us: ["microseconds", -3],
  epoch_ns: ["nanoseconds", -6],
};
export const EPOCH_FORMATS = Object.keys(UNITS);

const COUNT = /^(\d+)(?:\.(\d*))?(?:e(\+?)(\d\d?))?$/i;
/** A count of seconds has this many digits. */
const SECOND_DIGITS = 10;

const isLikely = (ms: number): boolean => ms > 9e11 && ms < 1e13;

/** Gives epoch milliseconds, or undefined if the text is no count. Digits are moved, since dividing a float would round them. */
export function readEpoch(text: string, format?: string): number | BadCell | undefined {
  const [, whole, fraction = "", plus, exponent = 0] = COUNT.exec(text) ?? [];
  if (whole === undefined) return undefined;
  const inUnit = (shift: number): number => {
    const length = Math.max(0, whole.length + Number(exponent) + shift);
    return Number((whole + fraction).slice(0, length).padEnd(length, "0"));
  };
  // A spreadsheet rounds to 1.77236E+12. Past 1e16, Python writes the same shape with all the digits that matter.
  if (plus && whole.length + fraction.length < SECOND_DIGITS && (Number(exponent) < 16 || text.includes("E")))
    return new BadCell("has lost its digits to a spreadsheet: export the column as text");
  const unit = UNITS[format ?? ""];
  const time = inUnit(unit?.[1] ?? 0);
  if (isLikely(time)) return time;
  const count = Number(text);
  if (count > 36_500 && count < 73_000)
    return new BadCell("looks like a spreadsheet's day number: format it as a date");
  const [meant, [name] = []] = Object.entries(UNITS).find(([, [, shift]]) => isLikely(inUnit(shift))) ?? [];
  return meant ? new BadCell(`looks like epoch ${name}: set time_format: ${meant} in the mapping`) : time;
}
