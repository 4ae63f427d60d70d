import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { IMPORT_PRODUCER, type ImportedLog } from "../../lib/store/imports.ts";
import { countByHour, planSlices, SLICE_ROWS, shardsBy } from "../../lib/store/slices.ts";
import { betweenHours, eventsOf, inHours, lastBatch } from "../../lib/store/snapshot.ts";
import { hourOf } from "../../lib/time/instant.ts";

/** What tells one showing of an item from another, whatever else is said of it. */
const SHOWING = sql`sipHash128(device_time, user_id, session_id, item_id)`;

/**
 * Counts the impressions that an import stored and that look like one which an earlier import had stored under another id.
 * A generated id covers every field, so a row gets a new one when a mapping or a later export adds a field to it.
 */
export async function countLookalikes(db: Db, batch: number, { from, latestEvent }: ImportedLog): Promise<number> {
  const snapshot = await lastBatch(db, batch);
  const impressions = eventsOf(snapshot, "impression", betweenHours(hourOf(from), hourOf(latestEvent)));
  const earlier = sql`(SELECT * FROM ${impressions} WHERE batch < ${batch} AND producer = ${IMPORT_PRODUCER})`;
  let total = 0;
  for (const { hours, shards } of planSlices(await countByHour(db, earlier), SLICE_ROWS)) {
    for (const shard of shardsBy(SHOWING, shards)) {
      const seen = await db.stage(
        "seen",
        sql`SELECT ${SHOWING} AS showing FROM ${earlier} WHERE ${inHours(hours)} AND ${shard}`,
      );
      const { count } = await db.one<{ count: number }>(sql`
        SELECT count() AS count FROM ${impressions}
        WHERE batch = ${batch} AND ${inHours(hours)} AND ${SHOWING} IN (SELECT showing FROM ${seen})`);
      total += count;
    }
  }
  return total;
}
