import { type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { BY_SETTLING, ERASURES, newRequest } from "../../lib/erasure/receipts.ts";
import { EVENT_SUBJECT_HASHES, INBOX_SUBJECTS, isAhead, subjectHash } from "../../lib/erasure/subjects.ts";
import { sentByPublicKey } from "../../lib/project/keyring.ts";
import { hoursOfIds, ID_HIGH, linkTarget } from "../../lib/store/hashes.ts";
import { inHours } from "../../lib/store/read-view.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";

// Settling drops an arrival that would bring back what was erased:
//   - it names an erased user, or names no user and is in an erased session, and happened before that erasure;
//   - it is a retry of an erased event, or a prediction for an erased request;
//   - it is an outcome of an impression that was erased, or that is dropped now.
// An arrival that names another user is never dropped, nor is an outcome whose impression is somebody else's.

/**
 * A tombstone that is dated ahead of `now` would drop what its person does until that date. So it is passed over, and
 * gets a second one, dated by the last event that was stored before the request under a clock that was not ahead. The
 * first stays, since it may be the present clock that is wrong.
 */
export async function correctTombstonesAhead(db: Db, tombstones: Relation, now: number): Promise<boolean> {
  const ahead = await db.stage(
    "tombstones_ahead",
    sql`
      SELECT mark, erasure, max(position) AS last_batch FROM ${tombstones}
      GROUP BY mark, erasure HAVING min(${isAhead(now)})`,
  );
  const positions = await db.column<number>(sql`SELECT DISTINCT last_batch FROM ${ahead}`);
  for (const position of positions) {
    const { until } = await db.one<{ until: number }>(sql`
      SELECT max(received_at) AS until FROM deliveries WHERE batch <= ${position} AND received_at < ${now}`);
    // All of those requests at once, so that the search above is not repeated for each session.
    await db.run(sql`
      INSERT INTO tombstones (mark, until, position, erasure)
      SELECT DISTINCT mark, ${until}, position, erasure FROM (
        SELECT * FROM tombstones
        WHERE erasure IN (SELECT erasure FROM ${ahead}) AND position = ${position} AND ${isAhead(now)})`);
  }
  return positions.length > 0;
}

/** Gives a table of the tombstones in force for the marks of the `marked` arrivals, unless there are none. */
async function stageTombstones(db: Db, marked: Relation, now: number): Promise<Relation | undefined> {
  // The table is probed, since it may hold far more marks than memory.
  const probe = sql`
    SELECT mark, until, position, erasure FROM tombstones
    WHERE until >= 0 AND mark IN (SELECT arrayJoin(arrayConcat(people, links, sessions)) FROM ${marked})`;
  let found = await db.stage("tombstones", probe);
  const { rows, ahead } = await db.one<{ rows: number; ahead: number }>(
    sql`SELECT count() AS rows, countIf(${isAhead(now)}) AS ahead FROM ${found}`,
  );
  if (ahead && (await correctTombstonesAhead(db, found, now))) found = await db.stage("tombstones", probe);
  return rows ? relation`SELECT * FROM ${found} WHERE NOT ${isAhead(now)}` : undefined;
}

/** Gives a table of the arrivals that are dropped for what they say of themselves, and not for their impression. */
async function stageDropped(db: Db, marked: Relation, tombstones: Relation): Promise<Relation> {
  const isErased = (mark: Sql): Sql => sql`${mark} IN (SELECT mark FROM ${tombstones})`;
  const bearsErased = (marks: Sql): Sql => sql`arrayExists(one_mark -> ${isErased(sql`one_mark`)}, ${marks})`;
  const mayBeTheirs = sql`(owner = 0 OR ${isErased(sql`owner`)})`;
  const isPast = sql`(source, offset) IN (
    SELECT source, offset FROM (SELECT *, arrayJoin(arrayConcat(people, sessions)) AS mark FROM ${marked})
    JOIN ${tombstones} USING mark WHERE time <= until AND (has(people, mark) OR ${mayBeTheirs}))`;
  // The id of an impression that was only ever dropped is free for a guest's, and so is a request, which may be cached.
  const wasStored = sql`id_high IN (
    SELECT id_high FROM deliveries WHERE id_high IN (SELECT id_high FROM ${marked} WHERE ${isErased(sql`own`)}))`;
  const bearsMore = bearsErased(sql`arrayFilter(other -> other != own, arrayConcat(people, links, sessions))`);
  const isRetry = sql`${isErased(sql`own`)} AND (type != 'impression' OR ${wasStored} OR ${bearsMore})`;
  const isLinked = sql`type IN ('prediction', 'rejected') AND ${bearsErased(sql`links`)}`;
  return db.stage(
    "dropped",
    sql`SELECT * FROM ${marked} WHERE ${isPast} OR ${mayBeTheirs} AND (${isRetry} OR ${isLinked})`,
  );
}

/** Adds to `dropped` the outcomes of impressions that were erased or are dropped now, and sees to those of later batches. */
async function followImpressions(
  db: Db,
  marked: Relation,
  tombstones: Relation,
  dropped: Relation,
  now: number,
): Promise<void> {
  const erasedMarks = relation`SELECT mark FROM ${tombstones}`;
  const isKept = sql`(source, offset) NOT IN (SELECT source, offset FROM ${dropped})`;
  const ids = await db.stage(
    "erased_impressions",
    sql`
      SELECT id FROM ${dropped} WHERE type = 'impression'
      UNION ALL
      SELECT impression_id FROM ${marked} WHERE named IN ${erasedMarks}`,
  );
  const hours = await hoursOfIds(db, "impression", sql`SELECT id FROM ${ids}`);
  const taken = await db.stage(
    "taken_impressions",
    sql`
      SELECT id FROM events WHERE type = 'impression' AND ${inHours(hours)} AND id IN (SELECT id FROM ${ids})
      UNION ALL
      SELECT id FROM ${marked} WHERE type = 'impression' AND ${isKept} AND id IN (SELECT id FROM ${ids})`,
  );
  // An impression that comes only now, as from a phone that was offline, has outcomes that name nothing else.
  const late = await db.stage(
    "late_impressions",
    sql`
      SELECT own, id, is_public, received_at FROM ${dropped}
      WHERE type = 'impression' AND own NOT IN ${erasedMarks} AND id NOT IN (SELECT id FROM ${taken})`,
  );
  // Anyone can make up such an impression with a public key. It then takes only the outcomes that were sent with it.
  const trusted = relation`SELECT * FROM ${late} WHERE NOT is_public`;
  await db.run(sql`
    INSERT INTO ${dropped} SELECT * FROM ${marked}
    WHERE type = 'outcome' AND ${isKept} AND (owner = 0 OR owner IN ${erasedMarks})
      AND impression_id NOT IN (SELECT id FROM ${taken})
      AND (named IN ${erasedMarks} OR named IN (SELECT own FROM ${trusted})
        OR is_public AND (named, received_at) IN (SELECT own, received_at FROM ${late}))`);
  const stored = sql`
    SELECT 1 FROM links WHERE type = 'outcome' AND target IN (SELECT ${linkTarget(sql`id`)} FROM ${trusted}) LIMIT 1`;
  // Outcomes that came before it take another pass.
  const request = (await db.rows(stored)).length ? newRequest(0, BY_SETTLING, now) : undefined;
  await db.run(sql`
    INSERT INTO tombstones (mark, until, erasure) SELECT DISTINCT own, ${FAR_FUTURE}, ${request?.id ?? ""} FROM ${trusted}`);
  if (request) await ERASURES.write(db, [request]);
}

/** Those of the inbox's `rows` that would bring back what was erased, as a condition on them, and their number. */
export async function findErased(db: Db, rows: Sql, now: number): Promise<{ isErased: Sql; erased: number }> {
  const { owner, people, links, sessions, time } = INBOX_SUBJECTS;
  const marked = await db.stage(
    "marked",
    sql`
      SELECT source, offset, type, id, impression_id, producer, received_at, ${ID_HIGH} AS id_high, ${time} AS time,
        ${subjectHash("user", owner)} AS owner, ${people} AS people, ${links} AS links, ${sessions} AS sessions,
        ${EVENT_SUBJECT_HASHES.own} AS own, ${EVENT_SUBJECT_HASHES.named} AS named
      FROM inbox WHERE ${rows}`,
  );
  const tombstones = await stageTombstones(db, marked, now);
  if (!tombstones) return { isErased: sql`false`, erased: 0 };
  const arrivals = relation`SELECT *, ${await sentByPublicKey(db)} AS is_public FROM ${marked}`;
  const dropped = await stageDropped(db, arrivals, tombstones);
  await followImpressions(db, arrivals, tombstones, dropped, now);
  const { erased } = await db.one<{ erased: number }>(
    sql`SELECT countIf(type != 'rejected') AS erased FROM ${dropped}`,
  );
  return { isErased: sql`(source, offset) IN (SELECT source, offset FROM ${dropped})`, erased };
}
