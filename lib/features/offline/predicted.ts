import type { EventType } from "../../../schemas/index.ts";
import { anyOf, identifier, list, type Relation, type Sql, sql } from "../../clickhouse/sql.ts";
import { whereSql } from "../../events/where-sql.ts";
import { isJoinedField, JOINED_FIELDS, overJoinedField } from "../../predictions/joined-fields.ts";
import { LOGGING_DELAY, scoredItems } from "../../predictions/match.ts";
import { KNOWN_AT } from "../../store/event-columns.ts";
import { eventsOf, inHours } from "../../store/read-view.ts";
import { hourOf } from "../../time/instant.ts";
import { fieldsOf, idOf, isAttribute, type Source } from "../definition.ts";
import { withoutPrefix } from "../inheritance.ts";
import { onImpression, outcomesNaming, type ReadTerm, type Term, termColumns } from "./inherited.ts";
import type { Reader } from "./reader.ts";

// An impression takes from its prediction any field that a feature needs and the impression does not have, and passes
// it on to its outcomes. A value may use only what had arrived by then, so the prediction is chosen once and for all.
// It is chosen by a dataset's rule, among the predictions known when the impression arrived or, if there were none,
// when the first one arrived.

export const isPredicted = (field: string): boolean => isJoinedField(withoutPrefix(field));

const predictedFields = (source: Source): string[] => (isAttribute(source) ? [] : fieldsOf(source).filter(isPredicted));

export const readsPredictions = (source: Source): boolean => predictedFields(source).length > 0;

/** A condition on stored impressions: this one does not have the field, and its prediction may supply it. */
export const mayTakeFromPrediction = (field: string): Sql =>
  sql`(request_id != '' AND ${whereSql("impression", { [withoutPrefix(field)]: { exists: false } })})`;

/** A condition on stored impressions: this one's prediction may supply a field that one of the sources reads. */
export const needsPrediction = (sources: Source[]): Sql =>
  anyOf(sources.flatMap(predictedFields).map(mayTakeFromPrediction));

const predictedColumn = (term: Term): Sql => identifier(`predicted_${idOf([onImpression(term).text])}`);

/** Like `asSent`, but reads a term from the prediction where `enrich` has joined one. */
export const withPredicted =
  (asSent: ReadTerm): ReadTerm =>
  (term) =>
    isPredicted(term.field)
      ? sql`if(prediction_known_at > 0, ${predictedColumn(term)}, ${asSent(term)})`
      : asSent(term);

/**
 * Stages a row for each of `impressions` that has a prediction known before `until`: `predicted_id`, the results of
 * `terms`, the moment and the batch from which they are known, and the prediction's user.
 */
export async function stagePredictedTerms(
  { db, view }: Reader,
  impressions: Relation,
  terms: Term[],
  until: number,
): Promise<Relation> {
  const needingPrediction = await db.stage(
    "needing_prediction",
    sql`
      SELECT id, request_id, item_id, event_time AS shown_at, ${KNOWN_AT} AS shown_known_at,
        ${list(Object.keys(JOINED_FIELDS).map(identifier))}
      FROM ${impressions}`,
  );
  const more = [sql`${KNOWN_AT} AS scored_known_at`, sql`batch AS scored_batch`, sql`user_id AS scored_user`];
  const scored = await db.stage(
    "ranked_scorings",
    sql`
      SELECT *,
        row_number() OVER (
          PARTITION BY scored_request, scored_item ORDER BY scored_at, scored_received_at, scored_id, place) AS from_first,
        row_number() OVER (
          PARTITION BY scored_request, scored_item
          ORDER BY scored_at DESC, scored_received_at DESC, scored_id DESC, place) AS from_latest
      FROM ${await scoredItems(db, view, needingPrediction, 0, more)} WHERE scored_known_at < ${until}`,
  );
  // Each impression chooses among the predictions known at its own arrival, so the timeline that a dataset shares
  // between impressions cannot be used. Pairs are aggregated as they are made, since a client that reuses one request
  // id has too many of them to hold.
  const chosen = await db.stage(
    "chosen_scorings",
    sql`
      WITH greatest(shown_known_at, scored_known_at) AS both_known_at, scored_at > shown_at AS is_after
      SELECT id AS predicted_id, min(both_known_at) AS prediction_known_at,
        argMax(scored_batch, (-both_known_at, scored_batch)) AS prediction_batch,
        argMin(from_first, (both_known_at, is_after, if(is_after, from_first, from_latest))) AS choice
      FROM ${needingPrediction} JOIN ${scored} ON request_id = scored_request AND item_id = scored_item
      WHERE scored_at <= shown_at + ${LOGGING_DELAY} AND (model_version = '' OR model_version = scored_model)
      GROUP BY id HAVING min((both_known_at, scored_model)).2 = max((-both_known_at, scored_model)).2`,
  );
  const columns = termColumns(
    terms.filter(({ field }) => isPredicted(field)),
    predictedColumn,
    (term) => overJoinedField(withoutPrefix(term.field), onImpression(term)),
  );
  return db.stage(
    "predicted_terms",
    sql`
      SELECT predicted_id, prediction_known_at, prediction_batch, scored_user AS prediction_user, ${list(columns)}
      FROM (SELECT * FROM ${needingPrediction} JOIN ${chosen} ON id = predicted_id)
      JOIN ${scored} ON request_id = scored_request AND item_id = scored_item AND choice = from_first`,
  );
}

/**
 * A condition for the events of `type` that may take a field from one of `predictions`, through an impression that
 * meets `condition`. Undefined if there are none.
 */
export async function dependsOnPredictions(
  { db, view }: Reader,
  type: EventType,
  sources: Source[],
  predictions: Relation,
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
      SELECT id, hour FROM ${eventsOf(view, "impression", sql`hour >= ${hourOf(first - LOGGING_DELAY)}`)}
      WHERE ${condition} AND request_id IN (SELECT request_id FROM ${requests}) AND consent AND ${needsPrediction(sources)}`,
  );
  const ids = sql`SELECT id FROM ${shown}`;
  if (type === "outcome") return outcomesNaming(db, ids);
  const hours = await db.column<number>(sql`SELECT DISTINCT hour FROM ${shown}`);
  return hours.length ? sql`${inHours(hours)} AND id IN (${ids})` : undefined;
}
