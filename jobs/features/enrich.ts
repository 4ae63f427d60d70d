import { anyOf, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { idOf, type Source } from "../../lib/features/definition.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { hoursOfIds } from "../../lib/store/hashes.ts";
import { eventsOf, inHours } from "../../lib/store/snapshot.ts";
import { eventTypeOf, groupingName, groupingsOf, keyTerm, statesGroup, termsOf } from "./contributions.ts";
import { inheritedColumns, mayInherit, needsImpression, termReader } from "./inherited.ts";
import { stageLookup } from "./lookup.ts";
import type { Reader } from "./reader.ts";

const USER = keyTerm("user_id");

/** Over the result of `enrich`: whose event it is, which an outcome may say only through its impression. */
export const userOf = (source: Source): Sql => termReader(eventTypeOf(source), mayInherit(source))(USER);

/** Joins outcomes to the impressions that they need, if those have consent and are known by `until`. */
async function withImpressions(
  { db, snapshot }: Reader,
  outcomes: Sql,
  sources: Source[],
  until: number,
): Promise<Sql> {
  const named = await db.stage(
    "named",
    sql`SELECT DISTINCT impression_id AS id FROM ${outcomes} WHERE ${anyOf(sources.map(needsImpression))}`,
  );
  const hours = await hoursOfIds(db, "impression", sql`SELECT id FROM ${named}`);
  const impressions = await db.stage(
    "parent_impressions",
    sql`
      SELECT id AS parent_id, ${KNOWN_AT} AS impression_known_at, batch AS impression_batch,
        ${list(inheritedColumns([USER, ...sources.flatMap(termsOf)]))}
      FROM ${eventsOf(snapshot, "impression", inHours(hours))}
      WHERE id IN (SELECT id FROM ${named}) AND consent AND impression_known_at < ${until}`,
  );
  return sql`(SELECT * FROM ${outcomes} LEFT JOIN ${impressions} ON impression_id = parent_id)`;
}

const withEntityIds = (attributes: Sql): Sql => sql`(
  SELECT * REPLACE (
    if(entity = 'user', key, user_id) AS user_id, if(entity = 'item', key, '') AS item_id,
    if(entity = 'session', key, session_id) AS session_id)
  FROM ${attributes})`;

/** Adds to events of one type what `sources` need of other events. The result holds until the next call. */
export async function enrich(
  reader: Reader,
  events: Sql,
  sources: Source[],
  until: number,
  areWhole = false,
): Promise<Sql> {
  const [type = "outcome"] = sources.map(eventTypeOf);
  const isJoined = !areWhole && sources.some(mayInherit);
  let enriched = type === "attribute" ? withEntityIds(events) : events;
  if (isJoined) enriched = await withImpressions(reader, events, sources, until);
  const ungrouped = enriched;
  for (const attribute of new Map(sources.flatMap(groupingsOf).map((part) => [idOf(part), part])).values()) {
    const [name, key] = [groupingName(attribute), termReader(type, isJoined)(keyTerm(attribute))];
    const wanted = await reader.db.stage(
      "grouped",
      sql`
        SELECT member AS key, moment FROM (
          SELECT ${key} AS member, event_time AS moment FROM ${ungrouped}
          WHERE member != '' AND NOT ${type === "attribute" && statesGroup(attribute)})`,
    );
    const lookup = await stageLookup(reader, attribute, wanted, `event_${name}`);
    enriched = lookup(enriched, key, sql`event_time`, name);
  }
  return enriched;
}
