import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { DAY, HOUR, isDuration, parseDuration } from "../../../lib/time/duration.ts";
import { formatDay, formatTime, parseTimeRange } from "../../../lib/time/instant.ts";
import { change, type Route } from "./route.ts";
import { Select } from "./ui.tsx";

// A period is in the address: `range` counts back from now, or `from` and `to` fix it. As in the API, `to` is not included.

const RANGES = { "1d": "24 hours", "7d": "7 days", "30d": "30 days", "90d": "90 days", all: "All time" };
/** A default range that leaves it to the report to find the latest day with events. */
export const LATEST = "latest";
const CHOSEN_DAYS = "days";
const LONGEST_HOURLY = 8 * DAY;
const LONGEST_RANGE = 36_500 * DAY;

/** For a report that would take a missing `from` to mean only its latest events. */
export const ALL_TIME_FROM = "1970-01-01";

export interface Period {
  /** For the API. A value that cannot be read is passed on as it is, so that the API's error is shown. */
  query: { from?: string; to?: string };
  /** Whether it is short enough to be drawn by the hour. */
  isHourly: boolean;
  /** Such as "2026-03-01 to 2026-03-07" or "all time". */
  words: string;
  /** Why the address names no period. */
  problem?: string;
}

/** The parameters of a link to these UTC days, both included. */
export const daysQuery = (first: string, last: string): { from: string; to: string } => ({
  from: first,
  to: formatDay(Date.parse(last) + DAY),
});

const minute = (time: number): string => `${formatTime(time).slice(0, 16).replace("T", " ")} UTC`;

/** Whole days are named by the first and the last. `to` is not included. */
export function periodWords(from?: number, to?: number): string {
  const isWholeDays = (from ?? 0) % DAY === 0 && (to ?? 0) % DAY === 0;
  const first = from === undefined ? "" : isWholeDays ? formatDay(from) : minute(from);
  const last = to === undefined ? "" : isWholeDays ? formatDay(to - DAY) : minute(to);
  if (!last) return first ? `${first} to now` : "all time";
  return first === last ? first : `${first || "the start"} to ${last}`;
}

/** Describes an inclusive span by its days, or by its minutes if it is shorter than two days. */
export function spanWords({ from, to }: { from: string; to: string }): string {
  const [first, last] = [Date.parse(from), Date.parse(to)];
  const [start, end] = [first, last].map(last - first < 2 * DAY ? minute : formatDay);
  return start === end ? `at ${start}` : `from ${start} to ${end}`;
}

export function periodOf({ query }: Route, defaultRange: string): Period {
  const { range = defaultRange } = query;
  const given = { from: query.from || undefined, to: query.to || undefined };
  if (given.from || given.to) {
    try {
      const { from, to } = parseTimeRange(given);
      const isHourly = from !== undefined && (to ?? Date.now()) - from <= LONGEST_HOURLY;
      return { query: given, isHourly, words: periodWords(from, to) };
    } catch (error) {
      return { query: given, isHourly: false, words: "", problem: (error as Error).message };
    }
  }
  if (range === LATEST && defaultRange === LATEST)
    return { query: {}, isHourly: true, words: "the latest 24 hours with events" };
  if (range === "all") return { query: {}, isHourly: false, words: periodWords() };
  const length = isDuration(range) ? parseDuration(range) : 0;
  if (length < HOUR || length > LONGEST_RANGE) {
    const problem = `There is no range "${range}". Choose a period.`;
    return { query: { from: range }, isHourly: false, words: "", problem };
  }
  const step = length <= LONGEST_HOURLY ? HOUR : DAY;
  const from = Math.ceil((Date.now() - length) / step) * step;
  return { query: { from: formatTime(from) }, isHourly: step === HOUR, words: periodWords(from) };
}

/** An uncontrolled input, since a date field reports years such as 0002 while 2026 is being typed. */
function DayField(props: { label: string; day: string; onChange(day: string): void }): JSX.Element {
  const show = (input: HTMLInputElement | null): void => {
    if (input && input !== document.activeElement) input.value = props.day;
  };
  return (
    <label>
      {props.label}
      <input
        ref={show}
        type="date"
        min="1970-01-01"
        max="9998-12-31"
        onChange={({ currentTarget }) => currentTarget.validity.valid && props.onChange(currentTarget.value)}
      />
    </label>
  );
}

export function PeriodPicker({
  label,
  route,
  defaultRange,
}: {
  label: string;
  route: Route;
  defaultRange: string;
}): JSX.Element {
  const [wantsDays, setWantsDays] = useState(false);
  const { range = defaultRange, from, to } = route.query;
  const showsDays = wantsDays || Boolean(from || to);
  const period = periodOf(route, defaultRange);
  const dayOf = (text: string | undefined, shift: number): string => {
    const time = Date.parse(text ?? "");
    return Number.isNaN(time) ? "" : formatDay(time + shift);
  };
  const [first, last] = [dayOf(period.query.from, 0), dayOf(to, -1)];
  function choose(range: string): void {
    setWantsDays(range === CHOSEN_DAYS);
    if (range !== CHOSEN_DAYS) change(route, { range, from: null, to: null });
  }
  const setDays = (first: string, last: string): void =>
    change(route, { range: first || last ? null : "all", from: first, to: last && daysQuery(first, last).to });
  return (
    <>
      <Select
        label={label}
        value={showsDays ? CHOSEN_DAYS : range}
        options={{
          ...(defaultRange === LATEST && { [LATEST]: "Latest day of events" }),
          ...RANGES,
          [CHOSEN_DAYS]: "Chosen days",
        }}
        onChange={choose}
      />
      {showsDays && (
        <>
          <DayField label="First day" day={first} onChange={(day) => setDays(day, last)} />
          <DayField label="Last day" day={last} onChange={(day) => setDays(first, day)} />
        </>
      )}
    </>
  );
}
