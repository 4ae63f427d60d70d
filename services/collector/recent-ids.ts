import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { committed, lastBatch } from "../../lib/store/snapshot.ts";

/** At least this many of the latest ids are remembered, and at most twice as many. */
const GENERATION = 250_000;

/** Remembers an event, and says whether it was remembered already. It shapes only the reply: the store dedupes. */
export type SeeId = (event: { type: string; id: string }) => boolean;

export function createRecentIds(generation: number = GENERATION): SeeId {
  let older = new Set<string>();
  let newer = new Set<string>();
  return ({ type, id }) => {
    const key = type.charAt(0) + id;
    const { size } = newer;
    const seen = newer.add(key).size === size || older.has(key);
    if (newer.size >= generation) [older, newer] = [newer, new Set()];
    return seen;
  };
}

type Identity = Parameters<SeeId>[0];

export async function readLatestIds(db: Db): Promise<Identity[]> {
  // The inbox first, since rows leave it only after they are settled.
  const unsettled = await db.rows<Identity>(sql`
    SELECT type, id FROM inbox WHERE file = 0 AND type != 'rejected' ORDER BY received_at DESC LIMIT ${GENERATION}`);
  const lastDays = sql`${committed(await lastBatch(db))} AND stored_on >= (SELECT max(stored_on) FROM events) - 1`;
  const { first } = await db.one<{ first: number }>(sql`
    SELECT min(batch) AS first FROM (
      SELECT batch, sum(rows) OVER (ORDER BY batch DESC) - rows AS newer_rows
      FROM (SELECT batch, count() AS rows FROM events WHERE ${lastDays} GROUP BY batch))
    WHERE newer_rows < ${GENERATION}`);
  const settled = await db.rows<Identity>(sql`
    SELECT type, id FROM events WHERE ${lastDays} AND batch >= ${first} ORDER BY batch DESC, hour DESC LIMIT ${GENERATION}`);
  return settled.concat(unsettled);
}
