import { list, type Relation, relation, type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";
import { findLinked } from "../store/lookups.ts";
import { eventsOf, inHours, type ReadView } from "../store/read-view.ts";
import { MINUTE } from "../time/duration.ts";

// Finds the prediction that led to each impression.
// The impressions here are staged, with `request_id`, `item_id`, `model_version` and `shown_at`.

/** A prediction may be logged this long after the impression that it led to. */
export const LOGGING_DELAY = 2 * MINUTE;

/** One row for each time that a live model scored the item of one of the impressions, in its request, with `more` columns. */
export async function scoredItems(
  db: Db,
  view: ReadView,
  impressions: Relation,
  maxLookups = 0,
  more: Sql[] = [],
): Promise<Relation> {
  const linked = await findLinked(
    db,
    "prediction",
    sql`SELECT request_id AS id FROM ${impressions} WHERE request_id != ''`,
    maxLookups,
  );
  return relation`
    SELECT request_id AS scored_request, scored_item, toString(model_version) AS scored_model,
      event_time AS scored_at, received_at AS scored_received_at, id AS scored_id, place,
      scored_score, scored_propensity, scored_inputs, inputs AS shared_inputs, inputs_ref AS scored_inputs_ref,
      ${list([sql`experiments AS scored_experiments`, ...more])}
    FROM (
      SELECT * FROM ${eventsOf(view, "prediction", inHours(linked.hours))}
      WHERE NOT shadow AND ${linked.has(sql`request_id`)})
    ARRAY JOIN candidate_items AS scored_item, candidate_scores AS scored_score,
      candidate_propensities AS scored_propensity, candidate_inputs AS scored_inputs, arrayEnumerate(candidate_items) AS place
    WHERE (request_id, scored_item) IN (SELECT request_id, item_id FROM ${impressions} WHERE request_id != '')`;
}

/**
 * Adds two columns to the impressions. `models` lists the models whose prediction could have led to the impression, but at
 * most two, since it is joined only if there is exactly one. `first_arrival` is when the first such prediction was received.
 */
export function withModels(impressions: Relation, scored: Relation): Relation {
  // Each model is listed twice: under its name for impressions that name a model, and under empty text for those that do not.
  return relation`
    SELECT * EXCEPT (scored_request, scored_item, named_model, first_scorings),
      arrayMap(scoring -> scoring.2, arrayFilter(scoring -> scoring.1 <= shown_at + ${LOGGING_DELAY}, first_scorings)) AS models
    FROM ${impressions}
    LEFT JOIN (
      SELECT scored_request, scored_item, named_model, groupArraySorted(2)((first_time, scored_model)) AS first_scorings,
        min(arrival) AS first_arrival
      FROM (
        SELECT scored_request, scored_item, scored_model, min(scored_at) AS first_time, min(scored_received_at) AS arrival
        FROM ${scored} GROUP BY ALL)
      ARRAY JOIN ['', scored_model] AS named_model
      GROUP BY scored_request, scored_item, named_model)
    ON request_id = scored_request AND item_id = scored_item AND model_version = named_model`;
}

/** Each impression's prediction: the latest at or before it, else the first soon after. */
export async function stagePredictions(
  db: Db,
  view: ReadView,
  impressions: Relation,
  maxLookups = 0,
): Promise<Relation> {
  const scored = await db.stage("scored", sql`SELECT * FROM ${await scoredItems(db, view, impressions, maxLookups)}`);
  const scoring = sql`scored_request, scored_item, scored_model`;
  const requested = relation`SELECT id, request_id, item_id, model_version, shown_at FROM ${impressions}
    WHERE request_id != ''`;
  return db.stage(
    "predictions",
    sql`
      WITH
        ranked AS (
          SELECT *,
            row_number() OVER (
              PARTITION BY ${scoring} ORDER BY scored_at, scored_received_at, scored_id, place) = 1 AS is_first,
            row_number() OVER (
              PARTITION BY ${scoring}, scored_at ORDER BY scored_received_at DESC, scored_id DESC, place) = 1 AS is_latest
          FROM ${scored}),
        timeline AS (
          SELECT *, valid_from FROM ranked
          ARRAY JOIN arrayFilter(
            (start, applies) -> applies, [scored_at - ${LOGGING_DELAY}, scored_at], [is_first, is_latest]) AS valid_from)
      SELECT id AS predicted_id, toNullable(scored_at) AS predicted_at, scored_id, scored_model, scored_score,
        scored_propensity, shared_inputs, scored_inputs, scored_inputs_ref, scored_experiments
      FROM (
        SELECT id, request_id, item_id, shown_at, models[1] AS model
        FROM ${withModels(requested, scored)} WHERE length(models) = 1)
      ASOF JOIN timeline
      ON request_id = scored_request AND item_id = scored_item AND model = scored_model AND shown_at >= valid_from`,
  );
}
