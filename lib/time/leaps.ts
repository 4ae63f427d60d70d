import { sumOf } from "../groups.ts";
import { DAY, MINUTE } from "./duration.ts";

/** A smaller difference between clocks is absorbed without a record or an alert. */
export const LEAST_JUMP = MINUTE;
/** A store that was closed for up to a long weekend is believed. */
const LONGEST_PLAUSIBLE_STOP = 3 * DAY;
/** After a stop of unknown length, a smaller step back is taken for drift, and not for the end of an error. */
const LEAST_ERROR_AT_START = 30 * MINUTE;

/** A stretch that the store's time skipped, by the word of the wall clock alone. */
export interface Leap {
  from: number;
  to: number;
  /** The monotonic clock showed that this time did not pass. Otherwise the machine may simply have been off. */
  isStep: boolean;
}

export const sizeOf = ({ from, to }: Leap): number => to - from;

/** The time that is known to have passed since a leap. */
const measuredSince = (leap: Leap, leaps: Leap[], now: number): number =>
  now -
  leap.to -
  sumOf(
    leaps.filter((later) => later.from >= leap.to && isSuspect(later)),
    sizeOf,
  );

const isSuspect = (leap: Leap): boolean => leap.isStep || sizeOf(leap) > LONGEST_PLAUSIBLE_STOP;

/** A suspect leap is believed once as much time has passed as it skipped. This is how much is still to pass. */
const waitFor = (leap: Leap, leaps: Leap[], now: number): number =>
  isSuspect(leap) ? sizeOf(leap) - measuredSince(leap, leaps, now) : 0;

/** The leaps that are not believed yet, and until when. The one that will be doubted for longest comes first. */
export function doubtedLeaps(leaps: Leap[], now: number): (Leap & { until: number })[] {
  const doubted = leaps.map((leap) => ({ ...leap, until: now + waitFor(leap, leaps, now) }));
  return doubted.filter(({ until }) => until > now).sort((a, b) => b.until - a.until);
}

/** The leaps that may yet turn out to be errors. */
export const recentLeaps = (leaps: Leap[], now: number): Leap[] =>
  leaps.filter((leap) => measuredSince(leap, leaps, now) < Math.max(sizeOf(leap), leap.isStep ? 7 * DAY : DAY));

/** The leaps that remain when `undone` is taken back, with all that followed it. */
export const leapsBefore = (leaps: Leap[], undone: Leap): Leap[] => leaps.filter(({ to }) => to <= undone.from);

/** Processes that see the same jump each report it. The first report stands. */
export const withLeap = (leaps: Leap[], leap: Leap): Leap[] =>
  leaps.some(({ from, to }) => from < leap.to && leap.from < to) ? leaps : [...leaps, leap];

/**
 * The leap that a wall clock takes back, with all later ones, by stepping back `by` from `now`, and how much of the step
 * they account for. The step may overshoot a little, since a clock that was wrong need not come back right.
 */
export function leapUndoneBy(leaps: Leap[], now: number, by: number): { leap: Leap; by: number } | undefined {
  let later = 0;
  for (const leap of recentLeaps(leaps, now).toReversed()) {
    // This machine's time never reached the leap's end, so another machine made it.
    if (leap.to > now + LEAST_JUMP) continue;
    const least = Math.max(later + sizeOf(leap) / 2, leap.isStep ? 0 : LEAST_ERROR_AT_START);
    later += sizeOf(leap);
    if (by > least && by <= 1.1 * later + LEAST_JUMP) return { leap, by: Math.min(by, later) };
  }
  return undefined;
}
