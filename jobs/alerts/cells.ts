import type { Alert } from "../../lib/alerts/alert.ts";
import { OTHER, type Slice } from "../../lib/alerts/slice.ts";
import { identifier, isIn, list, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { DAY, HOUR, MINUTE } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { COUNTED_TYPES, COUNTERS, DIMENSIONS } from "../health/counts.ts";
import { fieldsBetween, SAMPLE } from "../health/fields.ts";
import { type Histogram, type StoredHistogram, sizeOf, toHistogram } from "../health/histogram.ts";
import type { Cell } from "./investigate.ts";
import { pooledSlice } from "./pooling.ts";

// Reads the health tables as cells for the alert rules. A cell holds the counts of one slice in one period.

/** How far back the rules look. A week and a day, so that last week's same weekday is included whole. */
export const LOOKBACK = 8 * DAY;

export type CountCell = Cell & Record<(typeof COUNTERS)[number], number>;
export type FieldCell = Cell & { histogram: Histogram };

const MAX_VALUES = 50;
const MAX_FIELDS = 1000;
/** The rules hold a cell in memory for each slice and period, so slices are limited. Each field has its own slices. */
export const MAX_COUNT_SLICES = 5000;
const MAX_FIELD_SLICES = 20_000;
const steps = (first: number, last: number, step: number): number[] =>
  Array.from({ length: (last - first) / step + 1 }, (_, index) => first + index * step);
const MINUTES_BACK = [...steps(0, 15, 1), ...steps(20, 60, 5), ...steps(90, 360, 30), ...steps(480, 1440, 120)];
/** Periods start at the same hours back on each day, so that today's can be compared with those of earlier days. */
const HOURS_BACK = steps(0, 7, 1).flatMap((day) => [0, 1, 5, 23].map((hour) => day * 24 + hour));

/**
 * Rounds a time column down to the start of its period. Periods are also cut where alerts begin and end, so that a cell
 * lies wholly inside or outside an alert.
 */
function periodOf(column: Sql, unit: number, starts: number[], alerts: Alert[]): Sql {
  const edges = alerts
    .flatMap(({ from, resolved_at }) => [from, resolved_at ?? from])
    .map((time) => Math.ceil(time / unit));
  return sql`toInt64(roundDown(${column}, CAST(${[...new Set([...starts, ...edges])]}, 'Array(Int32)'))) * ${unit}`;
}

export const minutesBetween = (from: number, to: number): Relation => relation`
  SELECT * FROM health_counts WHERE ${isIn(sql`type`, COUNTED_TYPES)} AND minute BETWEEN ${Math.floor(from / MINUTE)}
    AND ${Math.floor(to / MINUTE)}`;

/** `kept` are the slices that alerts and settings name, which must not be pooled. */
export async function readCountCells(db: Db, now: number, alerts: Alert[], kept: Slice[]): Promise<CountCell[]> {
  const slice = await pooledSlice(db, minutesBetween(now - LOOKBACK, now), {
    fixed: ["type"],
    names: [...DIMENSIONS],
    weight: sql`if(minute > ${Math.floor((now - DAY) / MINUTE)}, 100, 1) * (events + duplicates + rejected)`,
    kept,
    maxValues: MAX_VALUES,
    maxSlices: MAX_COUNT_SLICES,
  });
  const starts = [...MINUTES_BACK, LOOKBACK / MINUTE].map((back) => Math.floor(now / MINUTE) - back);
  return db.rows(sql`
    SELECT ${slice} AS slice, ${periodOf(sql`minute`, MINUTE, starts, alerts)} AS period,
      toInt64(min(minute)) * ${MINUTE} AS first, (max(minute) + 1) * ${MINUTE} AS last,
      ${list(COUNTERS.map((name) => sql`sum(${identifier(name)}) AS ${identifier(name)}`))}
    FROM ${minutesBetween(now - LOOKBACK, now)} GROUP BY slice, period`);
}

export async function readFieldCells(db: Db, now: number, alerts: Alert[], kept: Slice[]): Promise<FieldCell[]> {
  const starts = HOURS_BACK.map((back) => hourOf(now) - back);
  const all = await fieldsBetween(db, Math.min(...starts), hourOf(now));
  const keptFields = kept.flatMap(({ field }) => field ?? []);
  const rows = relation`
    SELECT * FROM ${all} WHERE ${isIn(sql`field`, keptFields)} OR (type, field) IN (
      SELECT type, field FROM ${all} GROUP BY type, field
      ORDER BY sum(arraySum(buckets.2)) DESC, field LIMIT ${MAX_FIELDS} BY type)`;
  const slice = await pooledSlice(db, rows, {
    fixed: ["type", "field"],
    names: ["kind", "app_version", "platform"],
    weight: sql`if(hour > ${hourOf(now - DAY)}, 100, 1) * if(field = ${SAMPLE}, arraySum(buckets.2), 0)`,
    kept,
    maxValues: MAX_VALUES,
    maxSlices: MAX_FIELD_SLICES,
  });
  // The fields of different actions or entities cannot be compared, so the pool of rare kinds is not watched.
  const cells = await db.rows<Omit<Cell, "events"> & { stored: StoredHistogram }>(sql`
    SELECT ${slice} AS slice,
      ${periodOf(sql`hour`, HOUR, starts, alerts)} AS period, toInt64(min(hour)) * ${HOUR} AS first,
      (max(hour) + 1) * ${HOUR} AS last, sumMap(buckets) AS stored
    FROM ${rows} WHERE slice['kind'] != ${OTHER} GROUP BY slice, period`);
  return cells.map(({ stored, ...cell }) => {
    const histogram = toHistogram(stored);
    return { ...cell, histogram, events: sizeOf(histogram) };
  });
}
