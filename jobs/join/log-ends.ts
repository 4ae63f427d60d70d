import { anyOf, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { sentByPublicKey } from "../../lib/project/keyring.ts";
import { IMPORT_PRODUCER, readImportedLogs } from "../../lib/store/imports.ts";
import { betweenHours, eventsOf, type Snapshot } from "../../lib/store/snapshot.ts";
import { DAY } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { joinPeriods, type Period } from "./periods.ts";

// An imported log says nothing of outcomes after its end, so an impression whose window passes that end has no label.
// Another import or live traffic carries the log on if it starts within a day of the end. The steps:
//
//   1. join the imports' periods across gaps of up to a day;
//   2. read the periods of live traffic just after each of those, and join them on in the same way;
//   3. an impression has its whole window if one of the resulting periods holds both its time and its window's end.

const LONGEST_GAP = DAY;

/**
 * The first and last live impression or outcome of each day that touches one of `periods`. Anyone can backdate an event
 * with a public key, so such an event shows that outcomes were being collected only if it arrived soon after its time.
 */
async function readLiveDays(db: Db, snapshot: Snapshot, periods: Period[]): Promise<Period[]> {
  const isPublic = await sentByPublicKey(db);
  const hours = anyOf(periods.map(({ from, to }) => betweenHours(hourOf(from), hourOf(to))));
  return db.rows(sql`
    SELECT min(event_time) AS "from", max(event_time) AS "to"
    FROM ${eventsOf(snapshot, ["impression", "outcome"], hours)}
    WHERE producer != ${IMPORT_PRODUCER}
      AND (NOT ${isPublic} OR received_at - event_time <= ${LONGEST_GAP})
    GROUP BY intDiv(hour, 24)`);
}

/**
 * The periods that imported logs cover, once they are carried on. Each stops `window` after its last imported event at
 * the latest: no label needs more, and the result then stays the same while live traffic goes on.
 */
export async function readLogPeriods(db: Db, snapshot: Snapshot, window: number): Promise<Period[]> {
  const imported = joinPeriods(await readImportedLogs(db, snapshot), LONGEST_GAP);
  const waiting = imported
    .filter(({ parts }) => parts.some(({ openEnded }) => openEnded))
    .map(({ from, to, parts }) => ({
      from,
      to,
      needed: parts.reduce((latest, { latestEvent }) => Math.max(latest, latestEvent), from) + window,
    }));
  if (waiting.length === 0) return [];
  const live = await readLiveDays(
    db,
    snapshot,
    waiting.map(({ to, needed }) => ({ from: to, to: needed + LONGEST_GAP })),
  );
  const carriedOn = joinPeriods<Period>([...imported, ...live], LONGEST_GAP);
  return waiting.map(({ from, to, needed }) => ({
    from,
    to: Math.min(needed, carriedOn.find((period) => period.to >= to)?.to ?? to),
  }));
}

/** Over the columns of an impression: its log ends less than `window` after it. */
export const isCutShort = (logs: readonly Period[], window: number): Sql =>
  sql`(open_ended AND NOT ${anyOf(logs.map(({ from, to }) => sql`event_time BETWEEN ${from} AND ${to - window}`))})`;

/** Covers the times of impressions that are cut short by only one of two sets of periods. */
export function periodsThatDiffer(before: readonly Period[], after: readonly Period[], window: number): Period[] {
  const gained = (own: readonly Period[], other: readonly Period[]): Period[] => {
    const otherEnds = new Map(other.map(({ from, to }) => [from, to]));
    return own.flatMap(({ from, to }) => {
      const otherEnd = otherEnds.get(from) ?? from;
      return to > otherEnd ? { from: otherEnd - window, to: to - window } : [];
    });
  };
  return [...gained(before, after), ...gained(after, before)];
}
