import { sumOf } from "../groups.ts";
import { DAY, MINUTE } from "./duration.ts";

/** A smaller difference between clocks is absorbed without a record or an alert. */
export const MIN_JUMP = MINUTE;
/** A store that was closed for up to a long weekend raises no doubt. */
const MAX_PLAUSIBLE_STOP = 3 * DAY;
/**
 * After a stop of unknown length, a smaller step back is taken for drift, and not for the correction of a wrong clock.
 */
const MIN_ERROR_AT_START = 30 * MINUTE;

/**
 * A span that Joinery's time skipped forward, with only the wall clock as evidence that it passed. Leaps are stored.
 */
export interface Leap {
  from: number;
  to: number;
  /** The monotonic clock showed that this time did not pass. Otherwise the machine may simply have been off. */
  isStep: boolean;
}

export const sizeOf = ({ from, to }: Leap): number => to - from;

/** How much time is known to have passed since a leap: later suspect leaps do not count. */
const measuredSince = (leap: Leap, leaps: Leap[], now: number): number =>
  now -
  leap.to -
  sumOf(
    leaps.filter((later) => later.from >= leap.to && isSuspect(later)),
    sizeOf,
  );

const isSuspect = (leap: Leap): boolean => leap.isStep || sizeOf(leap) > MAX_PLAUSIBLE_STOP;

/** A suspect leap is trusted once as much time has passed as it skipped. This is how much must still pass. */
const doubtRemaining = (leap: Leap, leaps: Leap[], now: number): number =>
  isSuspect(leap) ? sizeOf(leap) - measuredSince(leap, leaps, now) : 0;

/** The leaps that are not trusted yet, and until when. The one that will be doubted for longest comes first. */
export function doubtedLeaps(leaps: Leap[], now: number): (Leap & { until: number })[] {
  const doubted = leaps.map((leap) => ({ ...leap, until: now + doubtRemaining(leap, leaps, now) }));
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
 * If the wall clock steps back `by` from `now`: the leap that this undoes, together with all later ones, and how much
 * of the step they account for. The step may overshoot a little, since a wrong clock need not come back exactly right.
 */
export function leapUndoneBy(leaps: Leap[], now: number, by: number): { leap: Leap; by: number } | undefined {
  let later = 0;
  for (const leap of recentLeaps(leaps, now).toReversed()) {
    // This machine's time never reached the leap's end, so another machine made it.
    if (leap.to > now + MIN_JUMP) continue;
    const minStep = Math.max(later + sizeOf(leap) / 2, leap.isStep ? 0 : MIN_ERROR_AT_START);
    later += sizeOf(leap);
    if (by > minStep && by <= 1.1 * later + MIN_JUMP) return { leap, by: Math.min(by, later) };
  }
  return undefined;
}
