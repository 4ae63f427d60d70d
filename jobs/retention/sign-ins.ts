import { type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import { EVENT_SUBJECT_HASHES, EVENT_SUBJECTS, subjectHash } from "../../lib/erasure/subjects.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { findSessions } from "../privacy/sessions.ts";
import { expiringEvents, type Round } from "./round.ts";

/**
 * Erasure finds a guest's session through the events that name a user in it. Before those events expire, this adds the
 * user's hash to the `marks` of every row that has the session's hash. It uses erasure's own rule for whose a session
 * is.
 */
export async function withSignIns(round: Round, rows: Relation): Promise<Relation> {
  const { db } = round;
  const { owner } = EVENT_SUBJECTS;
  // `findSessions` reports sessions by erasure request, so each user gets a pretend request whose id is their hash.
  const tombstones = await db.stage(
    "signed_in",
    sql`
      SELECT DISTINCT ${subjectHash("user", owner)} AS mark, toInt64(${FAR_FUTURE - 1}) AS until, toUInt64(0) AS position,
        toString(mark) AS erasure
      FROM ${expiringEvents(round, ["impression", "prediction", "outcome", "attribute"])}
      WHERE ${owner} != '' AND ${EVENT_SUBJECT_HASHES.session} IN (SELECT arrayJoin(marks) FROM ${rows})`,
  );
  if ((await db.rows(sql`SELECT 1 FROM ${tombstones} LIMIT 1`)).length === 0) return rows;
  const { own } = await findSessions(db, { tombstones, now: FAR_FUTURE });
  const users = relation`
    SELECT mark AS session_mark, toUInt128(any(erasure)) AS user_mark FROM ${own}
    GROUP BY mark HAVING uniqExact(erasure) = 1`;
  return relation`
    SELECT * EXCEPT user_marks REPLACE (arrayDistinct(arrayConcat(marks, user_marks)) AS marks)
    FROM ${rows} LEFT JOIN (
      SELECT key, id, groupUniqArray(user_mark) AS user_marks
      FROM (SELECT key, id, arrayJoin(marks) AS session_mark FROM ${rows}) JOIN ${users} USING session_mark
      GROUP BY key, id)
    USING (key, id)`;
}
