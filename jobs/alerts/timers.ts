import type { Project } from "../../lib/project/project.ts";
import { MIN_JUMP } from "../../lib/time/leaps.ts";

// A silence, or a wait before a retry, is stored as timestamps so that it outlives the process. But Joinery's clock can
// still jump: it follows a lasting step ahead, the return from one, and `joinery clock accept`. So while the process
// runs, a timer counts down on the monotonic clock, and a jump neither ends nor prolongs it.

export interface Timer {
  /** Names what is timed. A timer with the same name and other times replaces the earlier one. */
  name: string;
  from: number;
  until: number;
}

/** The clocks of two processes may differ by this much without either having jumped. */
export const CLOCK_TOLERANCE = MIN_JUMP;

const running = new WeakMap<Project["store"], Map<string, Timer & { deadline: number }>>();

/** The milliseconds left of a timer. The countdown starts at the first call, so call it when creating a timer too. */
export function timeLeft({ store, clock, monotonic }: Project, timer: Timer): number {
  const timers = running.get(store) ?? new Map();
  running.set(store, timers);
  const { name, from, until } = timer;
  const known = timers.get(name);
  if (known?.from === from && known.until === until) return Math.max(0, known.deadline - monotonic());
  const [now, length] = [clock(), until - from];
  // A timer that begins far in the future was set by a clock that ran ahead. Its real start is unknown, so it ends.
  if (now >= until || now < from - length) return 0;
  const left = Math.min(until - now, length);
  timers.set(name, { ...timer, deadline: monotonic() + left });
  return left;
}
