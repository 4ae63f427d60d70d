import { type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { eventsOf, inHours } from "../../lib/store/read-view.ts";
import { HOUR, parseDuration } from "../../lib/time/duration.ts";
import type { JoinContext } from "./context.ts";

/** Whose activity keeps an impression's session alive: its user's, or without one only its own outcomes. */
export const ACTOR = sql`if(user_id != '', concat('user ', user_id), concat('impression ', id))`;

/** The times at which the actors of `pairs` were active. An outcome without a user counts for the actor of its impression. */
async function activityOf({ db, view }: JoinContext, pairs: Relation, sessionMax: number): Promise<Sql> {
  const hours = await db.column<number>(sql`
    SELECT DISTINCT arrayJoin(range(intDiv(shown_at - ${sessionMax}, ${HOUR}), intDiv(acted_at, ${HOUR}) + 1))
    FROM ${pairs}`);
  const isWanted = sql`${ACTOR} IN (SELECT actor FROM ${pairs})`;
  const outcomes = eventsOf(view, "outcome", inHours(hours));
  const shown = await db.stage(
    "actors_impressions",
    sql`
      SELECT id AS shown_id, user_id AS shown_user, event_time AS shown_at, ${ACTOR} AS actor
      FROM ${eventsOf(view, "impression", inHours(hours))} WHERE ${isWanted}`,
  );
  return sql`
    SELECT actor, shown_at AS active_at FROM ${shown}
    UNION ALL
    SELECT ${ACTOR}, event_time FROM ${outcomes} WHERE user_id != '' AND ${isWanted}
    UNION ALL
    SELECT actor, event_time FROM ${outcomes} JOIN ${shown} ON impression_id = shown_id
    WHERE consent AND (user_id = '' OR shown_user = '') AND event_time BETWEEN shown_at AND shown_at + ${sessionMax}`;
}

/** Adds `unbroken` to staged pairs: the actor's activity between impression and outcome leaves no gap above `session_gap`. */
export async function withContinuity(join: JoinContext, pairs: Relation): Promise<Relation> {
  const { session } = join.definition;
  if (!session) return pairs;
  const [max, gap] = [parseDuration(session.max), parseDuration(session.gap)];
  const inDoubt = relation`
    SELECT * FROM ${pairs}
    WHERE (shown_session = '' OR acted_session = '') AND acted_at - shown_at > ${gap} AND acted_at - shown_at <= ${max}`;
  return relation`
    WITH
      activity AS (SELECT DISTINCT actor AS active_actor, active_at FROM (${await activityOf(join, inDoubt, max)})),
      pauses AS (
        SELECT *, active_at - lag(active_at) OVER (PARTITION BY active_actor ORDER BY active_at) > ${gap} AS resumes
        FROM activity),
      runs AS (
        SELECT active_actor, active_at,
          maxIf(active_at, resumes) OVER (PARTITION BY active_actor ORDER BY active_at) AS active_since
        FROM pauses)
    SELECT *, acted_at - shown_at <= ${gap} OR (acted_at - active_at <= ${gap} AND active_since <= shown_at) AS unbroken
    FROM ${pairs} ASOF LEFT JOIN runs ON actor = active_actor AND acted_at >= active_at`;
}
