import { randomInt } from "node:crypto";
import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { committed, currentView } from "../../lib/store/read-view.ts";

/** At least this many of the latest ids are remembered, and at most twice as many. */
const GENERATION = 250_000;

/** Remembers an event, and says whether it was remembered already. It shapes only the reply: the store dedupes. */
export type SeeId = (event: { type: string; id: string }) => boolean;

/** Unknown to senders, who could otherwise choose ids that crowd one part of the table and make every probe long. */
const [LOW_SEED, HIGH_SEED] = [randomInt(2 ** 31), randomInt(2 ** 31)];

/** 53 bits, and never 0. */
function fingerprintOf(type: string, id: string): number {
  let [low, high] = [Math.imul(type.charCodeAt(0), 0x9e3779b1) ^ LOW_SEED, (id.length << 16) ^ HIGH_SEED];
  for (let at = 0; at < id.length; at++) {
    const code = id.charCodeAt(at);
    low = Math.imul(low ^ (low >>> 15) ^ code, 0x85ebca6b) + 1;
    high = Math.imul(high ^ (high >>> 13) ^ code, 0xc2b2ae35) + low;
  }
  return (high >>> 11) * 2 ** 32 + ((low ^ (low >>> 16)) >>> 0) || 1;
}

/** The slot that holds it, or else the free one where it belongs. */
function slotOf(table: Float64Array, fingerprint: number): number {
  let slot = (fingerprint >>> 0) % table.length;
  while (table[slot] !== 0 && table[slot] !== fingerprint) slot = (slot + 1) % table.length;
  return slot;
}

/** As fingerprints: a Set of that many strings took a sixth of the collector's time. */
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
  // The inbox first, since rows leave it only after they are settled.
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
