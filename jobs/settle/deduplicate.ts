import { type Relation, relation, type Sql, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { EVENT_COLUMNS } from "../../lib/store/event-columns.ts";
import { CONTENT_HASH, ID_HIGH, ID_LOW, linkTarget, PRECEDENCE } from "../../lib/store/hashes.ts";
import { committed, storageDay } from "../../lib/store/read-view.ts";
import type { Rewind } from "../../lib/store/timekeeper.ts";
import { HOUR } from "../../lib/time/duration.ts";
import type { OpenBatch } from "./batch.ts";
import { findErased } from "./erased.ts";
import { arrivedBy, latestArrival } from "./stamps.ts";

// Deduplication. The same event can be delivered many times: a client retries, Kafka redelivers, a file is imported again.
// Deliveries are not settled in the order in which they were received, and each must still be counted.
//
// Invariant: of all deliveries of a (type, id), readers see exactly one in `events`, the winner. It is the one that was
// received first, whatever the order of settling. The others are in `copies`, and `deliveries` indexes them all.
//
// Example, for one id:
//   batch 1 settles a delivery received at 10:05. It is the only one, so it goes to `events`.
//   batch 2 settles a retry received at 10:09. It loses, and goes to `copies`.
//   batch 3 settles one received at 10:01, from a slow collector. It wins and goes to `events`. Rows are never updated, so
//           the row of batch 1 is displaced: listed in `displaced`, which hides it from readers, and added to `copies`.

export interface Settled {
  /** Rows that became events. */
  events: number;
  duplicates: number;
  /** Rows that an earlier import had already brought. */
  repeated: number;
  /** Stored winners that a delivery which was received earlier has replaced. */
  displaced: number;
  /** Rows that were dropped, since they are of someone who was erased. */
  erased: number;
}

const HOUR_OF_EVENT = sql`toInt32(intDiv(event_time, ${HOUR}))`;

/** The few columns that decide between deliveries. `file` is 0 for a live event, or the number of its file in an import. */
function arrivalsIn(inbox: Relation): Sql {
  return sql`
    SELECT source, offset, file, type, received_at, open_ended, arrival_assumed,
      ${ID_HIGH} AS id_high, ${ID_LOW} AS id_low, ${CONTENT_HASH} AS content, ${HOUR_OF_EVENT} AS hour,
      type = 'prediction' OR impression_id != '' AS links,
      ${linkTarget(sql`if(type = 'prediction', request_id, impression_id)`)} AS target
    FROM ${inbox}`;
}

/**
 * Ranks all deliveries, old and new, of each id that has more than one.
 *
 * `is_repeat`: importing a file again must add nothing, not even duplicates. So identical deliveries are numbered (`nth`),
 * and a file's second identical row is a repeat only if the store or an earlier file already has a second one.
 *
 * `yields`: an imported row without `received_at` is assumed to have arrived on time. If the store knows that the same
 * content really came later, the imported row ranks last. Otherwise a backfill would show features a late event early.
 */
function rankContested(arrivals: Relation, known: Relation): Sql {
  const sameDelivery = sql`id_high, id_low, content, received_at`;
  return sql`
    WITH
      contested AS (
        SELECT id_high FROM ${known}
        UNION ALL
        SELECT id_high FROM ${arrivals} GROUP BY id_high HAVING count() > 1),
      contenders AS (
        SELECT ${sameDelivery}, hour, open_ended, yields AS yielded, nth AS stored_nth, batch,
          false AS is_new, false AS arrival_assumed, '' AS source, 0 AS offset, 0 AS file
        FROM ${known}
        UNION ALL
        SELECT ${sameDelivery}, hour, open_ended, false, 0, 0, true, arrival_assumed, toString(source), offset, file
        FROM ${arrivals} WHERE id_high IN contested),
      numbered AS (
        SELECT *,
          max(stored_nth) OVER (PARTITION BY ${sameDelivery}) AS stored,
          row_number() OVER (PARTITION BY ${sameDelivery}, is_new, file ORDER BY open_ended, offset)
            + if(file = 0, stored, 0) AS nth,
          yielded OR arrival_assumed AND received_at < minIf(received_at, NOT is_new AND NOT yielded)
            OVER (PARTITION BY id_high, id_low, content) AS yields
        FROM contenders)
    SELECT id_high, id_low, hour, is_new, source, offset, nth, yields,
      is_new AND file > 0 AND (nth <= stored OR row_number() OVER (
        PARTITION BY ${sameDelivery}, nth, file > 0 ORDER BY open_ended, file) > 1) AS is_repeat,
      row_number() OVER (
        PARTITION BY id_high, id_low ORDER BY ${PRECEDENCE}, open_ended, is_new, file, source, offset) = 1 AS wins,
      is_new AND wins AND countIf(NOT is_new) OVER (PARTITION BY id_high, id_low) > 0 AS displaces
    FROM numbered`;
}

/** Hides the stored winners that a new delivery has beaten. Each becomes a duplicate, unless the new one only repeats it. */
async function displace(db: Db, verdicts: Relation, { number, before }: OpenBatch, day: string): Promise<void> {
  const winners = relation`SELECT id_high, id_low FROM ${verdicts} WHERE displaces`;
  const repeats = relation`SELECT id_high, id_low FROM ${verdicts} WHERE displaces AND is_repeat`;
  const hours = sql`hour IN (SELECT hour FROM ${verdicts} WHERE (id_high, id_low) IN ${winners})`;
  const isLost = sql`
    ${hours} AND (${ID_HIGH}, ${ID_LOW}) IN ${winners} AND ${committed(before)}
      AND (type, id, batch) NOT IN (SELECT type, id, row_batch FROM displaced WHERE ${hours} AND ${committed(before)})`;
  await db.run(sql`
    INSERT INTO displaced (batch, type, hour, id, row_batch) SELECT ${number}, type, hour, id, batch FROM events
    WHERE ${isLost}`);
  await db.run(sql`
    INSERT INTO copies (batch, stored_on, type, hour, ${EVENT_COLUMNS})
    SELECT ${number}, ${day}, type, hour, ${EVENT_COLUMNS} FROM events WHERE ${isLost}
      AND (${ID_HIGH}, ${ID_LOW}) NOT IN ${repeats}`);
}

function quarantineFrom(inbox: Relation, condition: Sql, batch: number, day: string): Sql {
  const text = (name: string): Sql => sql`JSONExtractString(rejection, ${name})`;
  return sql`
    INSERT INTO quarantine (batch, stored_on, id, received_at, producer, event_type, event_id, app_version, platform,
      code, field, message, schema_owner, stripped, replayable, correction, payload)
    SELECT ${batch}, ${day}, id, received_at, producer, ${text("event_type")}, ${text("event_id")},
      ${text("app_version")}, ${text("platform")}, ${text("code")}, ${text("field")}, ${text("message")},
      ${text("schema_owner")}, JSONExtractBool(rejection, 'stripped'), JSONExtractBool(rejection, 'replayable'),
      JSONExtractInt(rejection, 'correction'), ${text("payload")}
    FROM ${inbox} WHERE ${condition}`;
}

interface Counts extends Omit<Settled, "erased"> {
  rejected: number;
  links: number;
}

/** What becomes of the arrivals. The conditions are over their `source` and `offset`. */
interface Winners {
  count: Counts;
  isLoser: Sql;
  isDuplicate: Sql;
  /** The arrivals, with `yields` and `nth`. */
  numbered: Relation;
  verdicts?: Relation;
}

/** Most batches hold no id twice and none that the store has, and then nothing needs ranking. */
async function findWinners(db: Db, arrivals: Relation, { before }: OpenBatch): Promise<Winners> {
  const known = await db.stage(
    "known",
    sql`SELECT * FROM deliveries PREWHERE id_high IN (SELECT id_high FROM ${arrivals}) WHERE ${committed(before)}`,
  );
  const { contested, ...count } = await db.one<Counts & { contested: number }>(sql`
    SELECT count() - uniqExact(id_high) + (SELECT count() FROM ${known}) AS contested, countIf(type != 'rejected') AS events,
      count() - events AS rejected, countIf(links) AS links, 0 AS duplicates, 0 AS repeated, 0 AS displaced
    FROM ${arrivals}`);
  if (contested === 0) {
    return {
      count,
      isLoser: sql`false`,
      isDuplicate: sql`false`,
      numbered: relation`SELECT *, false AS yields, 1 AS nth FROM ${arrivals}`,
    };
  }
  const verdicts = await db.stage("verdicts", rankContested(arrivals, known));
  const hasVerdict = (verdict: Sql): Sql =>
    sql`(source, offset) IN (SELECT source, offset FROM ${verdicts} WHERE is_new AND ${verdict})`;
  const isLoser = hasVerdict(sql`NOT wins`);
  const isDuplicate = sql`type != 'rejected' AND ${hasVerdict(sql`NOT wins AND NOT is_repeat`)}`;
  return {
    count: await db.one<Counts>(sql`
      SELECT countIf(type != 'rejected' AND NOT ${isLoser}) AS events, countIf(${isDuplicate}) AS duplicates,
        countIf(type != 'rejected' AND ${hasVerdict(sql`is_repeat`)}) AS repeated,
        countIf(type = 'rejected' AND NOT ${isLoser}) AS rejected, countIf(links) AS links,
        (SELECT countIf(displaces) FROM ${verdicts}) AS displaced
      FROM ${arrivals}`),
    isLoser,
    isDuplicate,
    verdicts,
    numbered: relation`
      SELECT * FROM ${arrivals} LEFT JOIN (SELECT source AS of_source, offset AS at_offset, yields, nth
      FROM ${verdicts} WHERE is_new)
      ON toString(source) = of_source AND offset = at_offset`,
  };
}

/**
 * Moves the `selected` rows of the inbox into the event tables. This is the only place that deduplicates. `latest` is
 * their latest `received_at`, if the caller knows it, and `rewind` the last time that the clock went back.
 */
export async function deduplicate(
  db: Db,
  selected: Sql,
  batch: OpenBatch,
  now: number,
  { latest = Infinity, rewind }: { latest?: number; rewind?: Rewind } = {},
): Promise<Settled> {
  const { number, before } = batch;
  const { isErased, erased } = before.erasedAt
    ? await findErased(db, selected, now)
    : { isErased: sql`false`, erased: 0 };
  const rows = relation`SELECT * FROM inbox WHERE ${selected} AND NOT ${isErased}`;
  const inbox = latest > latestArrival(now) ? arrivedBy(rows, now, rewind) : rows;
  const day = storageDay(before, now);
  const arrivals = await db.stage("arrivals", arrivalsIn(inbox));
  const { count, isLoser, isDuplicate, numbered, verdicts } = await findWinners(db, arrivals, batch);

  const store = (table: Relation, condition: Sql): Promise<void> =>
    db.run(sql`
      INSERT INTO ${table} (batch, stored_on, type, hour, ${EVENT_COLUMNS})
      SELECT ${number}, ${day}, toString(type), ${HOUR_OF_EVENT}, ${EVENT_COLUMNS}
      FROM ${inbox} WHERE ${condition}`);
  if (count.events) await store(tableNamed("events"), sql`type != 'rejected' AND NOT ${isLoser}`);
  if (count.duplicates) await store(tableNamed("copies"), isDuplicate);
  if (verdicts && count.displaced) await displace(db, verdicts, batch, day);
  if (count.rejected) await db.run(quarantineFrom(inbox, sql`type = 'rejected' AND NOT ${isLoser}`, number, day));
  if (count.links) {
    await db.run(sql`
      INSERT INTO links (type, target, hour, batch)
      SELECT DISTINCT toString(type), target, hour, ${number} FROM ${arrivals} WHERE links`);
  }
  // A live rejection has a random id, which nothing will look up.
  await db.run(sql`
    INSERT INTO deliveries (id_high, id_low, content, received_at, hour, open_ended, yields, nth, batch)
    SELECT id_high, id_low, content, received_at, hour, open_ended, yields, greatest(nth, 1), ${number}
    FROM ${numbered} WHERE type != 'rejected' OR file > 0`);
  return { ...count, erased };
}
