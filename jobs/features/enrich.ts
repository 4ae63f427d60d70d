import { anyOf, identifier, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { fieldOf, idOf, type Source } from "../../lib/features/definition.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { hoursOfIds } from "../../lib/store/hashes.ts";
import { eventsOf, inHours } from "../../lib/store/snapshot.ts";
import { borrows, eventTypeOf, groupingName, groupingsOf, lacks } from "./contributions.ts";
import { stageLookup } from "./lookup.ts";
import type { Reader } from "./reader.ts";

/** An outcome without a user or an item takes them from its impression, if that has consent and is known by `until`. */
async function withImpressions(
  { db, snapshot }: Reader,
  outcomes: Sql,
  sources: Source[],
  until: number,
): Promise<Sql> {
  const named = await db.stage(
    "named",
    sql`SELECT DISTINCT impression_id AS id FROM ${outcomes} WHERE ${anyOf(sources.map(lacks))}`,
  );
  const hours = await hoursOfIds(db, "impression", sql`SELECT id FROM ${named}`);
  const lenders = await db.stage(
    "lenders",
    sql`
      SELECT id AS lender, user_id AS lent_user, item_id AS lent_item, ${KNOWN_AT} AS lent_at, batch AS lent_batch
      FROM ${eventsOf(snapshot, "impression", inHours(hours))}
      WHERE id IN (SELECT id FROM ${named}) AND consent AND lent_at < ${until}`,
  );
  return sql`(
    SELECT * REPLACE (if(user_id = '', lent_user, user_id) AS user_id, if(item_id = '', lent_item, item_id) AS item_id)
    FROM (
      SELECT *, impression_id != '' AND user_id = '' AS borrows_user_id, impression_id != '' AND item_id = '' AS borrows_item_id
      FROM ${outcomes})
    LEFT JOIN ${lenders} ON impression_id = lender)`;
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
  let enriched = sources.some((source) => eventTypeOf(source) === "attribute") ? withEntityIds(events) : events;
  if (!areWhole && sources.some(borrows)) enriched = await withImpressions(reader, events, sources, until);
  const ungrouped = enriched;
  for (const attribute of new Map(sources.flatMap(groupingsOf).map((part) => [idOf(part), part])).values()) {
    const [name, key] = [groupingName(attribute), identifier(fieldOf(attribute))];
    const wanted = await reader.db.stage(
      "grouped",
      sql`SELECT ${key} AS key, event_time AS moment FROM ${ungrouped} WHERE ${key} != ''`,
    );
    const lookup = await stageLookup(reader, attribute, wanted, `event_${name}`);
    enriched = lookup(enriched, key, sql`event_time`, name);
  }
  return enriched;
}
