import { Info, type Zone } from "luxon";
import type { MappingFile } from "../../schemas/types/mapping.ts";
import { DAY, HOUR, MINUTE } from "../time/duration.ts";
import { calendarTime } from "../time/instant.ts";
import { BadCell } from "./bad-cell.ts";
import { EPOCH_FORMATS, readEpoch } from "./epochs.ts";

/** Gives epoch milliseconds. */
export type ReadTime = (cell: unknown) => number | BadCell;

type Parts = Record<string, string | undefined>;

const MONTHS = "january february march april may june july august september october november december".split(" ");
const OFFSET = String.raw`(?<offset>Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d(?::?\d\d)?|[a-z]+/[\w/+-]+)`;
const CLOCK = String.raw`(?:(?:T|,?\s+)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<fraction>\d+))?)?\s*(?<half>[AP]M(?![a-z]+/))?\s*${OFFSET}?)?`;
const NUMBERS_EITHER_WAY = String.raw`(?<first>\d\d?)[/-](?<next>\d\d?)[/-](?<year>\d{4}|\d\d)`;
const WEEKDAY = String.raw`(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?`;
const COMMON_SPELLINGS = [
  String.raw`(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)`,
  String.raw`(?<day>\d\d?)\.(?<month>\d\d?)\.(?<year>\d{4}|\d\d)`,
  NUMBERS_EITHER_WAY,
  String.raw`${WEEKDAY}(?<day>\d\d?)[ -](?<month>[a-z]{3,9})\.?[ -](?<year>\d{4}|\d\d)`,
  String.raw`${WEEKDAY}(?<month>[a-z]{3,9})\.? (?<day>\d\d?),? (?<year>\d{4})`,
].map((date) => new RegExp(`^${date}${CLOCK}$`, "i"));

const USUAL = /^(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:)([0-5]\d)(?:\.(\d{1,3})\d*)?([Z +-].{0,9}|)$/;
const REMEMBERED_MINUTES = 50_000;

const DIRECTIVES: Record<string, string> = {
  Y: String.raw`(?<year>\d{4})`,
  y: String.raw`(?<year>\d\d)`,
  m: String.raw`(?<month>\d\d?)`,
  b: "(?<month>[a-z]{3,9})",
  B: "(?<month>[a-z]{3,9})",
  d: String.raw`(?<day>\d\d?)`,
  e: String.raw`\s?(?<day>\d\d?)`,
  a: "[a-z]+",
  A: "[a-z]+",
  H: String.raw`(?<hour>\d\d?)`,
  I: String.raw`(?<hour>\d\d?)`,
  M: String.raw`(?<minute>\d\d?)`,
  S: String.raw`(?<second>\d\d?)`,
  f: String.raw`(?<fraction>\d+)`,
  p: "(?<half>[AP]M)",
  z: OFFSET,
  Z: OFFSET,
  "%": "%",
};

/** Turns a strftime format into a pattern. Luxon's own format parser takes eight times as long, which would slow an import. */
function compileFormat(format: string): RegExp {
  const expanded = format.replaceAll("%F", "%Y-%m-%d").replaceAll("%T", "%H:%M:%S");
  const pattern = expanded.replaceAll(/%-?(.?)|\s+|\W/g, (match, letter?: string) => {
    if (letter === undefined) return /\s/.test(match) ? String.raw`\s+` : `\\${match}`;
    const directive = DIRECTIVES[letter];
    if (!directive)
      throw new RangeError(
        `${match} is not one of ${Object.keys(DIRECTIVES)
          .map((known) => `%${known}`)
          .join(" ")}`,
      );
    return directive;
  });
  if (!["year", "month", "day"].every((part) => pattern.includes(`<${part}>`))) {
    throw new RangeError(
      "it must be epoch_s, epoch_ms, epoch_us or epoch_ns, or hold a year, a month and a day, such as %d/%m/%Y %H:%M",
    );
  }
  const [, twice] = /<(\w+)>.*<\1>/.exec(pattern) ?? [];
  if (twice) throw new RangeError(`it holds the ${twice} twice (%m is the month, and %M the minute)`);
  if (expanded.includes("%I") && !expanded.includes("%p")) throw new RangeError("%I needs %p, for AM or PM");
  return new RegExp(`^${pattern}$`, "i");
}

/** What a column's other dates, or `time_format`, say of one that is all numbers. Undefined where they do not say. */
export interface DateOrder {
  dayFirst?: boolean;
  yearFirst?: false;
}

/** Such as 26/12/01, which is in 2026 in Japan and in 2001 in Europe. */
const THREE_PAIRS = /^\d\d([-/.])(0[1-9]|1[0-2])\1(0[1-9]|[12]\d|3[01])(?!\d)/;

/** Dates such as 13/01/2026 show the day to come first, if they agree. One such as 2/13/26 does not begin with its year. */
export function findDateOrder(cells: readonly unknown[]): DateOrder {
  const pattern = new RegExp(`^${NUMBERS_EITHER_WAY}(?!\\d)`);
  const dates = cells.map((cell) => pattern.exec(String(cell))?.groups);
  const [dayFirst, monthFirst] = ["first", "next"].map((part) => dates.some((date) => Number(date?.[part]) > 12));
  const endsInYear = cells.some(
    (cell) => /^\d\d?[-/.]\d\d?[-/.]\d\d/.test(String(cell)) && !THREE_PAIRS.test(String(cell)),
  );
  return { dayFirst: dayFirst === monthFirst ? undefined : dayFirst, yearFirst: endsInYear ? false : undefined };
}

function orderOf({ source }: RegExp): DateOrder {
  const [year, month, day] = ["<year>", "<month>", "<day>"].map((part) => source.indexOf(part)) as [
    number,
    number,
    number,
  ];
  return year > month ? { dayFirst: day < month, yearFirst: false } : {};
}

const ambiguous = (doubt: string): BadCell =>
  new BadCell(
    `is ambiguous, as it could have ${doubt} first: set time_format in the mapping, such as "%d/%m/%Y %H:%M"`,
  );

function wallClock(parts: Parts, order: () => DateOrder): number | BadCell {
  let { day, month = "" } = parts;
  const { first, next = "", year = "", hour = "0", minute = 0, second = 0, fraction, half } = parts;
  if (first !== undefined) {
    const { dayFirst } = order();
    if (dayFirst === undefined && Number(first) !== Number(next) && Math.max(Number(first), Number(next)) <= 12)
      return ambiguous("the day or the month");
    [day, month] = (dayFirst ?? Number(first) > 12) ? [first, next] : [next, first];
  }
  const monthNumber = Number(month) || MONTHS.findIndex((name) => name.startsWith(month.toLowerCase())) + 1;
  const hours = half ? (Number(hour) % 12) + (/p/i.test(half) ? 12 : 0) : Number(hour);
  const fullYear = Number(year) + (year.length === 2 ? 2000 : 0);
  const time = calendarTime(fullYear, monthNumber, Number(day), hours, Number(minute), Number(second), fraction);
  return time ?? new BadCell("is not a real date and time: check time_format in the mapping");
}

function offsetOf(text: string): number {
  const [, sign, hours = 0, minutes = 0] = /([+-])(\d\d):?(\d\d)?/.exec(text) ?? [];
  return (sign === "-" ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
}

function findZone(name: string): Zone {
  const zone = Info.normalizeZone(/^[+-]/.test(name) ? `UTC${name}` : name);
  if (!zone.isValid || zone.type === "system") throw new RangeError("give a zone such as UTC, Europe/Berlin or +02:00");
  return zone;
}

function createZoneReader(name?: string): (wall: number) => number | BadCell {
  if (name === undefined) return () => new BadCell("has no offset: set timezone in the mapping, such as timezone: UTC");
  const zone = findZone(name);
  const offsetAt = (time: number): number => zone.offset(time) * MINUTE;
  // Asking a zone is slow, and on most days it has one answer.
  const offsetsByDay = new Map<number, number[]>();
  return (wall) => {
    const day = Math.floor(wall / DAY);
    const offsets = offsetsByDay.get(day) ?? [...new Set([offsetAt((day - 1) * DAY), offsetAt((day + 2) * DAY)])];
    offsetsByDay.set(day, offsets);
    const [only, other] =
      offsets.length === 1 ? offsets : offsets.filter((offset) => offsetAt(wall - offset) === offset);
    if (only !== undefined && other === undefined) return wall - only;
    const fate = only === undefined ? "never happened" : "happened twice";
    return new BadCell(
      `${fate} in ${name}, as the clocks changed: export times with an offset, or set a fixed timezone`,
    );
  };
}

const NAMED_ZONES = new Map<string, ReturnType<typeof createZoneReader>>();

/** Athena and Trino write a zone's name after each time. */
function inNamedZone(name: string, wall: number): number | BadCell {
  const key = name.toLowerCase();
  if (!NAMED_ZONES.has(key) && Info.isValidIANAZone(name)) NAMED_ZONES.set(key, createZoneReader(name));
  return NAMED_ZONES.get(key)?.(wall) ?? new BadCell("ends in a time zone that is not known");
}

/** A spelling that `time_format` does not describe is still read if it is a common one and unambiguous. */
export function createTimeReader(
  { timezone, time_format: format }: Pick<MappingFile, "timezone" | "time_format">,
  columnOrder: () => DateOrder = () => ({}),
): ReadTime {
  const own = format === undefined || EPOCH_FORMATS.includes(format) ? undefined : compileFormat(format);
  const order = own ? () => orderOf(own) : columnOrder;
  const fromZone = createZoneReader(timezone);
  const minutes = new Map<string, number | BadCell>();
  let last: { minute?: string; offset?: string; start: number | BadCell } = { start: 0 };

  /** The rows of a log share their minutes, so only the seconds of the usual spelling are read anew. */
  function readUsual(cell: unknown): number | BadCell {
    const parts = !own && typeof cell === "string" && USUAL.exec(cell);
    if (!parts) return readAny(cell);
    if (parts[1] !== last.minute || parts[4] !== last.offset)
      last = { minute: parts[1], offset: parts[4], start: readMinute(`${parts[1]}00${parts[4]}`) };
    const { start } = last;
    return start instanceof BadCell ? start : start + 1000 * Number(parts[2]) + Number(parts[3]?.padEnd(3, "0") ?? 0);
  }

  function readMinute(text: string): number | BadCell {
    if (minutes.size >= REMEMBERED_MINUTES) minutes.clear();
    const start = minutes.get(text) ?? readAny(text);
    minutes.set(text, start);
    return start;
  }

  function readAny(cell: unknown): number | BadCell {
    const text = String(cell).trim();
    let parts = own?.exec(text)?.groups;
    if (!parts) {
      const counted = readEpoch(text, format);
      if (counted !== undefined) return counted;
      if (THREE_PAIRS.test(text) && order().yearFirst === undefined) return ambiguous("the year, the day or the month");
    }
    for (const spelling of COMMON_SPELLINGS) parts ??= spelling.exec(text)?.groups;
    if (!parts && /:\d\d(\.\d+)? [A-Z]{2,3}T$/.test(text))
      return new BadCell("ends in an abbreviation that several zones may share: export times with an offset");
    if (!parts) {
      return new BadCell(
        own
          ? `does not match time_format ${format}`
          : "is not a known spelling of a time: set time_format in the mapping",
      );
    }
    const wall = wallClock(parts, order);
    if (wall instanceof BadCell) return wall;
    if (parts.offset?.includes("/")) return inNamedZone(parts.offset, wall);
    return parts.offset ? wall - offsetOf(parts.offset) : fromZone(wall);
  }
  return readUsual;
}
