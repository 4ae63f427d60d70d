import { identifier, type Sql, sql, unionAll } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import { isPlaceholder } from "../../lib/events/placeholders.ts";
import type { HashUser } from "../../lib/events/user-hash.ts";
import { sentByPublicKey } from "../../lib/project/keyring.ts";
import { Refusal } from "../../lib/refusal.ts";
import {
  bearsAny,
  EVENT_MARKS,
  EVENT_TRAITS,
  hasOtherOwner,
  isTheirs,
  markOf,
  namesThem,
  type Persons,
  type Traits,
  whenever,
} from "../../lib/store/marks.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { allPlaces, type Leads } from "./places.ts";

// Finds a person's rows that name no user, in two steps:
//   1. The rows that name the person give their sessions, except those in which another user is named.
//   2. All rows found so far give request and event ids, except those that are also somebody else's. Those ids find
//      more rows, and this step repeats until it finds no new id.
// Anyone can send any id with a public key, so an id on a person's row is a claim, and is checked against other rows.

/** A query that gives the `mark` of each user. The ids go in as data, which no query log keeps. */
export async function marksOfUsers(db: Db, hashUser: HashUser, ids: readonly (string | number)[]): Promise<Sql> {
  const placeholder = ids.find(isPlaceholder);
  if (placeholder !== undefined)
    throw new Refusal("invalid", `${JSON.stringify(placeholder)} is a placeholder for a missing id, and names nobody.`);
  const users = await db.stage("users", sql`SELECT '' AS id LIMIT 0`);
  await db.insert(users, toJsonLines(ids.map((id) => ({ id: hashUser(id) }))));
  return sql`SELECT DISTINCT ${markOf("user", sql`id`)} AS mark FROM ${users}`;
}

const { session, request, own } = EVENT_MARKS;
const COLUMNS = sql`mark, until, position, erasure`;

/** Over a row that is theirs: the marks through which it is, which tie it to the requests that it falls under. */
export const ownerMarks = ({ people, links, sessions }: Traits, persons: Persons): Sql =>
  sql`if(${bearsAny(people, persons)}, ${people}, arrayConcat(${links}, ${sessions}))`;

interface LeadingTable extends Leads {
  table: Sql;
  traits: Traits;
}

async function leadingTables(db: Db, persons: Persons): Promise<LeadingTable[]> {
  const isPublic = await sentByPublicKey(db);
  return (await allPlaces(db)).flatMap(({ table, traits, sure = traits, leads }) => {
    const isEarlier = namesOrHasSession({ ...sure, time: sql`received_at + 1`, batch: sql`batch` }, persons);
    return leads ? { table: identifier(table), traits: sure, ...leads({ isPublic, isEarlier }) } : [];
  });
}

const namesOrHasSession = (traits: Traits, persons: Persons): Sql =>
  namesThem({ ...traits, people: sql`arrayConcat(${traits.people}, ${traits.sessions})` }, persons);

/** A table of tombstones for the persons' sessions. Each has the cutoffs of its user. */
export async function findSessions(db: Db, persons: Persons): Promise<Sql> {
  const rows = (await leadingTables(db, persons)).map(
    ({ table, traits, isHeeded }) => sql`
      SELECT DISTINCT ${traits.people} AS _users, ${traits.sessions} AS _sessions
      FROM ${table} WHERE ${namesThem(traits, persons)} AND ${isHeeded}`,
  );
  const borne = await db.stage(
    "borne_sessions",
    sql`
      SELECT DISTINCT session_mark, until, position, erasure
      FROM (SELECT arrayJoin(_users) AS mark, arrayJoin(_sessions) AS session_mark FROM (${unionAll(rows)}))
      JOIN ${persons.tombstones} USING mark WHERE session_mark != 0`,
  );
  const shared = [sql`events`, sql`copies`].map(
    (table) => sql`
      SELECT ${session} FROM ${table}
      WHERE ${session} IN (SELECT session_mark FROM ${borne}) AND ${hasOtherOwner(EVENT_TRAITS, persons)}`,
  );
  return db.stage(
    "own_sessions",
    sql`SELECT session_mark AS mark, until, position, erasure FROM ${borne} WHERE session_mark NOT IN (${unionAll(shared)})`,
  );
}

/** The request and event ids on the persons' rows, as `mark`, `erasure` and `is_vouched`. */
function idsBorne(tables: LeadingTable[], persons: Persons): Sql {
  const rows = tables.map(
    ({ table, traits, claimed, vouched, isHeeded }) => sql`
      SELECT ${ownerMarks(traits, persons)} AS _owners, if(${isHeeded}, ${claimed}, []) AS _claimed, ${vouched} AS _vouched
      FROM ${table} WHERE ${isTheirs(traits, persons)}`,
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
 * Those of the `borne` ids that are also somebody else's: another user bears them, or a guest does, as with a cached
 * request or a borrowed id. One guest is the person themselves if the id is vouched for and they were not shown that
 * request under their own name, as where only the backend names users.
 */
function sharedAmong(borne: Sql, persons: Persons): Sql {
  const isBorne = (mark: Sql, condition = sql`true`): Sql =>
    sql`${mark} IN (SELECT id_mark FROM ${borne} WHERE ${condition})`;
  const isOther = hasOtherOwner(EVENT_TRAITS, persons);
  return sql`
    SELECT mark FROM (
      SELECT arrayJoin([request_mark, own_mark]) AS mark, is_other,
        type = 'impression' AND is_theirs AND mark = request_mark AS is_shown_to_them,
        -- A prediction without a user or a session belongs to whoever its request belongs to.
        NOT is_theirs AND (type = 'impression' OR guest != 0 OR mark = own_mark) AS is_guest, guest
      FROM (
        SELECT type, ${request} AS request_mark, ${own} AS own_mark, ${session} AS guest, ${isOther} AS is_other,
          ${isTheirs(whenever(EVENT_TRAITS), persons)} AS is_theirs
        FROM events WHERE ${isBorne(request)} OR ${isBorne(own)}))
    WHERE ${isBorne(sql`mark`)} GROUP BY mark
    HAVING max(is_other)
      OR uniqExactIf(guest, is_guest) + (max(is_shown_to_them) OR NOT ${isBorne(sql`mark`, sql`is_vouched`)}) > 1
    UNION ALL
    SELECT ${own} FROM copies WHERE ${isBorne(own)} AND ${isOther}`;
}

/** Gives the persons with all their marks, and a table of the tombstones that are new. */
export async function discover(db: Db, given: Persons): Promise<{ persons: Persons; found: Sql }> {
  const known = await db.stage("known_marks", sql`SELECT ${COLUMNS} FROM ${given.tombstones}`);
  const found = await db.stage("found_marks", sql`SELECT ${COLUMNS} FROM ${known} LIMIT 0`);
  const shared = await db.stage("shared_marks", sql`SELECT mark FROM ${known} LIMIT 0`);
  const persons = { ...given, tombstones: known };
  const isNew = (mark: Sql): Sql => sql`(${mark}, erasure) NOT IN (SELECT mark, erasure FROM ${known})`;
  async function add(tombstones: Sql): Promise<void> {
    for (const table of [found, known]) await db.run(sql`INSERT INTO ${table} ${tombstones}`);
  }

  await add(sql`SELECT ${COLUMNS} FROM ${await findSessions(db, persons)} WHERE ${isNew(sql`mark`)}`);
  const tables = await leadingTables(db, persons);
  const isUnshared = sql`id_mark NOT IN (SELECT mark FROM ${shared})`;
  for (;;) {
    const borne = await db.stage(
      "borne_marks",
      sql`SELECT * FROM (${idsBorne(tables, persons)}) WHERE ${isNew(sql`id_mark`)} AND ${isUnshared}`,
    );
    if ((await db.rows(sql`SELECT 1 FROM ${borne} LIMIT 1`)).length === 0) return { persons, found };
    await db.run(sql`INSERT INTO ${shared} ${sharedAmong(borne, persons)}`);
    await add(sql`SELECT id_mark, ${FAR_FUTURE}, 0, erasure FROM ${borne} WHERE ${isUnshared}`);
  }
}
