import { isIn, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db, Store } from "../../lib/clickhouse/store.ts";
import { ID_HIGH, linkTarget } from "../../lib/store/hashes.ts";
import { listImports } from "../../lib/store/imports.ts";
import type { Expiry, ReadView } from "../../lib/store/read-view.ts";
import { countRows, deleteRows } from "../../lib/store/remove.ts";
import { countedUpTo } from "../health/advance.ts";

/** An index has no partitions, so a deletion rewrites all of it. That waits until this share of it has expired. */
const MAX_EXPIRED_SHARE = 0.05;

/** Deletes what the indexes of `events`, and the commit log, hold about expired batches. */
export async function trimIndexes(
  store: Store,
  db: Db,
  { withdrawn }: ReadView,
  { firstBatch, carriedOn }: Expiry,
): Promise<void> {
  const isExpired = sql`batch < ${firstBatch}`;
  async function trim(table: string, isStillNeeded: Sql): Promise<void> {
    const isUnneeded = sql`${isExpired} AND NOT ${isStillNeeded}`;
    if ((await countRows(db, table, isUnneeded)) > MAX_EXPIRED_SHARE * (await countRows(db, table, sql`true`)))
      await deleteRows(store, table, isUnneeded);
  }
  // Retained events, and those that the undoing of an import stored again, have their index rows under an old batch.
  const undoBatches = withdrawn.map(({ by }) => by);
  const isStoredAgain = sql`stored_on = ${carriedOn} OR ${isIn(sql`batch`, undoBatches)}`;
  // An imported file may be imported again at any time. Its events are still in the expired aggregate state, so they
  // must still be recognised as duplicates.
  const expiredImports = (await listImports(db)).flatMap(({ id, undone }) => (undone || id >= firstBatch ? [] : id));
  const isImported = isIn(sql`batch`, expiredImports);
  const target = linkTarget(sql`if(type = 'prediction', request_id, impression_id)`);

  await deleteRows(store, "displaced", isExpired);
  await trim("deliveries", sql`(${isImported} OR id_high IN (SELECT ${ID_HIGH} FROM events WHERE ${isStoredAgain}))`);
  await trim("links", sql`target IN (SELECT ${target} FROM events WHERE ${isStoredAgain})`);
  // The health jobs read the commit log's entry at their cursor, so that entry stays.
  const counted = Math.min(await countedUpTo(db, "health_counts"), await countedUpTo(db, "health_fields"));
  const firstNeeded = Math.min(firstBatch, counted);
  await deleteRows(store, "ledger", sql`kind IN ('batch', 'batch_opened') AND number < ${firstNeeded}`);
}
