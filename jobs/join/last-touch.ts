import { type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { stageEach } from "../../lib/clickhouse/staging.ts";
import type { Definition, Label } from "../../lib/config/dataset.ts";
import { eventsOf, inHours } from "../../lib/store/read-view.ts";
import { inPieces } from "../../lib/store/slices.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { FAR_FUTURE, hourOf } from "../../lib/time/instant.ts";
import type { JoinContext } from "./context.ts";
import { isVisible } from "./eligibility.ts";
import { ACTED_COLUMNS, isInWindow, matches, pairUp } from "./labels.ts";
import { hoursAround } from "./periods.ts";
import { ACTOR, withContinuity } from "./sessions.ts";
import { hoursSpanned, windowLength } from "./windows.ts";

// Last-touch attribution: an outcome that names no impression goes to the latest visible impression of the same user and
// item before it, if it is inside that impression's window. The resulting pairs are called touches.

/** A condition on an outcome: last touch must find its impression. */
export const seeksImpression = (label: Label): Sql =>
  sql`(impression_id = '' AND user_id != '' AND item_id != '' AND ${matches(label)})`;

export const lastTouchLabels = (definition: Definition): Label[] =>
  Object.values(definition.labels).filter((label) => label.attribution === "last_touch");

/**
 * The groups that an impression (`shown`) is in, and those in which an outcome (`acted`) looks for the latest impression.
 * Under a session window, an outcome with a session looks in that session and among impressions without one. Any other
 * outcome looks among all impressions.
 */
function searchGroupsOf({ window }: Label): { shown: Sql; acted: Sql } {
  if (window !== "session") return { shown: sql`['all']`, acted: sql`['all']` };
  const own = sql`concat('session ', session_id)`;
  return { shown: sql`['all', ${own}]`, acted: sql`if(session_id = '', ['all'], [${own}, 'session '])` };
}

/** Gives each of some outcomes to one impression, or to none. */
async function attribute(join: JoinContext, label: Label, outcomes: Relation): Promise<Sql> {
  const { db, view, definition } = join;
  const groups = searchGroupsOf(label);
  const seeking = await db.stage(
    "seeking",
    sql`SELECT ${ACTED_COLUMNS}, user_id, item_id, arrayJoin(${groups.acted}) AS search_group FROM ${outcomes}`,
  );
  const hours = hoursAround(await db.column(sql`SELECT DISTINCT intDiv(acted_at, ${HOUR}) FROM ${seeking}`), {
    before: hoursSpanned(windowLength(label, definition)),
  });
  const nearest = await db.stage(
    "nearest",
    sql`
      SELECT * FROM ${seeking}
      ASOF JOIN (
        SELECT id AS shown_id, hour AS shown_hour, event_time AS shown_at, received_at AS shown_received_at,
          session_id AS shown_session, user_id AS shown_user, item_id AS shown_item, ${ACTOR} AS actor,
          arrayJoin(${groups.shown}) AS shown_group
        FROM ${eventsOf(view, "impression", inHours(hours))}
        WHERE (user_id, item_id) IN (SELECT user_id, item_id FROM ${seeking}) AND ${isVisible(definition)}
        ORDER BY shown_received_at DESC, shown_id DESC
        LIMIT 1 BY shown_user, shown_item, shown_group, shown_at)
      ON user_id = shown_user AND item_id = shown_item AND search_group = shown_group AND acted_at >= shown_at`,
  );
  const matchesEach = Object.values(definition.labels).map((other) => Number(other === label));
  return sql`
    SELECT shown_hour, shown_id, shown_at, shown_session, actor,
      acted_id, acted_at, acted_received_at, acted_session, value, true AS consent, ${matchesEach} AS matches_label,
      true AS is_touch
    FROM ${await withContinuity(join, nearest)}
    WHERE ${isInWindow(label, definition)}
    ORDER BY shown_at DESC, shown_received_at DESC, shown_id DESC
    LIMIT 1 BY acted_id`;
}

/**
 * Attributes the outcomes that may belong to impressions of `hours`. It is done once for a build, on disk: done for
 * each slice, every one would read all the impressions that could take an outcome from it.
 */
export async function stageTouches(
  join: JoinContext,
  hours: readonly number[],
  only = sql`true`,
): Promise<Relation | undefined> {
  const { db, view, definition, cutoffs, sliceRows } = join;
  const pieces: { label: Label; piece: Relation }[] = [];
  for (const label of lastTouchLabels(definition)) {
    const length = windowLength(label, definition);
    const closed = hours.filter((hour) => hour <= hourOf(cutoffs.asOf - length));
    const inWindow = eventsOf(view, "outcome", inHours(hoursAround(closed, { after: hoursSpanned(length) })));
    const outcomes = relation`SELECT * FROM ${inWindow} WHERE ${seeksImpression(label)} AND ${only}`;
    for (const piece of await inPieces(db, outcomes, sliceRows)) pieces.push({ label, piece });
  }
  return stageEach(
    db,
    "touches",
    pieces,
    ({ label, piece }) => attribute(join, label, piece),
    sql`MergeTree ORDER BY shown_hour`,
  );
}

export const touchesOf = (touches: Relation, hours: readonly number[], candidates: Relation): Sql => sql`
  SELECT * EXCEPT shown_hour FROM ${touches} WHERE ${inHours(hours, sql`shown_hour`)} AND shown_id IN (SELECT id FROM ${candidates})`;

/** The pairs of a few staged candidates, for a trace. Unlike a build, it includes those whose window is still open. */
export async function pairsOfSample(join: JoinContext, candidates: Relation): Promise<Relation> {
  const hours = await join.db.column<number>(sql`SELECT DISTINCT hour FROM ${candidates}`);
  const withAllWindowsClosed = { ...join, cutoffs: { ...join.cutoffs, asOf: FAR_FUTURE } };
  const touches = await stageTouches(
    withAllWindowsClosed,
    hours,
    sql`(user_id, item_id) IN (SELECT user_id, item_id FROM ${candidates})`,
  );
  return pairUp(join, candidates, touches && touchesOf(touches, hours, candidates));
}
