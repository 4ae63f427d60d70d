import { type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Project } from "../../lib/project/project.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { CONTENT_HASH, ID_HIGH, ID_LOW, linkTarget } from "../../lib/store/hashes.ts";
import { IMPORT_PRODUCER } from "../../lib/store/imports.ts";
import { type BatchRecord, committed, eventsOf, type ReadView, storageDay } from "../../lib/store/read-view.ts";
import type { Rewind } from "../../lib/store/timekeeper.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import { inBatch, type OpenBatch } from "./batch.ts";
import { correctedEventTime, latestArrival, withColumns } from "./stamps.ts";

// What was stored while the clock was ahead lies in the future once the clock is put right, and no reader would see it.
// It is stored again with corrected times, by batches that hide the old rows, so that every reader switches at once.

/** The step back of the clock, which says which stored times may be wrong. */
type ClockStep = Rewind & { now: number };
/** `by` is how far the clock was ahead. */
type Correction = ClockStep & { by: number };

/** The true time of a stamp that may be wrong. */
const corrected = (stamp: Sql, { wrongFrom, by, earliest, now }: Correction): Sql =>
  sql`toInt64(if(${stamp} >= ${wrongFrom}, least(greatest(${stamp} - ${by}, ${earliest}), ${now}), ${stamp}))`;

const isWrong = (stamp: Sql, { wrongFrom, position, now }: ClockStep): Sql =>
  sql`(${stamp} >= ${wrongFrom} AND (batch <= ${position ?? 0} OR ${stamp} > ${latestArrival(now)}))`;

/** Imported events are left out: their times come from a file, and not from our clock. `restampLoad` corrects loads. */
const wronglyStamped = (view: ReadView, step: ClockStep): Relation => relation`
  SELECT * FROM ${eventsOf(view, EVENT_TYPES)}
  WHERE (${isWrong(sql`received_at`, step)}
    AND producer != ${IMPORT_PRODUCER}) OR ${isWrong(sql`replayed_at`, step)}`;

const wrongLoads = (view: ReadView, step: ClockStep): Relation =>
  relation`SELECT * FROM loads WHERE ${isWrong(sql`known_at`, step)} AND ${committed(view)}`;

function restamped(events: Relation, { number, before }: OpenBatch, correction: Correction): Relation {
  const receivedAt = corrected(sql`received_at`, correction);
  const eventTime = correctedEventTime(receivedAt);
  return withColumns(events, {
    batch: sql`toUInt64(${number})`,
    stored_on: sql`toDate(${storageDay(before, correction.now)})`,
    hour: sql`toInt32(intDiv(${eventTime}, ${HOUR}))`,
    event_time: eventTime,
    received_at: receivedAt,
    replayed_at: corrected(sql`replayed_at`, correction),
  });
}

async function restampEvents(db: Db, batch: OpenBatch, correction: Correction): Promise<Partial<BatchRecord>> {
  const { number, before } = batch;
  const wrong = wronglyStamped(before, correction);
  if ((await db.rows(sql`SELECT 1 FROM ${wrong} LIMIT 1`)).length === 0) return {};
  await db.run(sql`INSERT INTO events SELECT * FROM ${restamped(wrong, batch, correction)}`);
  await db.run(sql`
    INSERT INTO displaced (batch, type, hour, id, row_batch) SELECT ${number}, type, hour, id, batch FROM ${wrong}`);
  const isRestamped = sql`batch = ${number}`;
  await db.run(sql`
    INSERT INTO deliveries (id_high, id_low, content, received_at, hour, open_ended, yields, nth, batch)
    SELECT ${ID_HIGH}, ${ID_LOW}, ${CONTENT_HASH}, received_at, hour, open_ended, false, 1, batch FROM events
    WHERE ${isRestamped}`);
  await db.run(sql`
    INSERT INTO links (type, target, hour, batch)
    SELECT DISTINCT toString(type), ${linkTarget(sql`if(type = 'prediction', request_id, impression_id)`)}, hour, batch
    FROM events WHERE ${isRestamped} AND (type = 'prediction' OR impression_id != '')`);
  return { displacements: true };
}

/** A load's events are found by its batch, so each load moves to a batch of its own, and the old one is withdrawn. */
async function restampLoad(
  db: Db,
  batch: OpenBatch,
  old: number,
  correction: Correction,
): Promise<Partial<BatchRecord>> {
  const { number, before } = batch;
  if (before.abandoned.includes(old)) return {};
  const knownAt = corrected(sql`known_at`, correction);
  const dateOf = (date: Sql): Sql =>
    correctedEventTime(knownAt, { event_time: date, device_time: date, received_at: sql`known_at` });
  const load = withColumns(relation`SELECT * FROM loads WHERE batch = ${old}`, {
    batch: sql`toUInt64(${number})`,
    known_at: knownAt,
    as_of: dateOf(sql`as_of`),
    dated: dateOf(sql`dated`),
    oldest: sql`oldest - dated + ${dateOf(sql`dated`)}`,
  });
  await db.run(sql`INSERT INTO loads SELECT * FROM ${load}`);
  await db.run(sql`
    INSERT INTO events SELECT * FROM ${restamped(relation`SELECT * FROM events WHERE batch = ${old}`, batch, correction)}`);
  return { abandoned: [...before.abandoned, old], withdrawn: [...before.withdrawn, { batch: old, by: number }] };
}

async function latestStamp(db: Db, view: ReadView, step: ClockStep): Promise<number> {
  const { latest } = await db.one<{ latest: number }>(sql`
    SELECT max(stamp) AS latest FROM (
      SELECT ${KNOWN_AT} AS stamp FROM ${wronglyStamped(view, step)}
      UNION ALL
      SELECT known_at FROM ${wrongLoads(view, step)})`);
  return latest;
}

/** Corrects the store if time has gone back since that was last done. The caller holds the `settle` mutex. */
export async function restampIfRewound(
  { store, steady, clock }: Project,
  db: Db,
  last: BatchRecord & ReadView,
): Promise<BatchRecord & ReadView> {
  // A return of the wall clock is noticed only when the time is read.
  clock();
  // An empty store has nothing to correct, and must stay empty for a restore.
  if (!steady.rewind() || steady.rewind()?.id === last.rewind || last.position === 0) return last;
  await steady.sync();
  const rewind = steady.rewind();
  if (!rewind || rewind.id === last.rewind) return last;
  const step = { ...rewind, now: clock() };
  const correction = { ...step, by: rewind.by ?? (await latestStamp(db, last, step)) - step.now };
  const loads = await db.column<number>(sql`SELECT batch FROM ${wrongLoads(last, step)} ORDER BY batch`);
  for (const old of loads) await inBatch(store, db, (batch) => restampLoad(db, batch, old, correction));
  return inBatch(store, db, async (batch) =>
    batch.before.rewind === rewind.id ? {} : { ...(await restampEvents(db, batch, correction)), rewind: rewind.id },
  );
}
