import { type Relation, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { tombstonesOf } from "../../lib/erasure/receipts.ts";
import { EVENT_SUBJECTS, hasAnyTombstone, isTheirs, type Persons } from "../../lib/erasure/subjects.ts";
import { requestsWithPurge } from "../../lib/store/purges.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { discover } from "./discover.ts";

/** More ids than this are not kept in memory. */
const MAX_IDS = 500_000;

/** A table of the events through which the persons contribute to features. */
export async function stageTheirEvents(db: Db, persons: Persons): Promise<Relation> {
  const theirs = await db.stage("their_events", sql`SELECT * FROM events WHERE ${isTheirs(EVENT_SUBJECTS, persons)}`);
  // Somebody else's outcome may have taken its item or context from an impression of theirs.
  await db.run(sql`
    INSERT INTO ${theirs} SELECT * FROM events
    WHERE type = 'outcome' AND impression_id IN (SELECT id FROM ${theirs} WHERE type = 'impression')`);
  return theirs;
}

/** Whether an event that the online store has read may be one of some persons'. */
export type MayBeTheirs = (id: string, eventTime: number, receivedAt: number) => boolean;

/** Finds the events of the people of some pending requests. Gives nothing if they cannot all be known. */
export async function findTheirEvents(db: Db, requests: string[], now: number): Promise<MayBeTheirs | undefined> {
  const { persons } = await discover(db, { tombstones: tombstonesOf(requests), now });
  const ids = await db.column<string>(sql`
    SELECT DISTINCT id FROM (
      SELECT id FROM ${await stageTheirEvents(db, persons)}
      UNION ALL
      SELECT id FROM remains WHERE ${hasAnyTombstone(sql`marks`, persons)})
    LIMIT ${MAX_IDS + 1}`);
  const cutoffs = await db.column<number>(sql`
    SELECT DISTINCT until FROM ${tombstonesOf(requests)} WHERE until < ${FAR_FUTURE}`);
  // A pass notes its purge before it removes any event, so without one the search has seen them all.
  const purged = await requestsWithPurge(db, requests);
  if (ids.length > MAX_IDS || purged.length > 0) return undefined;
  const found = new Set(ids);
  // An event from before a request that arrived after it may have come too late for this search.
  return (id, eventTime, receivedAt) =>
    found.has(id) || cutoffs.some((cutoff) => eventTime <= cutoff && receivedAt > cutoff);
}
