import type { Alert } from "../../lib/alerts/alert.ts";
import { identifier, isIn, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { DAY, HOUR, MINUTE } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { COUNTED_TYPES, COUNTERS } from "../health/counts.ts";
import { fieldsBetween } from "../health/fields.ts";
import { type Histogram, type StoredHistogram, sizeOf, toHistogram } from "../health/histogram.ts";
import type { Cell } from "./investigate.ts";

/** A week and a day, so that it holds all of the same weekday. */
export const LOOKBACK = 8 * DAY;
export const OTHER = "(other)";

export type CountCell = Cell & Record<(typeof COUNTERS)[number], number>;
export type FieldCell = Cell & { histogram: Histogram };

/** Apps choose these values, so all but the busiest are pooled. */
const MOST_VALUES = 50;
const steps = (first: number, last: number, step: number): number[] =>
  Array.from({ length: (last - first) / step + 1 }, (_, index) => first + index * step);
const MINUTES_BACK = [...steps(0, 15, 1), ...steps(20, 60, 5), ...steps(90, 360, 30), ...steps(480, 1440, 120)];
/** The same hours on each day, so that today's can be compared with them. */
const HOURS_BACK = steps(0, 7, 1).flatMap((day) => [0, 1, 5, 23].map((hour) => day * 24 + hour));

/** Rounds a column down to the start of its period. Periods also begin and end where alerts do. */
function periodOf(column: Sql, unit: number, starts: number[], alerts: Alert[]): Sql {
  const edges = alerts
    .flatMap(({ from, resolved_at }) => [from, resolved_at ?? from])
    .map((time) => Math.ceil(time / unit));
  return sql`toInt64(roundDown(${column}, CAST(${[...new Set([...starts, ...edges])]}, 'Array(Int32)'))) * ${unit}`;
}

async function pooled(db: Db, names: string[], recent: Sql, weight: Sql): Promise<Sql[]> {
  const busiest = names.map(
    (name) => sql`topKWeighted(${MOST_VALUES})(toString(${identifier(name)}), toUInt64(greatest(${weight}, 0)))`,
  );
  const { values } = await db.one<{ values: string[][] }>(sql`SELECT ${busiest} AS values FROM ${recent}`);
  return names.flatMap((name, index) => {
    const value = sql`toString(${identifier(name)})`;
    return sql`${name}, if(${isIn(value, values[index] ?? [])}, ${value}, ${OTHER})`;
  });
}

export const minutesBetween = (from: number, to: number): Sql => sql`
  health_counts
  WHERE ${isIn(sql`type`, COUNTED_TYPES)} AND minute BETWEEN ${Math.floor(from / MINUTE)} AND ${Math.floor(to / MINUTE)}`;

export async function readCountCells(db: Db, now: number, alerts: Alert[]): Promise<CountCell[]> {
  const names = ["type", "app_version", "platform", "surface", "model_version", "action", "schema_version", "producer"];
  const slice = await pooled(
    db,
    names,
    minutesBetween(now - LOOKBACK, now),
    sql`if(minute > ${Math.floor((now - DAY) / MINUTE)}, 100, 1) * (events + rejected)`,
  );
  const starts = [...MINUTES_BACK, LOOKBACK / MINUTE].map((back) => Math.floor(now / MINUTE) - back);
  return db.rows(sql`
    SELECT map(${list(slice)}) AS slice, ${periodOf(sql`minute`, MINUTE, starts, alerts)} AS period,
      toInt64(min(minute)) * ${MINUTE} AS first, (max(minute) + 1) * ${MINUTE} AS last,
      ${list(COUNTERS.map((name) => sql`sum(${identifier(name)}) AS ${identifier(name)}`))}
    FROM ${minutesBetween(now - LOOKBACK, now)} GROUP BY slice, period`);
}

export async function readFieldCells(db: Db, now: number, alerts: Alert[]): Promise<FieldCell[]> {
  const starts = HOURS_BACK.map((back) => hourOf(now) - back);
  const rows = await fieldsBetween(db, Math.min(...starts), hourOf(now));
  const weight = sql`if(hour > ${hourOf(now - DAY)}, 100, 1) * arraySum(buckets.2)`;
  const slice = await pooled(db, ["kind", "platform", "app_version"], sql`${rows} WHERE field = ''`, weight);
  const cells = await db.rows<Omit<Cell, "events"> & { stored: StoredHistogram }>(sql`
    SELECT map('type', toString(type), 'field', toString(field), ${list(slice)}) AS slice,
      ${periodOf(sql`hour`, HOUR, starts, alerts)} AS period, toInt64(min(hour)) * ${HOUR} AS first,
      (max(hour) + 1) * ${HOUR} AS last, sumMap(buckets) AS stored
    FROM ${rows} GROUP BY slice, period`);
  return cells.map(({ stored, ...cell }) => {
    const histogram = toHistogram(stored);
    return { ...cell, histogram, events: sizeOf(histogram) };
  });
}
