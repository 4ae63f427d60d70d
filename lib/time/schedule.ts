import { Cron } from "croner";
import { isDuration, parseDuration, SECOND } from "./duration.ts";

/** The next moment after `now` of a schedule: an interval such as `15m`, or a cron line read in UTC. */
export function nextRun(schedule: string, now: number): number {
  if (isDuration(schedule)) {
    const interval = parseDuration(schedule);
    if (interval < SECOND) throw new RangeError("the shortest interval is 1s");
    return (Math.floor(now / interval) + 1) * interval;
  }
  const next = new Cron(schedule, { utcOffset: 0 }).nextRun(new Date(now));
  if (!next) throw new RangeError("it never comes due");
  return next.getTime();
}

/** The time between a schedule's next two runs. */
export function gapOf(schedule: string, now: number): number {
  const next = nextRun(schedule, now);
  return nextRun(schedule, next) - next;
}
