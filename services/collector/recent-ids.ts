import { randomInt } from "node:crypto";
import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { committed, currentView } from "../../lib/store/read-view.ts";

/** At least this many of the latest ids are remembered, and at most twice as many. */
const GENERATION = 250_000;

/** Remembers an event's id, and says whether it was known. This only feeds the reply's counts: settling deduplicates. */
export type SeeId = (event: { type: string; id: string }) => boolean;

/** Random seeds keep a sender from choosing ids that collide in the hash table and make every lookup slow. */
const [LOW_SEED, HIGH_SEED] = [randomInt(2 ** 31), randomInt(2 ** 31)];

/** A 53-bit hash. It is never 0, which marks a free slot. */
function fingerprintOf(type: string, id: string): number {
  let [low, high] = [Math.imul(type.charCodeAt(0), 0x9e3779b1) ^ LOW_SEED, (id.length << 16) ^ HIGH_SEED];
  for (let at = 0; at < id.length; at++) {
    const code = id.charCodeAt(at);
    low = Math.imul(low ^ (low >>> 15) ^ code, 0x85ebca6b) + 1;
    high = Math.imul(high ^ (high >>> 13) ^ code, 0xc2b2ae35) + low;
  }
  return (high >>> 11) * 2 ** 32 + ((low ^ (low >>> 16)) >>> 0) || 1;
}

/** Linear probing: the slot that holds the fingerprint, or else the free slot where it belongs. */
function slotOf(table: Float64Array, fingerprint: number): number {
  let slot = (fingerprint >>> 0) % table.length;
  while (table[slot] !== 0 && table[slot] !== fingerprint) slot = (slot + 1) % table.length;
  return slot;
}

/**
 * Keeps fingerprints in two hash tables, and empties the older when the newer is full. A Set of this many strings would
 * take a sixth of the collector's time.
 */
export function createRecentIds(generation: number = GENERATION): SeeId {
  let [older, newer] = [new Float64Array(2 * generation + 1), new Float64Array(2 * generation + 1)];
  let size = 0;
  return ({ type, id }) => {
    const fingerprint = fingerprintOf(type, id);
    const slot = slotOf(newer, fingerprint);
    if (newer[slot] !== 0) return true;
    newer[slot] = fingerprint;
    const seen = older[slotOf(older, fingerprint)] !== 0;
    if (++size >= generation) [older, newer, size] = [newer, older.fill(0), 0];
    return seen;
  };
}

type Identity = Parameters<SeeId>[0];

export async function readLatestIds(db: Db): Promise<Identity[]> {
  // Read the inbox before `events`, so that a row which is settled between the two queries is not missed.
  const unsettled = await db.rows<Identity>(sql`
    SELECT type, id FROM inbox WHERE file = 0 AND type != 'rejected' ORDER BY received_at DESC LIMIT ${GENERATION}`);
  const lastDays = sql`${committed(await currentView(db))} AND stored_on >= (SELECT max(stored_on) FROM events) - 1`;
  const { first } = await db.one<{ first: number }>(sql`
    SELECT min(batch) AS first FROM (
      SELECT batch, sum(rows) OVER (ORDER BY batch DESC) - rows AS newer_rows
      FROM (SELECT batch, count() AS rows FROM events WHERE ${lastDays} GROUP BY batch))
    WHERE newer_rows < ${GENERATION}`);
  const settled = await db.rows<Identity>(sql`
    SELECT type, id FROM events WHERE ${lastDays} AND batch >= ${first} ORDER BY batch DESC, hour DESC LIMIT ${GENERATION}`);
  return settled.concat(unsettled);
}
