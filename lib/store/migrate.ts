import { type Migration, readMigrations } from "../../schemas/index.ts";
import { Sql, sql } from "../clickhouse/sql.ts";
import { type Store, toJsonLines } from "../clickhouse/store.ts";
import { UserError } from "../user-error.ts";
import { checkTopology, defineTable } from "./topology.ts";

export const formatOf = (migrations: Migration[] = readMigrations()): number =>
  Math.max(...migrations.map((migration) => migration.number));

export function refuseNewerFormat(what: string, stored: number, known: number = formatOf()): void {
  if (stored <= known) return;
  throw new UserError(
    "conflict",
    `This ${what} was written by a newer Joinery (format ${stored}; this release reads up to ${known}). Upgrade Joinery.`,
  );
}

/** Every statement can be run twice, so a migration that was cut short is simply run again. */
export async function migrate(store: Store, migrations: Migration[] = readMigrations()): Promise<void> {
  await checkTopology(store);
  const applied = await store.use("schema", async (db) => {
    await db.run(sql`
      CREATE TABLE IF NOT EXISTS migrations (number UInt32, name String, applied_at DateTime('UTC') DEFAULT now())
      ENGINE = MergeTree ORDER BY number
      SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1`);
    return db.column<number>(sql`SELECT number FROM migrations`);
  });
  refuseNewerFormat("store", Math.max(0, ...applied), formatOf(migrations));
  for (const { number, name, statements } of migrations) {
    if (applied.includes(number)) continue;
    for (const statement of statements) await defineTable(store, new Sql(statement));
    await store.use("schema", (db) => db.insert("migrations", toJsonLines([{ number, name }])));
  }
}
