import { type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { BY_SETTLING, ERASURES, newRequest } from "../../lib/erasure/receipts.ts";
import { EVENT_SUBJECT_HASHES, INBOX_SUBJECTS, isAhead, subjectHash } from "../../lib/erasure/subjects.ts";
import { sentByPublicKey } from "../../lib/project/keyring.ts";
import { ID_HIGH, linkTarget } from "../../lib/store/hashes.ts";
import { hoursOfIds } from "../../lib/store/lookups.ts";
import { inHours } from "../../lib/store/read-view.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";

// Settling drops an arrival that would bring back what was erased:
//   - it names an erased user, or names no user and is in an erased session, and happened before that erasure;
//   - it is a retry of an erased event, or a prediction for an erased request;
//   - it is an outcome of an impression that was erased, or that is dropped now.
// An arrival that names another user is never dropped, nor is an outcome whose impression is somebody else's.
//
// A tombstone holds the hash of an erased id, in its column `mark`. Each arrival is compared by the hashes of its own ids.

/**
 * A tombstone written while the clock was ahead is dated in the future, and would drop its person's new events until then.
 * Settling ignores it, and this adds a corrected one, dated by the last believable arrival before the erasure was requested.
 * The original is kept, since it may be the present clock that is wrong. Says whether any was added.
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
    // Corrects every tombstone of these erasures, so that the query above is not repeated for each of their sessions.
    await db.run(sql`
      INSERT INTO tombstones (mark, until, position, erasure)
      SELECT DISTINCT mark, ${until}, position, erasure FROM (
        SELECT * FROM tombstones
        WHERE erasure IN (SELECT erasure FROM ${ahead}) AND position = ${position} AND ${isAhead(now)})`);
  }
  return positions.length > 0;
}

/** Gives a table of the tombstones in force that match any hash of the arrivals. Undefined if there are none. */
async function stageTombstones(db: Db, hashed: Relation, now: number): Promise<Relation | undefined> {
  // Only the arrivals' hashes are looked up, since all tombstones may not fit in memory.
  const probe = sql`
    SELECT mark, until, position, erasure FROM tombstones
    WHERE until >= 0 AND mark IN (SELECT arrayJoin(arrayConcat(people, links, sessions)) FROM ${hashed})`;
  let found = await db.stage("tombstones", probe);
  const { rows, ahead } = await db.one<{ rows: number; ahead: number }>(
    sql`SELECT count() AS rows, countIf(${isAhead(now)}) AS ahead FROM ${found}`,
  );
  if (ahead && (await correctTombstonesAhead(db, found, now))) found = await db.stage("tombstones", probe);
  return rows ? relation`SELECT * FROM ${found} WHERE NOT ${isAhead(now)}` : undefined;
}

/** Gives a table of the arrivals that are dropped because of their own ids. Outcomes that follow an impression come later. */
async function stageDropped(db: Db, hashed: Relation, tombstones: Relation): Promise<Relation> {
  const isErased = (hash: Sql): Sql => sql`${hash} IN (SELECT mark FROM ${tombstones})`;
  const hasErasedHash = (hashes: Sql): Sql => sql`arrayExists(one_hash -> ${isErased(sql`one_hash`)}, ${hashes})`;
  const isErasedOrAnonymous = sql`(owner = 0 OR ${isErased(sql`owner`)})`;
  const precedesErasure = sql`(source, offset) IN (
    SELECT source, offset FROM (SELECT *, arrayJoin(arrayConcat(people, sessions)) AS mark FROM ${hashed})
    JOIN ${tombstones} USING mark WHERE time <= until AND (has(people, mark) OR ${isErasedOrAnonymous}))`;
  // A guest's impression is kept if it only shares an id with an erased one that was never stored, or only shares a
  // request id, since a cached ranking is shown to many people.
  const wasStored = sql`id_high IN (
    SELECT id_high FROM deliveries WHERE id_high IN (SELECT id_high FROM ${hashed} WHERE ${isErased(sql`own`)}))`;
  const hasOtherErasedHash = hasErasedHash(
    sql`arrayFilter(other -> other != own, arrayConcat(people, links, sessions))`,
  );
  const isRetry = sql`${isErased(sql`own`)} AND (type != 'impression' OR ${wasStored} OR ${hasOtherErasedHash})`;
  const isLinked = sql`type IN ('prediction', 'rejected') AND ${hasErasedHash(sql`links`)}`;
  return db.stage(
    "dropped",
    sql`SELECT * FROM ${hashed} WHERE ${precedesErasure} OR ${isErasedOrAnonymous} AND (${isRetry} OR ${isLinked})`,
  );
}

/**
 * Adds to `dropped` the outcomes of impressions that were erased or are dropped now. It writes tombstones for the latter,
 * so that later batches drop their outcomes too.
 */
async function dropOutcomesOfErased(
  db: Db,
  hashed: Relation,
  tombstones: Relation,
  dropped: Relation,
  now: number,
): Promise<void> {
  const erasedHashes = relation`SELECT mark FROM ${tombstones}`;
  const isKept = sql`(source, offset) NOT IN (SELECT source, offset FROM ${dropped})`;
  const ids = await db.stage(
    "erased_impressions",
    sql`
      SELECT id FROM ${dropped} WHERE type = 'impression'
      UNION ALL
      SELECT impression_id FROM ${hashed} WHERE named IN ${erasedHashes}`,
  );
  const hours = await hoursOfIds(db, "impression", sql`SELECT id FROM ${ids}`);
  const inUse = await db.stage(
    "impressions_in_use",
    sql`
      SELECT id FROM events WHERE type = 'impression' AND ${inHours(hours)} AND id IN (SELECT id FROM ${ids})
      UNION ALL
      SELECT id FROM ${hashed} WHERE type = 'impression' AND ${isKept} AND id IN (SELECT id FROM ${ids})`,
  );
  // An erased person's impression may come only now, as from a phone that was offline. Its outcomes may name only its id.
  const late = await db.stage(
    "late_impressions",
    sql`
      SELECT own, id, is_public, received_at FROM ${dropped}
      WHERE type = 'impression' AND own NOT IN ${erasedHashes} AND id NOT IN (SELECT id FROM ${inUse})`,
  );
  // Anyone can make up such an impression with a public key. So one from such a key drops only the outcomes in its own request.
  const trusted = relation`SELECT * FROM ${late} WHERE NOT is_public`;
  await db.run(sql`
    INSERT INTO ${dropped} SELECT * FROM ${hashed}
    WHERE type = 'outcome' AND ${isKept} AND (owner = 0 OR owner IN ${erasedHashes})
      AND impression_id NOT IN (SELECT id FROM ${inUse})
      AND (named IN ${erasedHashes} OR named IN (SELECT own FROM ${trusted})
        OR is_public AND (named, received_at) IN (SELECT own, received_at FROM ${late}))`);
  const stored = sql`
    SELECT 1 FROM links WHERE type = 'outcome' AND target IN (SELECT ${linkTarget(sql`id`)} FROM ${trusted}) LIMIT 1`;
  // Outcomes that were stored before their impression came need another pass of erasure.
  const request = (await db.rows(stored)).length ? newRequest(0, BY_SETTLING, now) : undefined;
  await db.run(sql`
    INSERT INTO tombstones (mark, until, erasure) SELECT DISTINCT own, ${FAR_FUTURE}, ${request?.id ?? ""} FROM ${trusted}`);
  if (request) await ERASURES.write(db, [request]);
}

/** Those of the inbox's `rows` that would bring back what was erased, as a condition on them, and their number. */
export async function findErased(db: Db, rows: Sql, now: number): Promise<{ isErased: Sql; erased: number }> {
  const { owner, people, links, sessions, time } = INBOX_SUBJECTS;
  const hashed = await db.stage(
    "subjects",
    sql`
      SELECT source, offset, type, id, impression_id, producer, received_at, ${ID_HIGH} AS id_high, ${time} AS time,
        ${subjectHash("user", owner)} AS owner, ${people} AS people, ${links} AS links, ${sessions} AS sessions,
        ${EVENT_SUBJECT_HASHES.own} AS own, ${EVENT_SUBJECT_HASHES.named} AS named
      FROM inbox WHERE ${rows}`,
  );
  const tombstones = await stageTombstones(db, hashed, now);
  if (!tombstones) return { isErased: sql`false`, erased: 0 };
  const arrivals = relation`SELECT *, ${await sentByPublicKey(db)} AS is_public FROM ${hashed}`;
  const dropped = await stageDropped(db, arrivals, tombstones);
  await dropOutcomesOfErased(db, arrivals, tombstones, dropped, now);
  const { erased } = await db.one<{ erased: number }>(
    sql`SELECT countIf(type != 'rejected') AS erased FROM ${dropped}`,
  );
  return { isErased: sql`(source, offset) IN (SELECT source, offset FROM ${dropped})`, erased };
}
