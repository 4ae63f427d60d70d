import { identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { CONTENT_HASH, ID_HIGH, ID_LOW, idHigh, idLow, PRECEDENCE } from "../../lib/store/hashes.ts";
import { committed, type Snapshot } from "../../lib/store/snapshot.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import { EVENT_TYPES, type EventType } from "../../schemas/index.ts";
import { scoredItems, withModels } from "../join/predictions.ts";

// What some events contribute to `health_counts`, as a given snapshot sees them.

export const DIMENSIONS = [
  "app_version",
  "platform",
  "surface",
  "model_version",
  "action",
  "schema_version",
  "producer",
] as const;
/** Named in queries so that the sorting key narrows the minutes. A rejected event may have no type. */
export const COUNTED_TYPES = [...EVENT_TYPES, ""];
export const COUNTERS = [
  "events",
  "duplicates",
  "conflicts",
  "rejected",
  "unmatched",
  "overdue",
  "without_id",
  "ambiguous",
] as const;

/** How long an outcome waits for its impression, and an impression for its prediction. `overdue` is stored with it. */
export const MATCH_WAIT = 5 * MINUTE;

export type Dimension = (typeof DIMENSIONS)[number];
export type Count = (db: Db, snapshot: Snapshot, events: Sql) => Promise<Sql>;

const DIMENSION_COLUMNS = list(DIMENSIONS.map(identifier));
const SHARED_COLUMNS = sql`type, received_at, ${DIMENSION_COLUMNS}`;

/** `conditions` says which of the rows each counter counts. */
function grouped(rows: Sql, conditions: Partial<Record<(typeof COUNTERS)[number], Sql>>, weight = sql`1`): Sql {
  const counters = COUNTERS.map(
    (name) => sql`toInt64(sumIf(${weight}, ${conditions[name] ?? false})) AS ${identifier(name)}`,
  );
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
    overdue: sql`length(models) != 1 OR first_arrival > received_at + ${MATCH_WAIT}`,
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
  const arrivals = sql`
    SELECT id_high, id_low, argMin(received_at, (${PRECEDENCE})) AS shown_arrival
    FROM ${deliveriesOf(snapshot, outcomes)} GROUP BY id_high, id_low`;
  return grouped(sql`(SELECT * FROM ${outcomes} LEFT JOIN (${arrivals}) USING (id_high, id_low))`, {
    events: sql`true`,
    unmatched: sql`shown_arrival = 0`,
    overdue: sql`shown_arrival = 0 OR shown_arrival > received_at + ${MATCH_WAIT}`,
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
      SELECT ${SHARED_COLUMNS}, sign, ${CONTENT_HASH} AS content, ${ID_HIGH} AS id_high, ${ID_LOW} AS id_low
      FROM ${rows}`,
  );
  const winners = sql`
    SELECT id_high, id_low, argMin(content, (${PRECEDENCE}))
    FROM ${deliveriesOf(snapshot, copies)} GROUP BY id_high, id_low`;
  return grouped(
    copies,
    { duplicates: sql`true`, conflicts: sql`(id_high, id_low, content) NOT IN (${winners})` },
    sql`sign`,
  );
};

export function countRejected(quarantined: Sql): Sql {
  const rows = sql`(
    SELECT event_type AS type, received_at, app_version, platform, '' AS surface, '' AS model_version, '' AS action,
      0 AS schema_version, splitByChar(' ', toString(producer))[1] AS producer
    FROM ${quarantined})`;
  return grouped(rows, { rejected: sql`true` });
}
