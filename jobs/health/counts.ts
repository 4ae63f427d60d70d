import { identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { CONTENT_HASH, idHigh, idLow } from "../../lib/store/hashes.ts";
import { committed, type Snapshot } from "../../lib/store/snapshot.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import type { EventType } from "../../schemas/index.ts";
import { scoredItems, withModels } from "../join/predictions.ts";

// What some events contribute to `health_counts`, as a given snapshot sees them.

export const DIMENSIONS = ["app_version", "platform", "surface", "model_version", "action", "schema_version"] as const;
export const COUNTERS = [
  "events",
  "duplicates",
  "conflicts",
  "rejected",
  "unmatched",
  "without_id",
  "ambiguous",
] as const;

export type Dimension = (typeof DIMENSIONS)[number];
export type Count = (db: Db, snapshot: Snapshot, events: Sql) => Promise<Sql>;

const DIMENSION_COLUMNS = list(DIMENSIONS.map(identifier));
const SHARED_COLUMNS = sql`type, received_at, ${DIMENSION_COLUMNS}`;

/** `conditions` says which of the rows each counter counts. */
function grouped(rows: Sql, conditions: Partial<Record<(typeof COUNTERS)[number], Sql>>): Sql {
  const counters = COUNTERS.map((name) => sql`toInt64(countIf(${conditions[name] ?? false})) AS ${identifier(name)}`);
  return sql`
    SELECT toString(type) AS type, intDiv(received_at, ${MINUTE}) AS minute, ${DIMENSION_COLUMNS}, ${list(counters)}
    FROM ${rows} GROUP BY type, minute, ${DIMENSION_COLUMNS}`;
}

const deliveriesOf = (snapshot: Snapshot, staged: Sql): Sql => sql`
  deliveries PREWHERE id_high IN (SELECT id_high FROM ${staged}) WHERE ${committed(snapshot)}`;

const countOnly: Count = async (_db, _snapshot, events) => grouped(events, { events: sql`true` });

const countImpressions: Count = async (db, snapshot, events) => {
  const impressions = await db.stage(
    "counted",
    sql`SELECT ${SHARED_COLUMNS}, request_id, item_id, event_time AS shown_at FROM ${events}`,
  );
  return grouped(withModels(impressions, await scoredItems(db, snapshot, impressions)), {
    events: sql`true`,
    unmatched: sql`length(models) != 1`,
    without_id: sql`request_id = ''`,
    ambiguous: sql`length(models) > 1`,
  });
};

const countOutcomes: Count = async (db, snapshot, events) => {
  const outcomes = await db.stage(
    "counted",
    sql`
      SELECT ${SHARED_COLUMNS}, impression_id = '' AS nameless,
        ${idHigh("impression", sql`impression_id`)} AS id_high, ${idLow("impression", sql`impression_id`)} AS id_low
      FROM ${events}`,
  );
  return grouped(outcomes, {
    events: sql`true`,
    unmatched: sql`(id_high, id_low) NOT IN (SELECT id_high, id_low FROM ${deliveriesOf(snapshot, outcomes)})`,
    without_id: sql`nameless`,
  });
};

export const COUNT_EVENTS: Record<EventType, Count> = {
  impression: countImpressions,
  prediction: countOnly,
  outcome: countOutcomes,
  attribute: countOnly,
};

/** A copy is a conflict if its content is not that of the copy that won. */
export const countCopies: Count = async (db, snapshot, rows) => {
  const copies = await db.stage(
    "counted",
    sql`
      SELECT ${SHARED_COLUMNS}, ${CONTENT_HASH} AS content,
        ${idHigh(sql`type`, sql`id`)} AS id_high, ${idLow(sql`type`, sql`id`)} AS id_low
      FROM ${rows}`,
  );
  const winners = sql`
    SELECT id_high, id_low, argMin(content, (received_at, content))
    FROM ${deliveriesOf(snapshot, copies)} GROUP BY id_high, id_low`;
  return grouped(copies, { duplicates: sql`true`, conflicts: sql`(id_high, id_low, content) NOT IN (${winners})` });
};

export function countRejected(quarantined: Sql): Sql {
  const rows = sql`(
    SELECT event_type AS type, received_at, app_version, platform, '' AS surface, '' AS model_version, '' AS action,
      0 AS schema_version
    FROM ${quarantined})`;
  return grouped(rows, { rejected: sql`true` });
}
