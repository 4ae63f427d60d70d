import { allOf, identifier, isIn, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import type { TimeRange } from "../../lib/time/instant.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { COUNTED_TYPES, DIMENSIONS, type Dimension, MATCH_WAIT } from "./counts.ts";
import { updateHealth } from "./update.ts";

export interface MatchRates {
  outcome_match_rate: number | null;
  prediction_match_rate: number | null;
}

export interface HealthCounts extends MatchRates {
  impressions: number;
  predictions: number;
  outcomes: number;
  attributes: number;
  duplicates: number;
  conflicts: number;
  rejected: number;
  outcomes_unmatched: number;
  outcomes_without_id: number;
  /** Their impression has not arrived, and still may. They are left out of the match rate. */
  outcomes_waiting: number;
  impressions_without_prediction: number;
  impressions_without_request_id: number;
  impressions_with_several_models: number;
}

export interface History {
  days: (HealthCounts & { day: string })[];
  hours?: (HealthCounts & { hour: string })[];
}

export interface HealthReport extends History {
  totals: HealthCounts;
  by?: Dimension;
  /** The busiest first, and those with their history. `value` is null for events that do not have the field. */
  slices?: (HealthCounts & Partial<History> & { value: string | null })[];
}

export interface HealthQuery extends TimeRange {
  by?: string;
  /** Adds history by the hour. */
  hours?: boolean;
}

const MOST_SLICES = 1000;
const SLICES_WITH_HISTORY = 6;
const MOST_HOURS = 24 * 100;

const sumOf = (counter: Sql, type: string): Sql => sql`sumIf(${counter}, type = ${type})`;
const matchRate = (type: string): Sql =>
  sql`(${sumOf(sql`events - unmatched`, type)} / nullIf(${sumOf(sql`events - waiting`, type)}, 0))`;
const RATES = sql`${matchRate("outcome")} AS outcome_match_rate, ${matchRate("impression")} AS prediction_match_rate`;
const COUNTS = sql`
  ${sumOf(sql`events`, "impression")} AS impressions, ${sumOf(sql`events`, "prediction")} AS predictions,
  ${sumOf(sql`events`, "outcome")} AS outcomes, ${sumOf(sql`events`, "attribute")} AS attributes,
  sum(duplicates) AS duplicates, sum(conflicts) AS conflicts, sum(rejected) AS rejected,
  ${sumOf(sql`unmatched - waiting`, "outcome")} AS outcomes_unmatched,
  ${sumOf(sql`without_id`, "outcome")} AS outcomes_without_id, sum(waiting) AS outcomes_waiting,
  ${sumOf(sql`unmatched`, "impression")} AS impressions_without_prediction,
  ${sumOf(sql`without_id`, "impression")} AS impressions_without_request_id,
  sum(ambiguous) AS impressions_with_several_models,
  ${RATES}`;
const VOLUME = sql`sum(events + duplicates + rejected)`;

/** Counts are kept by the minute, so a range is widened to whole minutes. */
function countsIn({ from, to }: TimeRange, now: number): Sql {
  const inRange = allOf([
    isIn(sql`type`, COUNTED_TYPES),
    ...(from === undefined ? [] : [sql`minute >= ${Math.floor(from / MINUTE)}`]),
    ...(to === undefined ? [] : [sql`minute < ${Math.ceil(to / MINUTE)}`]),
  ]);
  const mayStillMatch = sql`type = 'outcome' AND minute >= ${Math.floor((now - MATCH_WAIT) / MINUTE)}`;
  return sql`(SELECT *, if(${mayStillMatch}, unmatched - without_id, 0) AS waiting FROM health_counts WHERE ${inRange})`;
}

export const matchRates = (db: Db, range: TimeRange, now: number): Promise<MatchRates> =>
  db.one(sql`SELECT ${RATES} FROM ${countsIn(range, now)}`);

function findDimension(name: string): Dimension {
  const dimension = DIMENSIONS.find((known) => name === known || name === `context.${known}`);
  if (!dimension) throw new Refusal("invalid", `Health can be sliced by ${DIMENSIONS.join(", ")}; got "${name}"`);
  return dimension;
}

async function readHistory(db: Db, counts: Sql, withHours?: boolean): Promise<History> {
  const received = sql`toDateTime(minute * 60, 'UTC')`;
  const days = await db.rows<History["days"][number]>(sql`
    SELECT toString(toDate(${received})) AS day, ${COUNTS} FROM ${counts} GROUP BY day HAVING ${VOLUME} > 0 ORDER BY day`);
  if (!withHours) return { days };
  const hours = await db.rows<NonNullable<History["hours"]>[number]>(sql`
    SELECT toStartOfHour(${received}) AS hour, ${COUNTS}
    FROM ${counts} GROUP BY hour HAVING ${VOLUME} > 0 ORDER BY hour DESC LIMIT ${MOST_HOURS}`);
  return { days, hours: hours.reverse() };
}

async function readReport(db: Db, counts: Sql, by?: Dimension, withHours?: boolean): Promise<HealthReport> {
  const totals = await db.one<HealthCounts>(sql`SELECT ${COUNTS} FROM ${counts}`);
  const report = { totals, ...(await readHistory(db, counts, withHours)) };
  if (!by) return report;
  const value = sql`nullIf(toString(${identifier(by)}), ${by === "schema_version" ? "0" : ""})`;
  const slices = await db.rows<NonNullable<HealthReport["slices"]>[number]>(sql`
    SELECT ${value} AS value, ${COUNTS}
    FROM ${counts} GROUP BY value HAVING ${VOLUME} > 0 ORDER BY ${VOLUME} DESC, value LIMIT ${MOST_SLICES}`);
  for (const slice of slices.slice(0, SLICES_WITH_HISTORY)) {
    const own = sql`(SELECT * FROM ${counts} WHERE ifNull(${value}, '') = ${slice.value ?? ""})`;
    Object.assign(slice, await readHistory(db, own, withHours));
  }
  return { ...report, by, slices };
}

/** Counts every event acknowledged so far. */
export async function healthReport(
  project: Project,
  query: HealthQuery = {},
  onProgress?: OnProgress,
): Promise<HealthReport> {
  const by = query.by === undefined ? undefined : findDimension(query.by);
  const { asOf } = await settleUpToNow(project);
  await updateHealth(project, onProgress);
  // In turn with updates, so that the totals and the days describe the same events.
  return project.store.inTurn("health", () =>
    project.store.use("health", (db) => readReport(db, countsIn(query, asOf), by, query.hours)),
  );
}
