import { type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { whereSql } from "../../lib/events/where-sql.ts";
import { JOINED_FIELDS } from "../../lib/predictions/joined-fields.ts";
import { stagePredictions } from "../../lib/predictions/match.ts";
import type { Where } from "../../schemas/types/config.ts";
import type { JoinContext } from "./context.ts";

// A dataset's `where` and `exclude` judge what the example would show, and some of that comes from the prediction.

/** A `where` as a condition on the `rows` that `prepareConditions` returns. */
export const conditionSql = (where?: Where): Sql => whereSql("impression", where, JOINED_FIELDS);

export const conditionsReadPredictions = ({ definition, cutoffs }: JoinContext): boolean =>
  [definition, ...cutoffs.exclude]
    .flatMap(({ where = {} }) => Object.keys(where))
    .some((field) => Object.hasOwn(JOINED_FIELDS, field.split(".")[0] ?? ""));

/**
 * Joins `impressions` to their predictions if a condition reads a field that a prediction fills in, and returns the staged
 * `predictions` for reuse. Otherwise it returns them unchanged: predictions are then looked up later, only for examples.
 */
export async function prepareConditions(
  join: JoinContext,
  impressions: Relation,
): Promise<{ rows: Relation; predictions?: Relation }> {
  if (!conditionsReadPredictions(join)) return { rows: impressions };
  const { db, view, maxLookups } = join;
  const shown = await db.stage(
    "to_judge",
    sql`SELECT id, request_id, item_id, model_version, event_time AS shown_at FROM ${impressions} WHERE request_id != ''`,
  );
  const predictions = await stagePredictions(db, view, shown, maxLookups);
  return { rows: relation`SELECT * FROM ${impressions} LEFT JOIN ${predictions} ON id = predicted_id`, predictions };
}
