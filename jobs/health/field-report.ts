import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { groupBy } from "../../lib/groups.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { DAY, HOUR, MINUTE, SECOND } from "../../lib/time/duration.ts";
import { FAR_FUTURE, formatTime, hourOf, type TimeRange } from "../../lib/time/instant.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { ARRIVAL_DELAY, CLOCK_SKEW, fieldsBetween, SAMPLE, updateFields } from "./fields.ts";
import {
  addInto,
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

interface Quantiles {
  p50: number | null;
  p90: number | null;
  p99: number | null;
}

export interface FieldHealth extends Quantiles {
  type: string;
  /** An outcome's action, or an attribute's entity. */
  kind: string | null;
  field: string;
  slice: string | null;
  sampled: number;
  missing: number;
  /** The distance from all events of the week before the range. */
  drift: number | null;
}

export interface Distribution extends Quantiles {
  slice: string | null;
  /** Each counts the events that the one before does not. */
  bins: { below_ms: number | null; events: number }[];
}

export interface FieldReport {
  from: string;
  to: string;
  fields: FieldHealth[];
  arrival_delay: Distribution[];
  clock_skew: Distribution[];
}

interface Row {
  type: string;
  kind: string;
  field: string;
  slice: string;
  histogram: Histogram;
}

const WEEK_HOURS = 7 * 24;
const MOST_ROWS = 50_000;
const DELAY_EDGES = [SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY];
const SKEW_EDGES = [-12 * HOUR, -HOUR, -MINUTE, MINUTE, HOUR, 12 * HOUR];

const quantiles = (histogram: Histogram): Quantiles => ({
  p50: quantile(histogram, 0.5),
  p90: quantile(histogram, 0.9),
  p99: quantile(histogram, 0.99),
});

async function readRows(db: Db, first: number, last: number, slice: Sql): Promise<Row[]> {
  const rows = await db.rows<Omit<Row, "histogram"> & { stored: StoredHistogram }>(sql`
    SELECT type, kind, field, toString(${slice}) AS slice, sumMap(buckets) AS stored
    FROM ${await fieldsBetween(db, first, last)}
    GROUP BY type, kind, field, slice ORDER BY type, kind, field, slice LIMIT ${MOST_ROWS + 1}`);
  if (rows.length > MOST_ROWS)
    throw new Refusal("too_large", `That is over ${MOST_ROWS} rows. Ask for a shorter range.`);
  return rows.map(({ stored, ...row }) => ({ ...row, histogram: toHistogram(stored) }));
}

function distributions(rows: Row[], field: string, edges: number[]): Distribution[] {
  const bySlice = groupBy(
    rows.filter((row) => row.field === field),
    ({ slice }) => slice,
  );
  return [...bySlice].map(([slice, parts]) => {
    const histogram = parts.reduce((sum, part) => addInto(sum, part.histogram), new Map());
    const bins = countsBetween(histogram, edges).map((events, index) => ({ below_ms: edges[index] ?? null, events }));
    return { slice: slice || null, ...quantiles(histogram), bins };
  });
}

/** A field that a slice lacks, or that only the week before had, is listed as missing. */
function describeFields(rows: Row[], past: Row[]): FieldHealth[] {
  const keyOf = ({ type, kind, field, slice }: Omit<Row, "histogram">): string =>
    JSON.stringify([type, kind, field, slice]);
  const [now, before] = [rows, past].map((some) => new Map(some.map((row) => [keyOf(row), row.histogram])));
  const samples = groupBy(
    rows.filter(({ field }) => field === SAMPLE),
    ({ type, kind }) => JSON.stringify([type, kind]),
  );
  const known = groupBy(
    [...rows, ...past].filter(({ field }) => ![SAMPLE, ARRIVAL_DELAY, CLOCK_SKEW].includes(field)),
    (row) => keyOf({ ...row, slice: "" }),
  );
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
  const received = sql`toDateTime(hour * 3600, 'UTC')`;
  const slices = {
    app_version: sql`app_version`,
    platform: sql`platform`,
    day: sql`toDate(${received})`,
    hour: sql`formatDateTime(${received}, '%FT%TZ')`,
  };
  const chosen = FIELD_SLICES.find((name) => name === by);
  if (by !== undefined && !chosen) throw new Refusal("invalid", `Fields can be sliced by ${FIELD_SLICES.join(", ")}`);
  await settleUpToNow(project);
  await updateFields(project, onProgress);
  return project.store.use("health", async (db) => {
    const { latest } = await db.one<{ latest: number }>(sql`
      SELECT max(hour) AS latest FROM ${await fieldsBetween(db, 0, hourOf((to ?? FAR_FUTURE) - 1))}`);
    const last = to === undefined ? latest || hourOf(project.clock()) : hourOf(to - 1);
    const first = from === undefined ? last - 23 : hourOf(from);
    const rows = await readRows(db, first, last, chosen ? slices[chosen] : sql`''`);
    return {
      from: formatTime(first * HOUR),
      to: formatTime((Math.max(first, last) + 1) * HOUR),
      fields: describeFields(rows, await readRows(db, first - WEEK_HOURS, first - 1, sql`''`)),
      arrival_delay: distributions(rows, ARRIVAL_DELAY, DELAY_EDGES),
      clock_skew: distributions(rows, CLOCK_SKEW, SKEW_EDGES),
    };
  });
}
