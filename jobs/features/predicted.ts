import { anyOf, identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { whereSql } from "../../lib/events/where-sql.ts";
import { fieldsOf, idOf, isAttribute, type Source } from "../../lib/features/definition.ts";
import { withoutPrefix } from "../../lib/features/inheritance.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { eventsOf, inHours } from "../../lib/store/snapshot.ts";
import { hourOf } from "../../lib/time/instant.ts";
import type { EventType } from "../../schemas/index.ts";
import { isJoinedField, JOINED_FIELDS, overJoinedField } from "../join/joined-fields.ts";
import { LOGGING_DELAY, matchPredictions, scoredItems } from "../join/predictions.ts";
import { onImpression, outcomesNaming, type ReadTerm, type Term, termColumns } from "./inherited.ts";
import type { Reader } from "./reader.ts";

// An impression takes from its prediction whatever a feature needs and it lacks, and hands that on to its outcomes. A
// value may use only what had arrived, so the prediction is chosen once, by a dataset's rule: among those that were
// known when the impression came or, if there was none, when the first came.

export const isPredicted = (field: string): boolean => isJoinedField(withoutPrefix(field));

const predictedFields = (source: Source): string[] => (isAttribute(source) ? [] : fieldsOf(source).filter(isPredicted));

export const readsPredictions = (source: Source): boolean => predictedFields(source).length > 0;

/** Over an impression as stored: a prediction may give it this field. */
export const lacksPredicted = (field: string): Sql =>
  sql`(request_id != '' AND ${whereSql("impression", { [withoutPrefix(field)]: { exists: false } })})`;

/** Over an impression as stored: a prediction may give it a field that one of the sources reads. */
export const needsPrediction = (sources: Source[]): Sql => anyOf(sources.flatMap(predictedFields).map(lacksPredicted));

const predictedColumn = (term: Term): Sql => identifier(`predicted_${idOf([onImpression(term).text])}`);

/** Over the result of `enrich`: reads a term as `asSent` does, but with what the prediction adds. */
export const withPredicted =
  (asSent: ReadTerm): ReadTerm =>
  (term) =>
    isPredicted(term.field)
      ? sql`if(prediction_known_at > 0, ${predictedColumn(term)}, ${asSent(term)})`
      : asSent(term);

/**
 * For those of `impressions` that have a prediction by `until`: a table of `predicted_id`, the results of `terms`, from
 * when and from which batch they are known, and the prediction's user. It holds until the next call.
 */
export async function stagePredictedTerms(
  { db, snapshot }: Reader,
  impressions: Sql,
  terms: Term[],
  until: number,
): Promise<Sql> {
  const asking = await db.stage(
    "asking",
    sql`
      SELECT id, request_id, item_id, event_time AS shown_at, ${KNOWN_AT} AS shown_known_at,
        ${list(Object.keys(JOINED_FIELDS).map(identifier))}
      FROM ${impressions}`,
  );
  const more = [sql`${KNOWN_AT} AS scored_known_at`, sql`batch AS scored_batch`, sql`user_id AS scored_user`];
  const choices = await db.stage(
    "prediction_choices",
    sql`
      SELECT *, greatest(shown_known_at, min(scored_known_at) OVER (PARTITION BY id)) AS chosen_at
      FROM ${await scoredItems(db, snapshot, asking, 0, more)}
      JOIN (SELECT id, request_id, item_id, model_version, shown_at, shown_known_at FROM ${asking})
      ON scored_request = request_id AND scored_item = item_id
      WHERE scored_known_at < ${until} AND scored_at <= shown_at + ${LOGGING_DELAY}
        AND (model_version = '' OR model_version = scored_model)
      QUALIFY scored_known_at <= chosen_at`,
  );
  // Two impressions of one request may have different choices, so each one's id stands in for its request's.
  const chosen = matchPredictions(
    sql`(SELECT * EXCEPT (id, request_id, item_id, model_version, shown_at, scored_request), id AS scored_request FROM ${choices})`,
    sql`(SELECT id, id AS request_id, item_id, model_version, shown_at FROM ${asking})`,
  );
  const columns = termColumns(
    terms.filter(({ field }) => isPredicted(field)),
    predictedColumn,
    (term) => overJoinedField(withoutPrefix(term.field), onImpression(term)),
  );
  return db.stage(
    "predicted_terms",
    sql`
      SELECT predicted_id, prediction_known_at, prediction_batch, prediction_user, ${list(columns)}
      FROM (SELECT * FROM ${asking} JOIN (${chosen}) ON id = predicted_id)
      JOIN (
        SELECT id AS chooser_id, max(chosen_at) AS prediction_known_at, max(scored_batch) AS prediction_batch,
          max(scored_user) AS prediction_user
        FROM ${choices} GROUP BY id)
      ON predicted_id = chooser_id`,
  );
}

/**
 * Holds for the events of `type` that may take a field from one of `predictions`, through an impression that meets
 * `condition`. Undefined if there is none. It can be used until the next call.
 */
export async function dependsOnPredictions(
  { db, snapshot }: Reader,
  type: EventType,
  sources: Source[],
  predictions: Sql,
  condition: Sql,
): Promise<Sql | undefined> {
  if (!sources.some(readsPredictions)) return undefined;
  const requests = await db.stage(
    "predicted_requests",
    sql`SELECT request_id, min(event_time) AS first FROM ${predictions} WHERE NOT shadow GROUP BY request_id`,
  );
  const [first] = await db.column<number | null>(sql`SELECT minOrNull(first) FROM ${requests}`);
  if (!first) return undefined;
  const shown = await db.stage(
    "predicted_impressions",
    sql`
      SELECT id, hour FROM ${eventsOf(snapshot, "impression", sql`hour >= ${hourOf(first - LOGGING_DELAY)}`)}
      WHERE ${condition} AND request_id IN (SELECT request_id FROM ${requests}) AND consent AND ${needsPrediction(sources)}`,
  );
  const ids = sql`SELECT id FROM ${shown}`;
  if (type === "outcome") return outcomesNaming(db, ids);
  const hours = await db.column<number>(sql`SELECT DISTINCT hour FROM ${shown}`);
  return hours.length ? sql`${inHours(hours)} AND id IN (${ids})` : undefined;
}
