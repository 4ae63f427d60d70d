import { identifier, list, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { scoredItems, withModels } from "../../lib/predictions/match.ts";
import { CONTENT_HASH, ID_HIGH, ID_LOW, idHigh, idLow, PRECEDENCE } from "../../lib/store/hashes.ts";
import { committed, type ReadView } from "../../lib/store/read-view.ts";
import { withRecovery } from "../../lib/store/recoveries.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import { EVENT_TYPES, type EventType } from "../../schemas/index.ts";

// What a set of events contributes to `health_counts`, as one read view sees them.

export const DIMENSIONS = [
  "app_version",
  "platform",
  "surface",
  "model_version",
  "action",
  "schema_version",
  "producer",
] as const;
/**
 * Queries list these so that the sorting key can narrow the minutes. The empty type is for rejected events with none.
 */
export const COUNTED_TYPES = [...EVENT_TYPES, ""];
export const COUNTERS = [
  "events",
  "duplicates",
  "conflicts",
  "rejected",
  "recovered",
  "unmatched",
  "overdue",
  "without_id",
  "ambiguous",
  "placeholder_ids",
] as const;

/**
 * How long an outcome waits for its impression, and an impression for its prediction, before it is `overdue`. Stored
 * counts depend on it.
 */
export const MATCH_WAIT = 5 * MINUTE;

export type Dimension = (typeof DIMENSIONS)[number];
export type Count = (db: Db, view: ReadView, events: Relation) => Promise<Sql>;

const DIMENSION_COLUMNS = list(DIMENSIONS.map(identifier));
const SHARED_COLUMNS = sql`type, received_at, had_placeholder, ${DIMENSION_COLUMNS}`;

/** Sums rows into counters by type, minute and dimensions. `conditions` says which rows each counter counts. */
function grouped(rows: Relation, conditions: Partial<Record<(typeof COUNTERS)[number], Sql>>, weight = sql`1`): Sql {
  const counters = COUNTERS.map(
    (name) => sql`toInt64(sumIf(${weight}, ${conditions[name] ?? false})) AS ${identifier(name)}`,
  );
  return sql`
    SELECT toString(type) AS type, intDiv(received_at, ${MINUTE}) AS minute, ${DIMENSION_COLUMNS}, ${list(counters)}
    FROM ${rows} GROUP BY type, minute, ${DIMENSION_COLUMNS}`;
}

/** For each id of `staged`: `id_high`, `id_low`, and a `column` of its winning delivery under `name`. */
const winningDeliveries = (view: ReadView, staged: Relation, column: Sql, name: string): Relation => relation`
  SELECT id_high, id_low, argMin(${column}, (${PRECEDENCE})) AS ${identifier(name)}
  FROM deliveries PREWHERE id_high IN (SELECT id_high FROM ${staged}) WHERE ${committed(view)} GROUP BY id_high, id_low`;

const EACH_EVENT = { events: sql`true`, placeholder_ids: sql`had_placeholder` };

const countOnly: Count = async (_db, _view, events) => grouped(events, EACH_EVENT);

/** Joins staged rows to their predictions. Their `model_version` is then the one that an example would show. */
async function withJoinedModel(db: Db, view: ReadView, rows: Relation): Promise<Relation> {
  return relation`
    SELECT * REPLACE (if(model_version = '' AND length(models) = 1, models[1], toString(model_version)) AS model_version)
    FROM ${withModels(rows, await scoredItems(db, view, rows))}`;
}

const countImpressions: Count = async (db, view, events) => {
  const impressions = await db.stage(
    "counted",
    sql`SELECT ${SHARED_COLUMNS}, request_id, item_id, event_time AS shown_at FROM ${events}`,
  );
  return grouped(await withJoinedModel(db, view, impressions), {
    ...EACH_EVENT,
    unmatched: sql`length(models) != 1`,
    overdue: sql`length(models) != 1 OR first_arrival > received_at + ${MATCH_WAIT}`,
    without_id: sql`request_id = ''`,
    ambiguous: sql`length(models) > 1`,
  });
};

const countOutcomes: Count = async (db, view, events) => {
  const outcomes = await db.stage(
    "counted",
    sql`
      SELECT ${SHARED_COLUMNS}, impression_id = '' AS is_without_id,
        ${idHigh("impression", sql`impression_id`)} AS id_high, ${idLow("impression", sql`impression_id`)} AS id_low
      FROM ${events}`,
  );
  const arrivals = winningDeliveries(view, outcomes, sql`received_at`, "shown_arrival");
  return grouped(relation`SELECT * FROM ${outcomes} LEFT JOIN ${arrivals} USING (id_high, id_low)`, {
    ...EACH_EVENT,
    unmatched: sql`shown_arrival = 0`,
    overdue: sql`shown_arrival = 0 OR shown_arrival > received_at + ${MATCH_WAIT}`,
    without_id: sql`is_without_id`,
  });
};

export const COUNT_EVENTS: Record<EventType, Count> = {
  impression: countImpressions,
  prediction: countOnly,
  outcome: countOutcomes,
  attribute: countOnly,
};

/** A copy is a conflict if its content is not that of the copy that won. */
export const countCopies: Count = async (db, view, rows) => {
  const copies = await db.stage(
    "counted",
    sql`
      SELECT ${SHARED_COLUMNS}, sign, ${CONTENT_HASH} AS content, ${ID_HIGH} AS id_high, ${ID_LOW} AS id_low,
        if(type = 'impression', request_id, '') AS request_id, item_id, event_time AS shown_at
      FROM ${rows}`,
  );
  const winners = winningDeliveries(view, copies, sql`content`, "winning_content");
  return grouped(
    await withJoinedModel(db, view, copies),
    { duplicates: sql`true`, conflicts: sql`(id_high, id_low, content) NOT IN ${winners}` },
    sql`sign`,
  );
};

export const countRejected: Count = async (db, view, quarantined) => {
  const rejections = await db.stage(
    "counted",
    sql`SELECT batch, event_type, event_id, received_at, app_version, platform, producer FROM ${quarantined}`,
  );
  const rows = relation`
    SELECT event_type AS type, received_at, app_version, platform, '' AS surface, '' AS model_version, '' AS action,
      0 AS schema_version, splitByChar(' ', toString(producer))[1] AS producer, is_recovered
    FROM ${withRecovery(view, rejections)}`;
  return grouped(rows, { rejected: sql`true`, recovered: sql`is_recovered` });
};
