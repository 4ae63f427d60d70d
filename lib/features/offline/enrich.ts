import { anyOf, list, type Relation, relation, type Sql, sql } from "../../clickhouse/sql.ts";
import { KNOWN_AT } from "../../store/event-columns.ts";
import { hoursOfIds } from "../../store/lookups.ts";
import { eventsOf, inHours } from "../../store/read-view.ts";
import { idOf, type Source } from "../definition.ts";
import { eventTypeOf, groupingName, groupingsOf, keyTerm, setsGroupingAttribute, termsOf } from "./contributions.ts";
import { inheritedColumns, mayInherit, needsImpression, termReader } from "./inherited.ts";
import { needsPrediction, readsPredictions, stagePredictedTerms } from "./predicted.ts";
import type { Reader } from "./reader.ts";

const USER = keyTerm("user_id");

/** The user of an enriched event, who may be named only by its impression or by a prediction. */
export function userOf(source: Source): Sql {
  const user = termReader(eventTypeOf(source), mayInherit(source))(USER);
  return readsPredictions(source) ? sql`if(${user} != '', ${user}, prediction_user)` : user;
}

/** If a source reads predictions, joins `events` to those of `impressions`. The column `id` names the impression. */
async function withPredictions(
  reader: Reader,
  events: Relation,
  { impressions, id }: { impressions: Relation; id: Sql },
  sources: Source[],
  until: number,
): Promise<Relation> {
  if (!sources.some(readsPredictions)) return events;
  const needingPrediction = relation`SELECT * FROM ${impressions} WHERE ${needsPrediction(sources)}`;
  const predicted = await stagePredictedTerms(reader, needingPrediction, sources.flatMap(termsOf), until);
  return relation`SELECT * FROM ${events} LEFT JOIN ${predicted} ON ${id} = predicted_id`;
}

/** Joins outcomes to the impressions that they need, if those have consent and are known by `until`. */
async function withImpressions(
  reader: Reader,
  outcomes: Relation,
  sources: Source[],
  until: number,
): Promise<Relation> {
  const { db, view } = reader;
  const named = await db.stage(
    "named",
    sql`SELECT DISTINCT impression_id AS id FROM ${outcomes} WHERE ${anyOf(sources.map(needsImpression))}`,
  );
  const hours = await hoursOfIds(db, "impression", sql`SELECT id FROM ${named}`);
  const impressions = relation`
    SELECT * FROM ${eventsOf(view, "impression", inHours(hours))}
    WHERE id IN (SELECT id FROM ${named}) AND consent AND ${KNOWN_AT} < ${until}`;
  const parentImpressions = await db.stage(
    "parent_impressions",
    sql`
      SELECT id AS parent_id, ${KNOWN_AT} AS impression_known_at, batch AS impression_batch,
        ${list(inheritedColumns([USER, ...sources.flatMap(termsOf)]))}
      FROM ${impressions}`,
  );
  const joined = relation`SELECT * FROM ${outcomes} LEFT JOIN ${parentImpressions} ON impression_id = parent_id`;
  return withPredictions(reader, joined, { impressions, id: sql`impression_id` }, sources, until);
}

const withEntityIds = (attributes: Relation): Relation => relation`
  SELECT * REPLACE (
    if(entity = 'user', key, user_id) AS user_id, if(entity = 'item', key, '') AS item_id,
    if(entity = 'session', key, session_id) AS session_id)
  FROM ${attributes}`;

/**
 * Joins events of one type to what `sources` need from other events: an outcome's impression, an impression's
 * prediction, and the attributes that are grouped by, as they were at the event's time.
 */
export async function enrich(
  reader: Reader,
  events: Relation,
  sources: Source[],
  until: number,
  areSelfContained = false,
): Promise<Relation> {
  const [type = "outcome"] = sources.map(eventTypeOf);
  const isJoined = !areSelfContained && sources.some(mayInherit);
  let enriched = type === "attribute" ? withEntityIds(events) : events;
  if (isJoined) enriched = await withImpressions(reader, events, sources, until);
  if (type === "impression" && !areSelfContained)
    enriched = await withPredictions(reader, events, { impressions: events, id: sql`id` }, sources, until);
  const ungrouped = enriched;
  for (const attribute of new Map(sources.flatMap(groupingsOf).map((part) => [idOf(part), part])).values()) {
    const [name, key] = [groupingName(attribute), termReader(type, isJoined)(keyTerm(attribute))];
    const wanted = await reader.db.stage(
      "grouped",
      sql`
        SELECT member AS key, moment FROM (
          SELECT ${key} AS member, event_time AS moment FROM ${ungrouped}
          WHERE member != '' AND NOT ${type === "attribute" && setsGroupingAttribute(attribute)})`,
    );
    const lookup = await reader.stageLookup(reader, attribute, wanted, `event_${name}`);
    await reader.db.drop(wanted);
    enriched = lookup(enriched, key, sql`event_time`, name);
  }
  return enriched;
}
