import { type Migration, readMigrations } from "../../schemas/index.ts";
import { Sql, sql } from "../clickhouse/sql.ts";
import { type Db, toJsonLines } from "../clickhouse/store.ts";
import { Refusal } from "../refusal.ts";

/** Every statement can be run twice, so a migration that was cut short is simply run again. */
export async function migrate(db: Db, migrations: Migration[] = readMigrations()): Promise<void> {
  await db.run(sql`
    CREATE TABLE IF NOT EXISTS migrations (number UInt32, name String, applied_at DateTime('UTC') DEFAULT now())
    ENGINE = MergeTree ORDER BY number
    SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1`);
  const applied = await db.column<number>(sql`SELECT number FROM migrations`);
  const stored = Math.max(0, ...applied);
  const known = Math.max(...migrations.map((migration) => migration.number));
  if (stored > known) {
    throw new Refusal(
      "conflict",
      `This store was written by a newer Joinery (format ${stored}; this release reads up to ${known}). Upgrade Joinery.`,
    );
  }
  for (const { number, name, statements } of migrations) {
    if (applied.includes(number)) continue;
    for (const statement of statements) await db.run(new Sql(statement));
    await db.insert("migrations", toJsonLines([{ number, name }]));
  }
}
