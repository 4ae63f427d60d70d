import { NONE, OTHER } from "../../lib/alerts/slice.ts";
import { allOf, identifier, isIn, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import type { TimeRange } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import type { HealthCounts, HealthReport, HealthSlice, History, MatchRates } from "../../schemas/types/api.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { COUNTED_TYPES, DIMENSIONS, type Dimension, MATCH_WAIT } from "./counts.ts";
import { updateHealth } from "./update.ts";

export interface HealthQuery extends TimeRange {
  by?: string;
  /** A value of `by` that is listed first, with its history, however small it is. */
  show?: string;
  /** Only events with these values. `action` narrows the outcomes, and leaves the other events to compare them with. */
  where?: Partial<Record<Dimension, string>>;
  /** Adds history by the hour. */
  hours?: boolean;
}

const MAX_SLICES = 100;
const SLICES_WITH_HISTORY = 6;
const MAX_HOURS = 24 * 100;

const sumOf = (counter: Sql, type: string): Sql => sql`sumIf(${counter}, type = ${type})`;
const matchRate = (type: string): Sql =>
  sql`(${sumOf(sql`events - unmatched`, type)} / nullIf(${sumOf(sql`events - waiting`, type)}, 0))`;
const RATES = sql`${matchRate("outcome")} AS outcome_match_rate, ${matchRate("impression")} AS prediction_match_rate`;
const COUNTS = sql`
  ${sumOf(sql`events`, "impression")} AS impressions, ${sumOf(sql`events`, "prediction")} AS predictions,
  ${sumOf(sql`events`, "outcome")} AS outcomes, ${sumOf(sql`events`, "attribute")} AS attributes,
  sum(duplicates) AS duplicates, sum(conflicts) AS conflicts, sum(rejected - recovered) AS rejected,
  sum(recovered) AS recovered, sum(placeholder_ids) AS placeholder_ids,
  ${sumOf(sql`unmatched - waiting`, "outcome")} AS outcomes_unmatched,
  ${sumOf(sql`without_id`, "outcome")} AS outcomes_without_id, sum(waiting) AS outcomes_waiting,
  ${sumOf(sql`unmatched`, "impression")} AS impressions_without_prediction,
  ${sumOf(sql`without_id`, "impression")} AS impressions_without_request_id,
  sum(ambiguous) AS impressions_with_several_models,
  ${RATES}`;
const VOLUME = sql`sum(events + duplicates + rejected)`;

/** A dimension as text, which is empty for events without it. */
const textOf = (dimension: Dimension): Sql =>
  dimension === "schema_version"
    ? sql`if(schema_version = 0, '', toString(schema_version))`
    : sql`toString(${identifier(dimension)})`;
const storedText = (value: string): string => (value === NONE ? "" : value);

/** Counts are kept by the minute, so a range is widened to whole minutes. */
function countsIn({ from, to, where = {} }: HealthQuery, now: number): Relation {
  const inRange = allOf([
    isIn(sql`type`, COUNTED_TYPES),
    ...(from === undefined ? [] : [sql`minute >= ${Math.floor(from / MINUTE)}`]),
    ...(to === undefined ? [] : [sql`minute < ${Math.ceil(to / MINUTE)}`]),
    ...DIMENSIONS.flatMap((name) => {
      const value = where[name];
      if (value === undefined) return [];
      return sql`${textOf(name)} = ${storedText(value)} OR ${name === "action" ? sql`type != 'outcome'` : false}`;
    }),
  ]);
  const mayStillMatch = sql`type = 'outcome' AND minute >= ${Math.floor((now - MATCH_WAIT) / MINUTE)}`;
  return relation`SELECT *, if(${mayStillMatch}, unmatched - without_id, 0) AS waiting FROM health_counts
    WHERE ${inRange}`;
}

export const matchRates = (db: Db, range: TimeRange, now: number): Promise<MatchRates> =>
  db.one(sql`SELECT ${RATES} FROM ${countsIn(range, now)}`);

function findDimension(name: string): Dimension {
  const dimension = DIMENSIONS.find((known) => name === known || name === `context.${known}`);
  if (!dimension) throw new UserError("invalid", `Health can be sliced by ${DIMENSIONS.join(", ")}; got "${name}"`);
  return dimension;
}

async function readHistory(db: Db, counts: Relation, withHours?: boolean): Promise<History> {
  const received = sql`toDateTime(minute * 60, 'UTC')`;
  const days = await db.rows<History["days"][number]>(sql`
    SELECT toString(toDate(${received})) AS day, ${COUNTS} FROM ${counts} GROUP BY day HAVING ${VOLUME} > 0 ORDER BY day`);
  if (!withHours) return { days };
  const hours = await db.rows<NonNullable<History["hours"]>[number]>(sql`
    SELECT toStartOfHour(${received}) AS hour, ${COUNTS}
    FROM ${counts} GROUP BY hour HAVING ${VOLUME} > 0 ORDER BY hour DESC LIMIT ${MAX_HOURS}`);
  return { days, hours: hours.reverse() };
}

/** Apps choose the values, so there can be any number of them: the busiest are listed, and the rest pooled. */
async function readSlices(
  db: Db,
  counts: Relation,
  by: Dimension,
  { show, hours }: HealthQuery,
): Promise<Pick<HealthReport, "slices" | "pooled_values">> {
  const text = textOf(by);
  const shownFirst = show === undefined ? sql`` : sql`value = ${storedText(show)} DESC,`;
  const busiest = await db.rows<{ value: string; values: number }>(sql`
    SELECT ${text} AS value, count() OVER () AS values FROM ${counts} GROUP BY value HAVING ${VOLUME} > 0
    ORDER BY ${shownFirst} ${VOLUME} DESC, value LIMIT ${MAX_SLICES}`);
  const named = busiest.map(({ value }) => value);
  const pooled = sql`if(${isIn(text, named)}, ${text}, ${OTHER})`;
  const slices = await db.rows<HealthSlice>(sql`
    SELECT nullIf(${pooled}, '') AS value, ${COUNTS} FROM ${counts} GROUP BY value HAVING ${VOLUME} > 0`);
  const rank = ({ value }: HealthSlice): number => [...named, OTHER].indexOf(value ?? "");
  slices.sort((a, b) => rank(a) - rank(b));
  for (const slice of slices.slice(0, SLICES_WITH_HISTORY)) {
    const own = relation`SELECT * FROM ${counts} WHERE ${pooled} = ${slice.value ?? ""}`;
    Object.assign(slice, await readHistory(db, own, hours));
  }
  return { slices, pooled_values: (busiest[0]?.values ?? 0) - named.length };
}

async function readReport(
  db: Db,
  counts: Relation,
  by: Dimension | undefined,
  query: HealthQuery,
): Promise<HealthReport> {
  const totals = await db.one<HealthCounts>(sql`SELECT ${COUNTS} FROM ${counts}`);
  const report = { totals, ...(await readHistory(db, counts, query.hours)) };
  return by ? { ...report, by, ...(await readSlices(db, counts, by, query)) } : report;
}

/** Counts every event acknowledged so far. */
export async function healthReport(
  project: Project,
  query: HealthQuery = {},
  onProgress?: OnProgress,
): Promise<HealthReport> {
  const by = query.by === undefined ? undefined : findDimension(query.by);
  if (query.show !== undefined && !by)
    throw new UserError("invalid", "show names a value of the field that by gives, so it needs by");
  const { asOf } = await settleUpToNow(project);
  await updateHealth(project, onProgress);
  // Hold the mutex that updates take, so that the totals and the days describe the same events.
  return project.store.withMutex("health", () =>
    project.store.use("health", (db) => readReport(db, countsIn(query, asOf), by, query)),
  );
}
