import { HOUR, MINUTE, SECOND } from "./duration.ts";
import type { Clock } from "./instant.ts";
import { type Leap, MIN_JUMP } from "./leaps.ts";

// The time that Joinery stamps and compares with is the monotonic clock plus an offset, which normally makes it equal to
// the wall clock. When the wall clock steps, the offset stays as it was:
//
// - A step ahead is followed once it has lasted for `HOLD`. Most errors are over by then.
// - A step back is not followed. After `HOLD`, time runs a little slow until the wall clock has caught up.
// - A step back that undoes a step ahead is followed, since the times in between were wrong.

/** A smaller difference from the wall clock is drift, or the difference that is allowed between machines. */
const TOLERANCE = 2 * SECOND;
const HOLD = 5 * MINUTE;
/**
 * To let the wall clock catch up, time runs slower by this share. A gap wider than `MAX_SLEW` is not closed that way.
 */
const SLEW_RATE = 0.1;
const MAX_SLEW = HOUR;

/** All that a later process needs to go on from where this one was. */
export interface ClockState {
  time: number;
  /** The monotonic clock at `time`. */
  uptime: number;
  /** How far the wall clock is ahead of `time`. */
  skew: number;
  /** The monotonic clock when the wall clock last stepped, if it has disagreed with `time` ever since. */
  heldSince?: number;
  /** The last step of the wall clock that was large enough to alert on. */
  jump?: { at: number; by: number };
}

export interface ClockOptions {
  wall: Clock;
  monotonic: Clock;
  /** Where the last process left off. Its `uptime` means something only on the same boot of the same machine. */
  last?: { state: ClockState; isSameBoot: boolean };
  onLeap(leap: Leap): void;
  /** How far to follow a wall clock that is `by` behind `time`. `isLasting` is false while it may be a passing error. */
  goBack(time: number, by: number, isLasting: boolean): number;
}

export interface SteadyClock {
  now: Clock;
  state(): ClockState;
  /** Sets the time to the wall clock's, whether that is ahead or behind. */
  adoptWall(): void;
}

export function createSteadyClock({ wall, monotonic, last, onLeap, goBack }: ClockOptions): SteadyClock {
  const state: ClockState = { time: last?.state.time ?? wall(), uptime: monotonic(), skew: 0 };
  if (last?.isSameBoot) Object.assign(state, last.state);

  function move(by: number): void {
    state.time += by;
    state.skew -= by;
    if (Math.abs(state.skew) <= TOLERANCE) state.heldSince = undefined;
  }

  /**
   * Advances the time by the monotonic clock. Returns by how much, and by how much the wall clock has stepped
   * meanwhile.
   */
  function advance(): { elapsed: number; step: number } {
    // Read in this order, so that a pause between the two readings cannot put the time ahead.
    const [wallTime, uptime] = [wall(), monotonic()];
    const [elapsed, skewBefore] = [uptime - state.uptime, state.skew];
    state.time += elapsed;
    state.uptime = uptime;
    state.skew = wallTime - state.time;
    return { elapsed, step: state.skew - skewBefore };
  }

  function leap(by: number, isStep: boolean): void {
    const from = Math.floor(state.time);
    move(by);
    if (by > MIN_JUMP) onLeap({ from, to: Math.floor(state.time), isStep });
  }

  function synchronize(isStart: boolean): void {
    const { elapsed, step } = advance();
    const { skew, uptime } = state;
    const hasStepped = Math.abs(step) > TOLERANCE;
    const isMeasured = !isStart || Boolean(last?.isSameBoot);
    if (Math.abs(skew) <= TOLERANCE) move(Math.max(skew, -SLEW_RATE * Math.max(0, elapsed)));
    else {
      if (hasStepped || state.heldSince === undefined) state.heldSince = uptime;
      const lasted = uptime - state.heldSince - HOLD;
      // A new process cannot tell how long ago the clock stepped, and may exit before `HOLD` has passed.
      const isLasting = lasted >= 0 || (isStart && hasStepped);
      if (skew > 0) {
        // A step that the last process measured is still a step after a reboot. Only the rest may have been a stop.
        const measuredBefore = isMeasured ? 0 : (last?.state.skew ?? 0);
        if (measuredBefore > MIN_JUMP && measuredBefore <= skew) leap(measuredBefore, true);
        if (isLasting) leap(state.skew, isMeasured);
      } else {
        const slewed = -skew <= MAX_SLEW ? SLEW_RATE * Math.max(0, Math.min(elapsed, lasted)) : 0;
        move(Math.max(skew, -(goBack(Math.floor(state.time), Math.round(-skew), isLasting) || slewed)));
      }
    }
    if (Math.abs(step) > MIN_JUMP && (isMeasured || step < 0))
      state.jump = { at: Math.floor(state.time), by: Math.round(step) };
  }

  synchronize(true);
  return {
    now() {
      synchronize(false);
      return Math.floor(state.time);
    },
    state() {
      synchronize(false);
      return { ...state };
    },
    adoptWall() {
      advance();
      move(state.skew);
      state.jump = undefined;
    },
  };
}
