import { allOf, identifier, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { Refusal } from "../../lib/refusal.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import type { TimeRange } from "../../lib/time/instant.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { DIMENSIONS, type Dimension } from "./counts.ts";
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
  impressions_without_prediction: number;
  impressions_without_request_id: number;
  impressions_with_several_models: number;
}

export interface HealthReport {
  totals: HealthCounts;
  days: (HealthCounts & { day: string })[];
  by?: Dimension;
  /** The busiest first. `value` is null for events that do not have the field. */
  slices?: (HealthCounts & { value: string | null })[];
}

export interface HealthQuery extends TimeRange {
  by?: string;
}

const MOST_SLICES = 1000;

const sumOf = (counter: Sql, type: string): Sql => sql`sumIf(${counter}, type = ${type})`;
const matchRate = (type: string): Sql =>
  sql`(${sumOf(sql`events - unmatched`, type)} / nullIf(${sumOf(sql`events`, type)}, 0))`;

const RATES = sql`${matchRate("outcome")} AS outcome_match_rate, ${matchRate("impression")} AS prediction_match_rate`;
const COUNTS = sql`
  ${sumOf(sql`events`, "impression")} AS impressions, ${sumOf(sql`events`, "prediction")} AS predictions,
  ${sumOf(sql`events`, "outcome")} AS outcomes, ${sumOf(sql`events`, "attribute")} AS attributes,
  sum(duplicates) AS duplicates, sum(conflicts) AS conflicts, sum(rejected) AS rejected,
  ${sumOf(sql`unmatched`, "outcome")} AS outcomes_unmatched,
  ${sumOf(sql`without_id`, "outcome")} AS outcomes_without_id,
  ${sumOf(sql`unmatched`, "impression")} AS impressions_without_prediction,
  ${sumOf(sql`without_id`, "impression")} AS impressions_without_request_id,
  sum(ambiguous) AS impressions_with_several_models,
  ${RATES}`;
const VOLUME = sql`sum(events + duplicates + rejected)`;

/** Counts are kept by the minute, so a range is widened to whole minutes. */
function countsIn({ from, to }: TimeRange): Sql {
  return sql`health_counts WHERE ${allOf([
    sql`type != 'cursor'`,
    ...(from === undefined ? [] : [sql`minute >= ${Math.floor(from / MINUTE)}`]),
    ...(to === undefined ? [] : [sql`minute < ${Math.ceil(to / MINUTE)}`]),
  ])}`;
}

export const matchRates = (db: Db, range: TimeRange): Promise<MatchRates> =>
  db.one(sql`SELECT ${RATES} FROM ${countsIn(range)}`);

function findDimension(name: string): Dimension {
  const dimension = DIMENSIONS.find((known) => name === known || name === `context.${known}`);
  if (!dimension) throw new Refusal("invalid", `Health can be sliced by ${DIMENSIONS.join(", ")}; got "${name}"`);
  return dimension;
}

/** Counts every event acknowledged so far. */
export async function healthReport(
  project: Project,
  query: HealthQuery = {},
  onProgress?: OnProgress,
): Promise<HealthReport> {
  const by = query.by === undefined ? undefined : findDimension(query.by);
  await settleUpToNow(project);
  await updateHealth(project, onProgress);
  // In turn with updates, so that the totals and the days describe the same events.
  return project.store.inTurn("health", () =>
    project.store.use("health", async (db) => {
      const counts = countsIn(query);
      const totals = await db.one<HealthCounts>(sql`SELECT ${COUNTS} FROM ${counts}`);
      const days = await db.rows<HealthReport["days"][number]>(sql`
        SELECT toString(toDate(toDateTime(minute * 60, 'UTC'))) AS day, ${COUNTS}
        FROM ${counts} GROUP BY day HAVING ${VOLUME} > 0 ORDER BY day`);
      if (!by) return { totals, days };
      const slices = await db.rows<NonNullable<HealthReport["slices"]>[number]>(sql`
        SELECT nullIf(toString(${identifier(by)}), ${by === "schema_version" ? "0" : ""}) AS value, ${COUNTS}
        FROM ${counts} GROUP BY value HAVING ${VOLUME} > 0 ORDER BY ${VOLUME} DESC, value LIMIT ${MOST_SLICES}`);
      return { totals, days, by, slices };
    }),
  );
}
