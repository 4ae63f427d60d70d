import { UserError } from "../user-error.ts";
import { HOUR, MINUTE } from "./duration.ts";

/** Epoch milliseconds. */
export type Clock = () => number;

const RFC_3339 = /^(\d{4})-(\d\d)-(\d\d)[Tt ](\d\d):(\d\d):(\d\d)(?:\.(\d+))?(?:[Zz]|([+-])(\d\d):(\d\d))$/;

/** Unlike `Date.UTC` and `Date.parse`, this does not turn 30 February into March. */
export function calendarTime(
  year: number,
  month: number,
  day: number,
  hour: number,
  minute: number,
  second: number,
  fraction = "",
): number | undefined {
  if (year < 100 || month < 1 || month > 12 || day < 1 || hour > 23 || minute > 59 || second > 60) return undefined;
  if (day > 28 && Date.UTC(year, month - 1, day) >= Date.UTC(year, month, 1)) return undefined;
  return Date.UTC(year, month - 1, day, hour, minute, second, Number(fraction.slice(0, 3).padEnd(3, "0")));
}

export function parseRfc3339(text: string): number | undefined {
  const match = RFC_3339.exec(text);
  if (!match) return undefined;
  const [, year, month, day, hour, minute, second, fraction, sign, offsetHours = 0, offsetMinutes = 0] = match;
  if (Number(offsetHours) > 23 || Number(offsetMinutes) > 59) return undefined;
  const [y, mo, d, h, mi, s] = [Number(year), Number(month), Number(day), Number(hour), Number(minute), Number(second)];
  const local = calendarTime(y, mo, d, h, mi, s, fraction);
  const offset = Number(offsetHours) * HOUR + Number(offsetMinutes) * MINUTE;
  return local === undefined ? undefined : local + (sign === "-" ? offset : -offset);
}

/** A time given as an option. A date alone means its start in UTC. */
export function parseTimeOption(name: string, text: string): number {
  const time = parseRfc3339(/^\d{4}-\d\d-\d\d$/.test(text) ? `${text}T00:00:00Z` : text);
  if (time !== undefined) return time;
  throw new UserError(
    "invalid",
    `${name} must be a date such as 2026-03-01 or a time with an offset such as 2026-03-01T20:00:00Z, got "${text}"` +
      (/ \d\d:\d\d$/.test(text) && text.includes("T") ? ". In a URL, write + as %2B." : ""),
  );
}

export const FAR_FUTURE = Date.UTC(10000, 0, 1);

export interface TimeRange {
  from?: number;
  to?: number;
}

export function parseTimeRange(range: { from?: string; to?: string }): TimeRange {
  const from = range.from === undefined ? undefined : parseTimeOption("from", range.from);
  const to = range.to === undefined ? undefined : parseTimeOption("to", range.to);
  if (from !== undefined && to !== undefined && from >= to) {
    throw new UserError("invalid", `from (${range.from}) must be before to (${range.to}), which is not included`);
  }
  return { from, to };
}

export const formatTime = (ms: number): string => new Date(ms).toISOString();
export const formatDay = (ms: number): string => formatTime(ms).slice(0, 10);
export const hourOf = (ms: number): number => Math.floor(ms / HOUR);
