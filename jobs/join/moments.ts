import { type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import { eventsOf, inHours } from "../../lib/store/read-view.ts";
import type { JoinContext } from "./context.ts";
import { hoursAround } from "./periods.ts";
import { hoursSpanned } from "./windows.ts";

// An example's moment is when its item was chosen, and its features are read just before it. A prediction says when that
// was. Without one, the request's first impression does: the items of a request are ranked together, so a click on the
// first must not enter the features of one that is scrolled into view later.

/** Equal for the impressions of one request and user, or of one request and no user. */
export const REQUEST_KEY = sql`reinterpretAsUInt128(sipHash128(request_id, user_id))`;

/** For each candidate without a prediction: when its request was first shown, up to `session_max` before it. */
async function stageRequestStarts(
  { db, view, cutoffs }: JoinContext,
  candidates: Relation,
  predictions: Relation,
): Promise<Relation> {
  const unpredicted = await db.stage(
    "unpredicted",
    sql`
      SELECT id, hour, ${REQUEST_KEY} AS request_key, shown_at - ${cutoffs.sessionMax} AS earliest_start
      FROM ${candidates} WHERE request_id != '' AND id NOT IN (SELECT predicted_id FROM ${predictions})`,
  );
  const hours = hoursAround(await db.column(sql`SELECT DISTINCT hour FROM ${unpredicted}`), {
    before: hoursSpanned(cutoffs.sessionMax),
  });
  return db.stage(
    "request_starts",
    sql`
      SELECT id AS started_id, toNullable(sibling_at) AS request_started_at
      FROM ${unpredicted}
      ASOF JOIN (
        SELECT DISTINCT ${REQUEST_KEY} AS sibling_key, event_time AS sibling_at
        FROM ${eventsOf(view, "impression", inHours(hours))}
        WHERE request_id != '' AND sibling_key IN (SELECT request_key FROM ${unpredicted}))
      ON request_key = sibling_key AND earliest_start <= sibling_at`,
  );
}

/**
 * Adds `moment` to `examples`, which are some of the staged `candidates` with their labels and `predictions`. The moment is
 * never after the impression or its first outcome, so that nothing that followed from it enters its own features.
 */
export async function withMoments(
  join: JoinContext,
  examples: Relation,
  candidates: Relation,
  predictions: Relation,
): Promise<Relation> {
  const starts = await stageRequestStarts(join, candidates, predictions);
  return relation`
    SELECT * EXCEPT (started_id, request_started_at),
      least(shown_at, coalesce(predicted_at, request_started_at, shown_at), ifNull(first_acted_at, shown_at)) AS moment
    FROM ${examples} LEFT JOIN ${starts} ON id = started_id`;
}
