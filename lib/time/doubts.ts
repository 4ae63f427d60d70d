import { roughDuration } from "./duration.ts";
import { formatTime } from "./instant.ts";
import { doubtedLeaps, type Leap, leapUndoneBy, MIN_JUMP } from "./leaps.ts";
import type { ClockState } from "./steady-clock.ts";

// What retention and builds may do while the time is in doubt, and the messages that say why.

export const howToAccept = (program: string): string => `If the clock is right, run \`${program} clock accept\`.`;
/** For manifests, alerts and traces. They are read on other machines, where this machine's path would be wrong. */
export const HOW_TO_ACCEPT = howToAccept("joinery");

/** The latest time that can be trusted, and so the time up to which labels may mature. */
export interface SureTime {
  time: number;
  /** Why `time` is earlier than now, if it is. */
  heldBecause: string | null;
  /**
   * The first long stop of which the wall clock is the only evidence. Builds trust it, since such stops are ordinary.
   */
  unconfirmedStop?: Leap;
}

export const wallClockDisagrees = ({ skew }: ClockState): boolean => Math.abs(skew) > MIN_JUMP;

export const describeSkew = ({ skew }: ClockState): string =>
  `is ${roughDuration(Math.abs(skew))} ${skew > 0 ? "ahead of" : "behind"} Joinery's time`;

export const describeLeap = ({ from, to, isStep }: Leap): string =>
  `the clock went from ${formatTime(from)} to ${formatTime(to)} ${isStep ? "in one step" : "while Joinery was not running"}`;

export function whyRetentionWaits(state: ClockState, leaps: Leap[]): string | null {
  if (wallClockDisagrees(state))
    return `Retention waits, since this machine's clock ${describeSkew(state)}. ${HOW_TO_ACCEPT}`;
  const [leap] = doubtedLeaps(leaps, Math.floor(state.time));
  return leap ? `Retention waits until ${formatTime(leap.until)}, since ${describeLeap(leap)}. ${HOW_TO_ACCEPT}` : null;
}

/**
 * Trusted time stands still at the start of a leap that there is evidence against: the monotonic clock showed it to be
 * a step, or the wall clock has since gone back on it. Letting it run on by the monotonic clock would give false
 * negatives, because outcomes that are stamped after the leap seem to lie outside the windows that opened before it.
 */
export function sureTimeOf(state: ClockState, leaps: Leap[]): SureTime {
  const now = Math.floor(state.time);
  const doubted = doubtedLeaps(leaps, now).sort((a, b) => a.from - b.from);
  const retracted = wallClockDisagrees(state) ? leapUndoneBy(leaps, now, -state.skew)?.leap : undefined;
  const [held] = [...doubted.filter(({ isStep }) => isStep), ...(retracted ? [retracted] : [])].sort(
    (a, b) => a.from - b.from,
  );
  const time = Math.min(now, held?.from ?? now);
  return {
    time,
    heldBecause: held ? `Builds go no further than ${formatTime(time)}, since ${describeLeap(held)}.` : null,
    unconfirmedStop: doubted.find(({ isStep, to }) => !isStep && to <= time),
  };
}

/**
 * It also reports a step ahead that Joinery's time has not followed yet, since the alert is written when the step is
 * first seen.
 */
export function whyBuildsWait(state: ClockState, leaps: Leap[]): string | null {
  const ifFollowed = "Builds will take in nothing new while the clock stays ahead and is in doubt.";
  return sureTimeOf(state, leaps).heldBecause ?? (state.skew > MIN_JUMP ? ifFollowed : null);
}
