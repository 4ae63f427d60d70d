import { isIn, type Relation, relation, sql, tableNamed, unionAll } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import {
  EVENT_SUBJECT_HASHES,
  EVENT_SUBJECTS,
  hasOtherOwner,
  namesThem,
  type Persons,
} from "../../lib/erasure/subjects.ts";
import { leadingTables } from "../../lib/erasure/tables.ts";
import { DAY } from "../../lib/time/duration.ts";

// Decides which sessions are a person's. An event that names the person in a session is a claim to the guest events of
// that session. A real sign-in and a made-up claim look alike, and leaving a person's data is worse than removing a
// guest's, so a claim holds unless there is evidence against it.

/**
 * A claim is belated if it arrives after the session's guest events began, or over a day after they ended. A device
 * delivers its events in order, so a real person makes only a few such claims in one request, or on one day.
 */
const MAX_BELATED_CLAIMS = 20;

export interface Sessions {
  /** A table of tombstones for the persons' sessions. Each has the cutoffs of its user's tombstone. */
  own: Relation;
  /** A subquery of `erasure` and `sessions`: how many sessions were spared because the claims to them were too many. */
  doubted: Relation;
}

/** A table of each user's `mark` and `session_mark`, with the `claimed_at` of the first claim. See `Leads.claimedAt`. */
async function stageClaims(db: Db, persons: Persons): Promise<Relation> {
  const rows = (await leadingTables(db, persons)).map(
    ({ table, subjects, isFollowed, claimedAt }) => sql`
      SELECT DISTINCT ${subjects.people} AS _users, ${subjects.sessions} AS _sessions,
        CAST(${claimedAt ?? null}, 'Nullable(Int64)') AS _claimed_at
      FROM ${table} WHERE ${namesThem(subjects, persons)} AND ${isFollowed}`,
  );
  return db.stage(
    "session_claims",
    sql`
      SELECT mark, session_mark, ifNull(min(_claimed_at), 0) AS claimed_at
      FROM (SELECT arrayJoin(_users) AS mark, arrayJoin(_sessions) AS session_mark, _claimed_at FROM (${unionAll(rows)}))
      WHERE session_mark != 0 GROUP BY mark, session_mark`,
  );
}

/** The sessions of the requests in `searched` are not looked for again. */
export async function findSessions(db: Db, persons: Persons, searched: readonly string[] = []): Promise<Sessions> {
  const claims = await stageClaims(db, persons);
  const { session } = EVENT_SUBJECT_HASHES;
  const events = [tableNamed("events"), tableNamed("copies")].map(
    (table) => sql`
      SELECT ${session} AS session_mark, received_at, ${EVENT_SUBJECTS.owner} = '' AS is_guest,
        ${hasOtherOwner(EVENT_SUBJECTS, persons)} AS is_other
      FROM ${table} WHERE ${session} IN (SELECT session_mark FROM ${claims})`,
  );
  const judged = await db.stage(
    "judged_claims",
    sql`
      SELECT mark, session_mark,
        is_after_start AND countIf(is_after_start) OVER (PARTITION BY mark, claimed_at) > ${MAX_BELATED_CLAIMS}
        OR is_after_end AND countIf(is_after_end) OVER (PARTITION BY mark, intDiv(claimed_at, ${DAY})) > ${MAX_BELATED_CLAIMS}
          AS is_doubted
      FROM (
        SELECT mark, session_mark, claimed_at, has_guest AND claimed_at > first_guest_at AS is_after_start,
          has_guest AND claimed_at > last_guest_at + ${DAY} AS is_after_end
        FROM ${claims} LEFT JOIN (
          SELECT session_mark, max(is_other) AS has_other_user, max(is_guest) AS has_guest,
            minIf(received_at, is_guest) AS first_guest_at, maxIf(received_at, is_guest) AS last_guest_at
          FROM (${unionAll(events)}) GROUP BY session_mark)
        USING session_mark WHERE NOT has_other_user)`,
  );
  const requested = relation`
    SELECT * FROM ${judged} JOIN ${persons.tombstones} USING mark WHERE NOT ${isIn(sql`erasure`, searched)}`;
  return {
    own: await db.stage(
      "own_sessions",
      sql`SELECT DISTINCT session_mark AS mark, until, position, erasure
      FROM (SELECT * EXCEPT mark FROM ${requested} WHERE NOT is_doubted)`,
    ),
    doubted: relation`SELECT erasure, uniqExact(session_mark) AS sessions FROM ${requested}
      WHERE is_doubted GROUP BY erasure`,
  };
}
