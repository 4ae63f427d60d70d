import { type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import { stagePrepared } from "../../lib/clickhouse/staging.ts";
import { fieldText } from "../../lib/events/where-sql.ts";
import { type Feature, isAttribute, withSubstitutes } from "../../lib/features/definition.ts";
import { checkpoint, type History, historyOf } from "../../lib/features/offline/history.ts";
import { valueName } from "../../lib/features/offline/values.ts";
import { sumOf } from "../../lib/groups.ts";
import { eventsOf, inHours } from "../../lib/store/read-view.ts";
import type { HourCount } from "../../lib/store/slices.ts";
import { HOUR, parseDuration } from "../../lib/time/duration.ts";
import type { JoinContext } from "./context.ts";

// Each slice scans a feature's whole checkpoint to find its own keys. If a checkpoint has many more keys than a slice has
// rows, a build's time would grow with slices times keys. So the history of the keys that the next several slices need is
// copied out once, and those slices read the copy.

/** Readies the features for a slice, and gives the histories to use in place of their own. Slices come in order. */
export type LookAhead = (hours: number[]) => Promise<Map<string, History>>;

/** For fewer slices the copy costs more than it saves, and for more their keys would take too much memory. */
const [FEWEST_SLICES, MAX_SLICES] = [4, 16];
/** A copy also holds the events of the hours between its slices, so it ends at a gap longer than this. */
const LONGEST_GAP_HOURS = 24;

/** The leading hours of `counts` that together have at most `most` rows, and no long gap. */
function nextHours(counts: HourCount[], most: number): HourCount[] {
  let rows = 0;
  const end = counts.findIndex((count, index) => {
    rows += count.rows;
    return rows > most || count.hour - (counts[index - 1] ?? count).hour > LONGEST_GAP_HOURS;
  });
  return end < 0 ? counts : counts.slice(0, end);
}

type Copy = History & { lastHour: number; table: Relation };

/** Copies the part of a history that has the keys that the impressions of `hours` have in `field`. */
async function copyOut(
  join: JoinContext,
  feature: Feature,
  field: string,
  hours: number[],
  from: number,
): Promise<Copy> {
  const whole = await historyOf(join, feature.source);
  const lastHour = Math.max(...hours);
  const until = (lastHour + 1) * HOUR - parseDuration(feature.delay);
  const shown = sql`SELECT cityHash64(${fieldText("impression", field)}) FROM ${eventsOf(join.view, "impression", inHours(hours))}`;
  const copy = await stagePrepared(
    join.db,
    `ahead_${valueName(feature)}`,
    async () => sql`SELECT * FROM ${await whole.between(from, until, sql`cityHash64(key) IN (${shown})`)}`,
    sql`MergeTree ORDER BY known_at`,
  );
  return {
    ...whole,
    lastHour,
    table: copy,
    between: async (first, last, keys) =>
      first < from
        ? whole.between(first, last, keys)
        : relation`SELECT * FROM ${copy} WHERE known_at < ${last} AND ${keys}`,
  };
}

/** `counts` are the hours to be built, in order. */
export function createLookAhead(join: JoinContext, features: readonly Feature[], counts: HourCount[]): LookAhead {
  const fewestRows = FEWEST_SLICES * join.sliceRows;
  const copies = new Map<string, Copy>();
  // A copy serves several slices, so it must outlast the scope of the slice that makes it.
  const buildScope = join.db.currentScope();
  return async (hours) => {
    const [first, last] = [Math.min(...hours), Math.max(...hours)];
    for (const feature of features.flatMap(withSubstitutes)) {
      const [{ source, key, delay }, name] = [feature, valueName(feature)];
      const earlier = copies.get(name);
      if (earlier && last <= earlier.lastHour) continue;
      copies.delete(name);
      if (earlier) await join.db.drop(earlier.table);
      // An hour early, since predictions put many moments a little before their impressions.
      const cut = (first - 1) * HOUR - parseDuration(delay);
      for (const attribute of key.filter(isAttribute)) await checkpoint(join, attribute, cut);
      const checkpointRows = await checkpoint(join, source, cut);
      const [field] = key;
      if (!isAttribute(source) || typeof field !== "string" || checkpointRows < fewestRows) continue;
      const ahead = nextHours(
        counts.filter(({ hour }) => hour >= first),
        Math.min(checkpointRows, MAX_SLICES * join.sliceRows),
      );
      const covered = ahead.map(({ hour }) => hour);
      if (sumOf(ahead, ({ rows }) => rows) < fewestRows || !covered.includes(last)) continue;
      const copy = await copyOut(join, feature, field, covered, cut);
      buildScope.adopt(copy.table);
      copies.set(name, copy);
    }
    return copies;
  };
}
