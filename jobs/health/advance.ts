import { AS_ONE_BLOCK } from "../../lib/clickhouse/connection.ts";
import { identifier, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { insertOnce } from "../../lib/store/ledger.ts";
import { lastBatch, type Snapshot } from "../../lib/store/snapshot.ts";

type HealthTable = "health_counts" | "health_fields";

export interface Step {
  db: Db;
  before: Snapshot;
  now: Snapshot;
  /** Where the changes gather until they are committed together. */
  changes: Sql;
}

export async function countedUpTo(db: Db, table: HealthTable): Promise<number> {
  const { counted } = await db.one<{ counted: number }>(sql`
    SELECT max(position) AS counted FROM ${identifier(table)} WHERE type = 'cursor'`);
  return counted;
}

/** It is one atomic write, and of two steps from the same position only one is taken. */
async function commit({ db, before, now, changes }: Step, table: HealthTable): Promise<void> {
  await db.run(sql`INSERT INTO ${changes} (type, position) VALUES ('cursor', ${now.position})`);
  await insertOnce(
    `${table}/${before.position}`,
    async () => (await countedUpTo(db, table)) > before.position || undefined,
    (settings) =>
      db.run(sql`
        INSERT INTO ${identifier(table)} SELECT * FROM ${changes}
        SETTINGS ${settings}, deduplicate_insert_select = 'force_enable', ${AS_ONE_BLOCK}`),
  );
}

/** Adds to a table what the batches since its cursor changed, exactly once. */
export async function advance(db: Db, table: HealthTable, gather: (step: Step) => Promise<void>): Promise<void> {
  const now = await lastBatch(db);
  for (let counted = await countedUpTo(db, table); counted < now.position; counted = await countedUpTo(db, table)) {
    const changes = await db.stage("changes", sql`SELECT * FROM ${identifier(table)} LIMIT 0`);
    const step = { db, before: await lastBatch(db, counted), now, changes };
    await gather(step);
    await commit(step, table);
  }
}
