import { identifier, list, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Rewind } from "../../lib/store/timekeeper.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import { MIN_JUMP } from "../../lib/time/leaps.ts";

/** How closely a device's correction must match the collector's error to have been caused by it. */
const NETWORK_DELAY = 2 * MINUTE;

const OWN_TIMES = { event_time: sql`event_time`, device_time: sql`device_time`, received_at: sql`received_at` };

/**
 * An event's time after the collector's clock has proved wrong, and its true arrival is `receivedAt`. A time that the sender
 * stated is kept. A time that was derived from the collector's clock, as by the correction from `sent_at`, moves with it.
 */
export function correctedEventTime(receivedAt: Sql, { event_time, device_time, received_at } = OWN_TIMES): Sql {
  const error = sql`(${received_at} - ${receivedAt})`;
  const isFromWrongClock = sql`${event_time} > ${receivedAt} + ${error} / 2
    OR (${event_time} != ${device_time} AND abs(${event_time} - ${device_time} - ${error}) < ${NETWORK_DELAY})`;
  return sql`toInt64(least(${event_time} - if(${isFromWrongClock}, ${error}, 0), ${receivedAt}))`;
}

/** The rows of a subquery with some columns replaced. Every expression sees the old values. */
export function withColumns(rows: Relation, columns: Record<string, Sql>): Relation {
  const entries = Object.entries(columns).map(([name, value]) => ({
    name: identifier(name),
    added: identifier(`new_${name}`),
    value,
  }));
  return relation`
    SELECT * EXCEPT (${list(entries.map(({ added }) => added))})
      REPLACE (${list(entries.map(({ name, added }) => sql`${added} AS ${name}`))})
    FROM (SELECT *, ${list(entries.map(({ added, value }) => sql`${value} AS ${added}`))} FROM ${rows})`;
}

/** No event arrives later than this. One that says so was stamped by a collector or a broker whose clock is ahead. */
export const latestArrival = (now: number): number => now + MIN_JUMP;

/**
 * Rows of the inbox, with any `received_at` in the future corrected. A row that was waiting when the clock stepped back
 * moves back by the same step, which keeps its order among the others. Any other such row counts as received now.
 */
export function arrivedBy(rows: Relation, now: number, rewind?: Rewind): Relation {
  const moved = sql`received_at - ${rewind?.by ?? 0}`;
  const isOfRewind = rewind?.by ? sql`${moved} BETWEEN ${rewind.earliest} AND ${latestArrival(rewind.at)}` : false;
  const receivedAt = sql`toInt64(multiIf(
    received_at <= ${latestArrival(now)}, received_at, ${isOfRewind}, least(${moved}, ${now}), ${now}))`;
  return withColumns(rows, { received_at: receivedAt, event_time: correctedEventTime(receivedAt) });
}
