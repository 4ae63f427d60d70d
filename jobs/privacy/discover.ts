import { type Relation, type Sql, sql, unionAll } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import {
  EVENT_SUBJECT_HASHES,
  EVENT_SUBJECTS,
  hasAnyTombstone,
  hasOtherOwner,
  ignoringTime,
  isTheirs,
  type Persons,
  type SubjectColumns,
  subjectHash,
} from "../../lib/erasure/subjects.ts";
import { type LeadingTable, leadingTables } from "../../lib/erasure/tables.ts";
import { isPlaceholder } from "../../lib/events/placeholders.ts";
import type { HashUser } from "../../lib/events/user-hash.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import { findSessions } from "./sessions.ts";

// Finds a person's rows that name no user, in two steps:
//   1. The rows that name the person give their sessions, as `sessions.ts` decides.
//   2. All rows found so far give request and event ids, except those that are also somebody else's. Those ids find
//      more rows, and this step repeats until it finds no new id.
// Anyone can send any id with a public key, so an id on a person's row is a claim, and is checked against other rows.

/**
 * A query for the subject hash of each user, as `mark`. The ids are inserted as data, so that no query log keeps them.
 */
export async function subjectHashesOfUsers(
  db: Db,
  hashUser: HashUser,
  ids: readonly (string | number)[],
): Promise<Sql> {
  const placeholder = ids.find(isPlaceholder);
  if (placeholder !== undefined)
    throw new UserError(
      "invalid",
      `${JSON.stringify(placeholder)} is a placeholder for a missing id, and names nobody.`,
    );
  const users = await db.stage("users", sql`SELECT '' AS id LIMIT 0`);
  await db.insert(users, toJsonLines(ids.map((id) => ({ id: hashUser(id) }))));
  return sql`SELECT DISTINCT ${subjectHash("user", sql`id`)} AS mark FROM ${users}`;
}

const { session, request, own } = EVENT_SUBJECT_HASHES;
const COLUMNS = sql`mark, until, position, erasure`;

/**
 * For a row of the persons: the hashes that make it theirs. Their tombstones say which erasure requests it counts for.
 */
export const ownerHashes = ({ people, links, sessions }: SubjectColumns, persons: Persons): Sql =>
  sql`if(${hasAnyTombstone(people, persons)}, ${people}, arrayConcat(${links}, ${sessions}))`;

/** A query of the request and event ids on the persons' rows, as `id_mark`, `erasure` and `is_vouched`. */
function idsOnTheirRows(tables: LeadingTable[], persons: Persons): Sql {
  const rows = tables.map(
    ({ table, subjects, claimed, vouched, isFollowed }) => sql`
      SELECT ${ownerHashes(subjects, persons)} AS _owners, if(${isFollowed}, ${claimed}, []) AS _claimed, ${vouched} AS _vouched
      FROM ${table} WHERE ${isTheirs(subjects, persons)}`,
  );
  return sql`
    SELECT id_mark, erasure, max(has(_vouched, id_mark)) AS is_vouched
    FROM (
      SELECT arrayJoin(_owners) AS mark, arrayJoin(arrayConcat(_claimed, _vouched)) AS id_mark, _vouched
      FROM (${unionAll(rows)}))
    JOIN (SELECT DISTINCT mark, erasure FROM ${persons.tombstones}) USING mark
    WHERE id_mark != 0 GROUP BY id_mark, erasure`;
}

/**
 * The `candidates` that are also on the events of another user or of a guest, as with a cached request or a copied id.
 * There is one exception, for apps in which only the backend names users: if the backend vouches for the id, and the
 * person has no impression of that request under their own name, a single guest is taken to be the person.
 */
function sharedAmong(candidates: Relation, persons: Persons): Sql {
  const isCandidate = (mark: Sql, condition = sql`true`): Sql =>
    sql`${mark} IN (SELECT id_mark FROM ${candidates} WHERE ${condition})`;
  const isOther = hasOtherOwner(EVENT_SUBJECTS, persons);
  return sql`
    SELECT mark FROM (
      SELECT arrayJoin([request_mark, own_mark]) AS mark, is_other,
        type = 'impression' AND is_theirs AND mark = request_mark AS is_shown_to_them,
        -- A prediction without a user or a session belongs to whoever its request belongs to.
        NOT is_theirs AND (type = 'impression' OR guest != 0 OR mark = own_mark) AS is_guest, guest
      FROM (
        SELECT type, ${request} AS request_mark, ${own} AS own_mark, ${session} AS guest, ${isOther} AS is_other,
          ${isTheirs(ignoringTime(EVENT_SUBJECTS), persons)} AS is_theirs
        FROM events WHERE ${isCandidate(request)} OR ${isCandidate(own)}))
    WHERE ${isCandidate(sql`mark`)} GROUP BY mark
    HAVING max(is_other)
      OR uniqExactIf(guest, is_guest) + (max(is_shown_to_them) OR NOT ${isCandidate(sql`mark`, sql`is_vouched`)}) > 1
    UNION ALL
    SELECT ${own} FROM copies WHERE ${isCandidate(own)} AND (${isOther}
      -- A copy from another session than the stored event's is no retry: it is a guest's event whose id was taken first.
      OR ${session} != 0 AND NOT ${isTheirs(ignoringTime(EVENT_SUBJECTS), persons)}
        AND (${own}, ${session}) NOT IN (SELECT ${own}, ${session} FROM events WHERE ${isCandidate(own)}))`;
}

interface Discovery {
  /** The persons, with tombstones for their sessions, requests and events added. */
  persons: Persons;
  /** A table of the tombstones that were added. */
  found: Relation;
  /** As in `Sessions`. */
  doubted: Relation;
}

/** The sessions of the requests in `searched` are not looked for again. */
export async function discover(db: Db, given: Persons, searched: readonly string[] = []): Promise<Discovery> {
  const known = await db.stage("known_marks", sql`SELECT ${COLUMNS} FROM ${given.tombstones}`);
  const found = await db.stage("found_marks", sql`SELECT ${COLUMNS} FROM ${known} LIMIT 0`);
  const shared = await db.stage("shared_marks", sql`SELECT mark FROM ${known} LIMIT 0`);
  const persons = { ...given, tombstones: known };
  const isNew = (mark: Sql): Sql => sql`(${mark}, erasure) NOT IN (SELECT mark, erasure FROM ${known})`;
  async function add(tombstones: Sql): Promise<void> {
    for (const table of [found, known]) await db.run(sql`INSERT INTO ${table} ${tombstones}`);
  }

  const { own: sessions, doubted } = await findSessions(db, persons, searched);
  await add(sql`SELECT ${COLUMNS} FROM ${sessions} WHERE ${isNew(sql`mark`)}`);
  const tables = await leadingTables(db, persons);
  const isUnshared = sql`id_mark NOT IN (SELECT mark FROM ${shared})`;
  /** Gives whether the rows found so far had any new id. */
  async function followIds(): Promise<boolean> {
    const candidates = await db.stage(
      "candidate_ids",
      sql`SELECT * FROM (${idsOnTheirRows(tables, persons)}) WHERE ${isNew(sql`id_mark`)} AND ${isUnshared}`,
    );
    if ((await db.rows(sql`SELECT 1 FROM ${candidates} LIMIT 1`)).length === 0) return false;
    await db.run(sql`INSERT INTO ${shared} ${sharedAmong(candidates, persons)}`);
    await add(sql`SELECT id_mark, ${FAR_FUTURE}, 0, erasure FROM ${candidates} WHERE ${isUnshared}`);
    return true;
  }
  for (;;) if (!(await db.withScope(followIds))) return { persons, found, doubted };
}
