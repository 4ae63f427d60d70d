import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { CONTENT_HASH, idHigh, idLow, linkTarget } from "../../lib/store/hashes.ts";
import { committed } from "../../lib/store/snapshot.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { formatDay } from "../../lib/time/instant.ts";
import type { OpenBatch } from "./batch.ts";

export interface Settled {
  /** Rows that became events. */
  events: number;
  duplicates: number;
  /** Rows that an earlier import had already brought. */
  repeated: number;
  displaced: number;
}

const EVENT_COLUMNS = sql`
  id, event_time, device_time, received_at, producer, open_ended, schema_version, consent, user_id, session_id,
  app_version, platform, surface, locale, region, properties, item_id, position, request_id, model_version,
  experiments, propensity, visible_fraction, visible_ms, inputs, inputs_ref, shadow, candidate_items,
  candidate_scores, candidate_propensities, candidate_inputs, action, impression_id, value, entity, key, values`;

const ID_HIGH = idHigh(sql`type`, sql`id`);
const ID_LOW = idLow(sql`type`, sql`id`);
const HOUR_OF_EVENT = sql`toInt32(intDiv(event_time, ${HOUR}))`;

function arrivalsIn(rows: Sql): Sql {
  return sql`
    SELECT source, offset, file, type, received_at, open_ended,
      ${ID_HIGH} AS id_high, ${ID_LOW} AS id_low, ${CONTENT_HASH} AS content, ${HOUR_OF_EVENT} AS hour,
      type = 'prediction' OR impression_id != '' AS links,
      ${linkTarget(sql`if(type = 'prediction', request_id, impression_id)`)} AS target
    FROM inbox WHERE ${rows}`;
}

/**
 * Ranks all deliveries, old and new, of each id that has more than one. The one received first wins; equal
 * times are settled by content, so the winner does not depend on the order of arrival.
 *
 * An imported row is `repeated` when the same delivery is already there: the nth identical row of a file
 * repeats the nth that the store or an earlier file holds.
 */
function rankContested(arrivals: Sql, known: Sql): Sql {
  return sql`
    WITH
      contested AS (
        SELECT id_high FROM ${known}
        UNION ALL
        SELECT id_high FROM ${arrivals} GROUP BY id_high HAVING count() > 1),
      contenders AS (
        SELECT id_high, id_low, content, received_at, hour, open_ended, repeated, batch,
          false AS is_new, '' AS source, 0 AS offset, 0 AS file
        FROM ${known}
        UNION ALL
        SELECT id_high, id_low, content, received_at, hour, open_ended, false, 0, true, toString(source), offset, file
        FROM ${arrivals} WHERE id_high IN contested),
      numbered AS (
        SELECT *,
          countIf(NOT is_new AND NOT repeated) OVER (PARTITION BY id_high, id_low, content, received_at) AS stored,
          row_number() OVER (
            PARTITION BY id_high, id_low, content, received_at, file ORDER BY open_ended, offset) AS nth
        FROM contenders)
    SELECT id_high, id_low, hour, batch, is_new, source, offset,
      is_new AND file > 0 AND (nth <= stored OR row_number() OVER (
        PARTITION BY id_high, id_low, content, received_at, nth, file > 0 ORDER BY open_ended, file) > 1) AS is_repeat,
      row_number() OVER (PARTITION BY id_high, id_low
        ORDER BY received_at, content, open_ended, is_new, batch, file, source, offset) = 1 AS wins,
      NOT is_new AND row_number() OVER (PARTITION BY id_high, id_low
        ORDER BY is_new, received_at, content, open_ended, batch) = 1 AS held_the_place
    FROM numbered`;
}

/** Retires the stored winners that lost. Each becomes a duplicate, unless it lost to a repeat of itself. */
async function displace(db: Db, verdicts: Sql, batch: number, day: string): Promise<void> {
  const losers = sql`${verdicts} WHERE held_the_place AND NOT wins`;
  const lostRows = sql`
    events WHERE hour IN (SELECT hour FROM ${losers})
      AND (${ID_HIGH}, ${ID_LOW}, batch) IN (SELECT id_high, id_low, batch FROM ${losers})`;
  await db.run(sql`
    INSERT INTO displaced (batch, type, hour, id, row_batch) SELECT ${batch}, type, hour, id, batch FROM ${lostRows}`);
  await db.run(sql`
    INSERT INTO copies (batch, stored_on, type, hour, ${EVENT_COLUMNS})
    SELECT ${batch}, ${day}, type, hour, ${EVENT_COLUMNS} FROM ${lostRows}
      AND (${ID_HIGH}, ${ID_LOW}) NOT IN (SELECT id_high, id_low FROM ${verdicts} WHERE wins AND is_repeat)`);
}

function quarantineFrom(rows: Sql, batch: number, day: string): Sql {
  const text = (name: string): Sql => sql`JSONExtractString(rejection, ${name})`;
  return sql`
    INSERT INTO quarantine (batch, stored_on, id, received_at, producer, event_type, event_id, app_version, platform,
      code, field, message, schema_owner, stripped, payload)
    SELECT ${batch}, ${day}, id, received_at, producer, ${text("event_type")}, ${text("event_id")},
      ${text("app_version")}, ${text("platform")}, ${text("code")}, ${text("field")}, ${text("message")},
      ${text("schema_owner")}, JSONExtractBool(rejection, 'stripped'), ${text("payload")}
    FROM inbox WHERE ${rows}`;
}

/** Moves the inbox's `rows` into the event tables. This is the only place where copies are told apart. */
export async function deduplicate(db: Db, rows: Sql, { number, before }: OpenBatch, now: number): Promise<Settled> {
  const day = formatDay(now);
  const arrivals = await db.stage("arrivals", arrivalsIn(rows));
  const known = await db.stage(
    "known",
    sql`SELECT * FROM deliveries PREWHERE id_high IN (SELECT id_high FROM ${arrivals}) WHERE ${committed(before)}`,
  );
  const verdicts = await db.stage("verdicts", rankContested(arrivals, known));
  const judged = (verdict: Sql): Sql =>
    sql`(source, offset) IN (SELECT source, offset FROM ${verdicts} WHERE is_new AND ${verdict})`;
  const lost = judged(sql`NOT wins`);
  const copied = sql`type != 'rejected' AND ${judged(sql`NOT wins AND NOT is_repeat`)}`;
  const count = await db.one<Settled & { rejected: number; links: number }>(sql`
    SELECT countIf(type != 'rejected' AND NOT ${lost}) AS events, countIf(${copied}) AS duplicates,
      countIf(type != 'rejected' AND ${judged(sql`is_repeat`)}) AS repeated,
      countIf(type = 'rejected' AND NOT ${lost}) AS rejected, countIf(links) AS links,
      (SELECT countIf(held_the_place AND NOT wins) FROM ${verdicts}) AS displaced
    FROM ${arrivals}`);

  const store = (table: Sql, condition: Sql): Promise<void> =>
    db.run(sql`
      INSERT INTO ${table} (batch, stored_on, type, hour, ${EVENT_COLUMNS})
      SELECT ${number}, ${day}, toString(type), ${HOUR_OF_EVENT}, ${EVENT_COLUMNS}
      FROM inbox WHERE ${rows} AND ${condition}`);
  if (count.events) await store(sql`events`, sql`type != 'rejected' AND NOT ${lost}`);
  if (count.duplicates) await store(sql`copies`, copied);
  if (count.displaced) await displace(db, verdicts, number, day);
  if (count.rejected) await db.run(quarantineFrom(sql`${rows} AND type = 'rejected' AND NOT ${lost}`, number, day));
  if (count.links) {
    await db.run(sql`
      INSERT INTO links (type, target, hour, batch)
      SELECT DISTINCT toString(type), target, hour, ${number} FROM ${arrivals} WHERE links`);
  }
  await db.run(sql`
    INSERT INTO deliveries (id_high, id_low, content, received_at, hour, open_ended, repeated, batch)
    SELECT id_high, id_low, content, received_at, hour, open_ended, ${judged(sql`is_repeat`)}, ${number}
    FROM ${arrivals}`);
  return count;
}
