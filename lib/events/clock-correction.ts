import { show, type Violation } from "../json/schema-errors.ts";
import { HOUR, MINUTE } from "../time/duration.ts";
import { FAR_FUTURE, parseRfc3339 } from "../time/instant.ts";

// Clock correction: this is where an event gets its `event_time`.
//
// A device's clock can be hours off, yet windows and features compare times from many devices. So a sender also says what
// its clock read when it sent the event (`sent_at`), or how far off it is (`clock_offset_ms`). `clockCorrection` turns that
// into a difference from the server's clock, and `correctEventTime` adds it to the event's `time`.
// The collector computes a batch's correction in `services/collector/envelope.ts`, and `admit.ts` applies it to each event.
//
// `event_time` is never after `received_at`, and `device_time` keeps the time as it was sent. So a retry is still
// recognised as the same event, though its correction may differ.
//
// A phone that is an hour slow sends an event with time 09:00:00 and sent_at 09:00:30, which is received at 10:00:30.
// The correction is one hour, and event_time is 10:00:00.

export interface Times {
  deviceTime: number;
  receivedAt: number;
  eventTime: number;
  /** The event was imported without `received_at`. */
  arrivalAssumed: boolean;
}

export interface ClockHints {
  sent_at?: string | number | null;
  clock_offset_ms?: number | null;
}

const YEAR_2000 = Date.UTC(2000, 0, 1);
const NETWORK_DELAY = 2 * MINUTE;
const FURTHEST_AHEAD = 48 * HOUR;

function readInstant(field: string, value: unknown): number | Violation {
  const time = typeof value === "string" ? parseRfc3339(value) : value;
  if (typeof time === "number") return Math.floor(time);
  return { path: [field], rule: "must be RFC 3339 with an offset, or epoch milliseconds", got: show(value) };
}

export function readTime(field: string, value: unknown): number | Violation {
  const time = readInstant(field, value);
  if (typeof time !== "number" || (time >= YEAR_2000 && time < FAR_FUTURE)) return time;
  if (time >= FAR_FUTURE) {
    return {
      path: [field],
      rule: "is too far in the future: if it is in microseconds, send milliseconds",
      got: show(value),
    };
  }
  const looksLikeSeconds = typeof value === "number" && time * 1000 >= YEAR_2000 && time < 1e10;
  const hint = looksLikeSeconds ? " and looks like seconds: send milliseconds" : "";
  return { path: [field], rule: `is before the year 2000${hint}`, got: show(value) };
}

/** What to add to a device's times. A difference small enough to be network delay is left alone. */
export function clockCorrection(hints: ClockHints, receivedAt: number): number | Violation {
  let difference = hints.clock_offset_ms ?? 0;
  if ((hints.clock_offset_ms ?? undefined) === undefined && (hints.sent_at ?? undefined) !== undefined) {
    const sentAt = readTime("sent_at", hints.sent_at);
    if (typeof sentAt !== "number") return sentAt;
    difference = receivedAt - sentAt;
  }
  return Math.abs(difference) > NETWORK_DELAY ? Math.round(difference) : 0;
}

/**
 * Reads an event's `time` and applies the `correction`. `receivedAt` is undefined for an imported event that does not say
 * when it arrived, which then counts as received at its own time.
 */
export function correctEventTime(
  time: unknown,
  correction: number,
  receivedAt: number | undefined,
  now: number,
): Times | Violation {
  const deviceTime = readTime("time", time);
  if (typeof deviceTime !== "number") return deviceTime;
  const corrected = deviceTime + correction;
  const latest = receivedAt ?? now;
  if (corrected > latest + FURTHEST_AHEAD) {
    return { path: ["time"], rule: "is more than 48 hours after it was received", got: show(time) };
  }
  if (corrected < YEAR_2000) {
    return { path: ["time"], rule: "is before the year 2000 once the device's clock is corrected", got: show(time) };
  }
  const eventTime = Math.min(corrected, latest);
  return { deviceTime, receivedAt: receivedAt ?? eventTime, eventTime, arrivalAssumed: receivedAt === undefined };
}
