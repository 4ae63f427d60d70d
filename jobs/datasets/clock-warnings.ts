import { sql } from "../../lib/clickhouse/sql.ts";
import { plural } from "../../lib/figures.ts";
import { IMPORT_PRODUCER } from "../../lib/store/imports.ts";
import { betweenHours, eventsOf } from "../../lib/store/read-view.ts";
import { describeLeap, HOW_TO_ACCEPT, type SureTime } from "../../lib/time/doubts.ts";
import { parseDuration } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import type { Leap } from "../../lib/time/leaps.ts";
import type { JoinContext } from "../join/context.ts";
import { maturesAt } from "../join/eligibility.ts";
import { longestWindow } from "../join/windows.ts";

/** Counts the live impressions that were still waiting for outcomes when Joinery stopped, and are mature in this build. */
async function countMaturedSince({ db, view, definition, cutoffs }: JoinContext, { from }: Leap): Promise<number> {
  const grace = Math.max(...Object.values(definition.labels).map((label) => parseDuration(label.grace)));
  const hours = betweenHours(hourOf(from - longestWindow(definition) - grace), hourOf(from));
  const { count } = await db.one<{ count: number }>(sql`
    SELECT count() AS count FROM ${eventsOf(view, "impression", hours)}
    WHERE producer != ${IMPORT_PRODUCER} AND received_at <= ${from}
      AND ${maturesAt(definition)} BETWEEN ${from + 1} AND ${cutoffs.asOf}`);
  return count;
}

/**
 * A manifest's warnings about a doubtful clock. A build that named its `as_of` was not held back, so it is not told
 * that it was.
 */
export async function findClockWarnings(join: JoinContext, sure: SureTime, hasOwnAsOf: boolean): Promise<string[]> {
  const { heldBecause, unconfirmedStop: stop } = sure;
  const warnings = heldBecause && !hasOwnAsOf ? [heldBecause] : [];
  const matured = stop ? await countMaturedSince(join, stop) : 0;
  if (stop && matured > 0) {
    warnings.push(
      `${plural(matured, "impression")} matured only because ${describeLeap(stop)}. ` +
        "If the clock is wrong, put it right and build again.",
    );
  }
  return warnings.map((warning) => `${warning} ${HOW_TO_ACCEPT}`);
}
