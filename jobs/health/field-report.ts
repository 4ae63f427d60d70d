import { OTHER } from "../../lib/alerts/slice.ts";
import { identifier, isIn, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { groupBy } from "../../lib/groups.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../lib/time/duration.ts";
import { FAR_FUTURE, formatTime, hourOf, type TimeRange } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { Distribution, FieldHealth, FieldReport, Quantiles } from "../../schemas/types/api.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { ARRIVAL_DELAY, CLOCK_SKEW, fieldsBetween, MAX_FIELDS, NOT_FIELDS, SAMPLE, updateFields } from "./fields.ts";
import {
  countsBetween,
  distance,
  type Histogram,
  PRESENT,
  quantile,
  type StoredHistogram,
  sizeOf,
  toHistogram,
} from "./histogram.ts";

export const FIELD_SLICES = ["app_version", "platform", "day", "hour"] as const;

interface Row {
  type: string;
  kind: string;
  field: string;
  slice: string;
  histogram: Histogram;
}

const WEEK_HOURS = 7 * 24;
const MAX_ROWS = 50_000;
/** The most kinds listed for each type of event. */
const MAX_KINDS = 50;
/** The most app versions or platforms listed. */
const MAX_SLICES = 30;
const DELAY_EDGES = [SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY];
const SKEW_EDGES = [-12 * HOUR, -HOUR, -MINUTE, MINUTE, HOUR, 12 * HOUR];

const quantiles = (histogram: Histogram): Quantiles => ({
  p50: quantile(histogram, 0.5),
  p90: quantile(histogram, 0.9),
  p99: quantile(histogram, 0.99),
});

const SEEN = sql`sum(arraySum(buckets.2))`;

/** `rows` has `type`, `kind`, `field`, `slice` and `buckets`. */
async function readRows(db: Db, rows: Relation): Promise<Row[]> {
  const found = await db.rows<Omit<Row, "histogram"> & { stored: StoredHistogram }>(sql`
    SELECT type, kind, field, slice, sumMap(buckets) AS stored FROM ${rows}
    GROUP BY type, kind, field, slice ORDER BY type, kind, field, slice LIMIT ${MAX_ROWS + 1}`);
  if (found.length > MAX_ROWS)
    throw new UserError("too_large", `That is over ${MAX_ROWS} rows. Ask for a shorter range.`);
  return found.map(({ stored, ...row }) => ({ ...row, histogram: toHistogram(stored) }));
}

/**
 * An expression for the slice of a row of `health_fields`. Senders choose versions and platforms, so rare ones are
 * pooled.
 */
async function sliceOf(db: Db, range: Relation, by?: (typeof FIELD_SLICES)[number]): Promise<Sql> {
  const received = sql`toDateTime(hour * 3600, 'UTC')`;
  if (!by) return sql`''`;
  if (by === "day") return sql`toString(toDate(${received}))`;
  if (by === "hour") return sql`formatDateTime(${received}, '%FT%TZ')`;
  const column = identifier(by);
  const busiest = await db.column<string>(sql`
    SELECT ${column} FROM ${range} WHERE field = ${SAMPLE} AND ${column} != ${OTHER}
    GROUP BY ${column} ORDER BY ${SEEN} DESC, ${column} LIMIT ${MAX_SLICES}`);
  return sql`if(${isIn(column, busiest)}, ${column}, ${OTHER})`;
}

/** The rows of the range and of the week before it, in the shape that `readRows` takes, with rare kinds pooled. */
async function withBusiestKinds(db: Db, range: Relation, week: Relation, slice: Sql): Promise<[Relation, Relation]> {
  const kinds = await db.stage(
    "kinds",
    sql`
      SELECT type, kind FROM ${range} WHERE field = ${SAMPLE} AND kind != ${OTHER}
      GROUP BY type, kind ORDER BY ${SEEN} DESC, kind LIMIT ${MAX_KINDS} BY type`,
  );
  const pooled = (rows: Relation, slice: Sql): Relation => relation`
    SELECT type, shown AS kind, field, slice, buckets FROM (
      SELECT type, if((type, kind) IN (SELECT type, kind FROM ${kinds}), kind, ${OTHER}) AS shown, field,
        ${slice} AS slice, buckets
      FROM ${rows})`;
  return [pooled(range, slice), pooled(week, sql`''`)];
}

/** Chooses the most frequent fields, as many as fit in a report that lists each one for every slice. */
async function chooseFields(db: Db, range: Relation, week: Relation): Promise<{ isListed: Sql; leftOut: number }> {
  const { slices } = await db.one<{ slices: number }>(sql`SELECT uniqExact(slice) AS slices FROM ${range}`);
  const frequencies = relation`
    SELECT type, kind, field, ${SEEN} AS seen FROM (SELECT * FROM ${range} UNION ALL SELECT * FROM ${week})
    WHERE NOT has(${NOT_FIELDS}, field) AND (type, kind) IN (SELECT type, kind FROM ${range})
    GROUP BY type, kind, field`;
  const room = Math.max(MAX_FIELDS, Math.floor(MAX_ROWS / Math.max(slices, 10)));
  const listed = await db.stage(
    "listed",
    sql`
      SELECT type, kind, field FROM ${frequencies} ORDER BY seen DESC, type, kind, field
      LIMIT ${MAX_FIELDS} BY type, kind LIMIT ${room}`,
  );
  const { leftOut } = await db.one<{ leftOut: number }>(sql`
    SELECT count() - (SELECT count() FROM ${listed}) AS leftOut FROM ${frequencies}`);
  return { isListed: sql`(type, kind, field) IN (SELECT type, kind, field FROM ${listed})`, leftOut };
}

function distributions(rows: Row[], field: string, edges: number[]): Distribution[] {
  return rows
    .filter((row) => row.field === field)
    .map(({ slice, histogram }) => {
      const bins = countsBetween(histogram, edges).map((events, index) => ({ below_ms: edges[index] ?? null, events }));
      return { slice: slice || null, ...quantiles(histogram), bins };
    });
}

/** A field that a slice does not have, or that only the week before had, is listed as missing. */
function describeFields(sampled: Row[], rows: Row[], past: Row[]): FieldHealth[] {
  const keyOf = ({ type, kind, field, slice }: Omit<Row, "histogram">): string =>
    JSON.stringify([type, kind, field, slice]);
  const [now, before] = [rows, past].map((some) => new Map(some.map((row) => [keyOf(row), row.histogram])));
  const samples = groupBy(sampled, ({ type, kind }) => JSON.stringify([type, kind]));
  const known = groupBy([...rows, ...past], (row) => keyOf({ ...row, slice: "" }));
  return [...known.keys()].sort().flatMap((key) => {
    const [type, kind, field] = JSON.parse(key);
    return (samples.get(JSON.stringify([type, kind])) ?? []).map(({ slice, histogram: sample }) => {
      const [histogram = new Map(), earlier] = [now?.get(keyOf({ type, kind, field, slice })), before?.get(key)];
      const comparable = earlier && histogram.size > 0 && !(histogram.size === 1 && histogram.has(PRESENT));
      return {
        type,
        kind: kind || null,
        field,
        slice: slice || null,
        sampled: sizeOf(sample),
        missing: 1 - sizeOf(histogram) / sizeOf(sample),
        ...quantiles(histogram),
        drift: comparable ? Number(distance(histogram, earlier).toFixed(3)) : null,
      };
    });
  });
}

/** The range is widened to whole hours. By default it is the last 24 hours that had events. */
export async function fieldReport(
  project: Project,
  { from, to, by }: TimeRange & { by?: string },
  onProgress?: OnProgress,
): Promise<FieldReport> {
  const chosen = FIELD_SLICES.find((name) => name === by);
  if (by !== undefined && !chosen) throw new UserError("invalid", `Fields can be sliced by ${FIELD_SLICES.join(", ")}`);
  await settleUpToNow(project);
  await updateFields(project, onProgress);
  return project.store.use("health", async (db) => {
    const { latest } = await db.one<{ latest: number }>(sql`
      SELECT max(hour) AS latest FROM ${await fieldsBetween(db, 0, hourOf((to ?? FAR_FUTURE) - 1))}`);
    const last = to === undefined ? latest || hourOf(project.clock()) : hourOf(to - 1);
    const first = from === undefined ? last - 23 : hourOf(from);
    const stored = await fieldsBetween(db, first, last);
    const storedBefore = await fieldsBetween(db, first - WEEK_HOURS, first - 1);
    const [range, week] = await withBusiestKinds(db, stored, storedBefore, await sliceOf(db, stored, chosen));
    const { isListed, leftOut } = await chooseFields(db, range, week);
    const read = (rows: Relation, condition: Sql): Promise<Row[]> =>
      readRows(db, relation`SELECT * FROM ${rows} WHERE ${condition}`);
    const ofAllKinds = relation`SELECT '' AS type, '' AS kind, field, slice, buckets FROM ${range}`;
    const times = await read(ofAllKinds, isIn(sql`field`, [ARRIVAL_DELAY, CLOCK_SKEW]));
    return {
      from: formatTime(first * HOUR),
      to: formatTime((Math.max(first, last) + 1) * HOUR),
      fields: describeFields(
        await read(range, sql`field = ${SAMPLE}`),
        await read(range, isListed),
        await read(week, isListed),
      ),
      fields_left_out: leftOut,
      arrival_delay: distributions(times, ARRIVAL_DELAY, DELAY_EDGES),
      clock_skew: distributions(times, CLOCK_SKEW, SKEW_EDGES),
    };
  });
}
