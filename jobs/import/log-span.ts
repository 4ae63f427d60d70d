import type { InboxRow } from "../../lib/events/row.ts";
import type { ImportedLog } from "../../lib/store/imports.ts";
import { DAY } from "../../lib/time/duration.ts";
import { formatDay, formatTime, parseTimeOption } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";

/** The impressions and outcomes of each day, by the day's number. Predictions and attributes say nothing of a log's end. */
export type Days = Map<number, { first: number; last: number; events: number }>;

const LONGEST_QUIET = 30 * DAY;
/** A log with this many events a day does not fall silent for days by chance. */
const BUSY_DAY_EVENTS = 100;
const LONGEST_BUSY_QUIET = 2 * DAY;

export function parseEnd(text: string, now: number): number {
  const end = parseTimeOption("ends_at", text);
  if (end <= now) return end;
  throw new UserError(
    "invalid",
    `ends_at ${formatTime(end)} is in the future, so outcomes that are still to come would count as negatives. ` +
      "Give the time at which the log was exported.",
  );
}

export function addToDays(days: Days, first: number, last: number, events: number): void {
  const day = days.get(Math.floor(first / DAY));
  if (!day) {
    days.set(Math.floor(first / DAY), { first, last, events });
    return;
  }
  day.first = Math.min(day.first, first);
  day.last = Math.max(day.last, last);
  day.events += events;
}

export function addRowToDays(days: Days, { type, event_time }: InboxRow): void {
  if (type === "impression" || type === "outcome") addToDays(days, Number(event_time), Number(event_time), 1);
}

/** The time that the days cover. Undefined if there are none. */
export function spanOf(
  days: Days,
  statedEnd?: number,
): Pick<ImportedLog, "from" | "to" | "latestEvent" | "holes"> | undefined {
  const sorted = [...days.values()].sort((a, b) => a.first - b.first);
  const [first, latestEvent] = [sorted[0]?.first, sorted.at(-1)?.last];
  if (first === undefined || latestEvent === undefined) return undefined;
  const isBusy = sorted.reduce((sum, { events }) => sum + events, 0) >= BUSY_DAY_EVENTS * sorted.length;
  const holes = sorted
    .slice(1)
    .map((day, index) => ({ from: Number(sorted[index]?.last), to: day.first }))
    .filter(({ from, to }) => to - from > (isBusy ? LONGEST_BUSY_QUIET : LONGEST_QUIET));
  const to = statedEnd ?? latestEvent;
  return { from: Math.min(first, to), to, latestEvent, holes };
}

/** A sentence about the longest period without events inside the log, if it is too long to be a quiet spell. */
export function describeHole({ holes = [] }: ImportedLog): string | undefined {
  const [hole] = holes.toSorted((a, b) => b.to - b.from - (a.to - a.from));
  if (!hole || hole.to - hole.from <= LONGEST_QUIET) return undefined;
  return (
    `The log has no impression or outcome between ${formatDay(hole.from)} and ${formatDay(hole.to)}. ` +
    "If a row has a wrong date, or the files are separate logs, undo this import and import them apart."
  );
}
