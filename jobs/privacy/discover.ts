import { identifier, type Sql, sql, unionAll } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import type { HashUser } from "../../lib/events/user-hash.ts";
import {
  EVENT_MARKS,
  EVENT_TRAITS,
  hasOtherOwner,
  isTheirs,
  markOf,
  namesThem,
  type Persons,
} from "../../lib/store/marks.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { allPlaces, type Place } from "./places.ts";

/** A query that gives the `mark` of each user. The ids go in as data, which no query log keeps. */
export async function marksOfUsers(db: Db, hashUser: HashUser, ids: readonly (string | number)[]): Promise<Sql> {
  const users = await db.stage("users", sql`SELECT '' AS id LIMIT 0`);
  await db.insert(users, toJsonLines(ids.map((id) => ({ id: hashUser(id) }))));
  return sql`SELECT DISTINCT ${markOf("user", sql`id`)} AS mark FROM ${users}`;
}

const { session, request, own } = EVENT_MARKS;

/** The marks that the persons' rows bear. Only a row that names them says that its session is theirs. */
function marksBorne(places: Place[], persons: Persons): Sql {
  const rows = places.map(
    ({ table, traits, sure = traits }) => sql`
      SELECT if(${namesThem(sure, persons)}, ${sure.sessions}, []) AS _sessions, ${sure.links} AS _links
      FROM ${identifier(table)} WHERE ${isTheirs(sure, persons)}`,
  );
  return sql`
    SELECT mark, if(max(has(_sessions, mark)), ${persons.until}, ${FAR_FUTURE}) AS until
    FROM (${unionAll(rows)}) ARRAY JOIN arrayConcat(_sessions, _links) AS mark
    WHERE mark != 0 AND mark NOT IN (${persons.marks}) GROUP BY mark`;
}

/**
 * Those of `marks` that another user bears too, as on a shared device, or a guest does, as with a cached request. Where
 * only the server names users, the one session in which a request was shown is the person's own.
 */
const sharedAmong = (marks: Sql, persons: Persons): Sql => sql`
  SELECT mark FROM (
    SELECT arrayJoin([${session}, ${request}, ${own}]) AS mark, ${hasOtherOwner(EVENT_TRAITS, persons)} AS is_other,
      type = 'impression' AND user_id != '' AS is_shown_to_user, if(user_id = '', ${session}, 0) AS guest
    FROM events)
  WHERE mark IN (SELECT mark FROM ${marks}) GROUP BY mark
  HAVING max(is_other) OR max(is_shown_to_user) + uniqExactIf(guest,
    guest != 0 AND guest NOT IN (${persons.marks}) AND guest NOT IN (SELECT mark FROM ${marks})) > 1`;

/**
 * Follows ids from the rows of some users to the rows that name no user: their sessions, requests and impressions.
 * `marks` is a query of those that are known. Gives the persons, and a table of `mark` and `until` for the new ones.
 */
export async function discover(db: Db, marks: Sql, until: number): Promise<{ persons: Persons; found: Sql }> {
  const known = await db.stage("known_marks", sql`SELECT mark FROM (${marks})`);
  const found = await db.stage("found_marks", sql`SELECT toUInt128(0) AS mark, toInt64(0) AS until LIMIT 0`);
  const shared = await db.stage("shared_marks", sql`SELECT toUInt128(0) AS mark LIMIT 0`);
  const persons = { marks: sql`SELECT mark FROM ${known}`, until };
  const places = (await allPlaces(db)).filter(({ leads }) => leads);
  for (;;) {
    const borne = await db.stage(
      "borne_marks",
      sql`SELECT * FROM (${marksBorne(places, persons)}) WHERE mark NOT IN (SELECT mark FROM ${shared})`,
    );
    if ((await db.rows(sql`SELECT 1 FROM ${borne} LIMIT 1`)).length === 0) return { persons, found };
    await db.run(sql`INSERT INTO ${shared} ${sharedAmong(borne, persons)}`);
    const theirs = sql`FROM ${borne} WHERE mark NOT IN (SELECT mark FROM ${shared})`;
    await db.run(sql`INSERT INTO ${found} SELECT mark, until ${theirs}`);
    await db.run(sql`INSERT INTO ${known} SELECT mark ${theirs}`);
  }
}
