import { HOUR, MINUTE, SECOND } from "./duration.ts";
import type { Clock } from "./instant.ts";
import { LEAST_JUMP, type Leap } from "./leaps.ts";

// The time that Joinery stamps and compares with is the monotonic clock plus an offset, which normally makes it equal to
// the wall clock. When the wall clock steps, the offset stays as it was:
//
// - A step ahead is followed once it has lasted for `HOLD`. Most errors are over by then.
// - A step back is not followed. After `HOLD`, time runs a little slow until the wall clock has caught up.
// - A step back that undoes a step ahead is followed, since the times in between were wrong.

/** A smaller difference is drift, or the difference that is allowed between machines. */
const TOLERANCE = 2 * SECOND;
const HOLD = 5 * MINUTE;
/** The share of passing time that is given up to close a gap, and the widest gap that is closed so. */
const SLEW_RATE = 0.1;
const MAX_SLEW = HOUR;

/** All that a later process needs to go on from where this one was. */
export interface ClockState {
  time: number;
  /** The monotonic clock at `time`. */
  uptime: number;
  /** How far the wall clock is ahead of `time`. */
  skew: number;
  /** The monotonic clock when the wall clock last stepped, if they have disagreed since. */
  heldSince?: number;
  /** The last step of the wall clock that was large enough to tell someone. */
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
  /** Takes the wall clock's time, whichever way that is. */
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

  /** Lets the time that has passed count, and gives it with the step that the wall clock has made meanwhile. */
  function advance(): { elapsed: number; step: number } {
    // In this order, a pause between the two readings cannot put the time ahead.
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
    if (by > LEAST_JUMP) onLeap({ from, to: Math.floor(state.time), isStep });
  }

  function look(isStart: boolean): void {
    const { elapsed, step } = advance();
    const { skew, uptime } = state;
    const hasStepped = Math.abs(step) > TOLERANCE;
    const isMeasured = !isStart || Boolean(last?.isSameBoot);
    if (Math.abs(skew) <= TOLERANCE) move(Math.max(skew, -SLEW_RATE * Math.max(0, elapsed)));
    else {
      if (hasStepped || state.heldSince === undefined) state.heldSince = uptime;
      const lasted = uptime - state.heldSince - HOLD;
      // A new process cannot tell how long ago the clock stepped, and may not live to wait.
      const isLasting = lasted >= 0 || (isStart && hasStepped);
      if (skew > 0) {
        // A step that the last process measured is still a step after a reboot. Only the rest may have been a stop.
        const measuredBefore = isMeasured ? 0 : (last?.state.skew ?? 0);
        if (measuredBefore > LEAST_JUMP && measuredBefore <= skew) leap(measuredBefore, true);
        if (isLasting) leap(state.skew, isMeasured);
      } else {
        const slewed = -skew <= MAX_SLEW ? SLEW_RATE * Math.max(0, Math.min(elapsed, lasted)) : 0;
        move(Math.max(skew, -(goBack(Math.floor(state.time), Math.round(-skew), isLasting) || slewed)));
      }
    }
    if (Math.abs(step) > LEAST_JUMP && (isMeasured || step < 0))
      state.jump = { at: Math.floor(state.time), by: Math.round(step) };
  }

  look(true);
  return {
    now() {
      look(false);
      return Math.floor(state.time);
    },
    state() {
      look(false);
      return { ...state };
    },
    adoptWall() {
      advance();
      move(state.skew);
      state.jump = undefined;
    },
  };
}
