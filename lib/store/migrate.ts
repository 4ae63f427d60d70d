import { type Migration, readMigrations } from "../../schemas/index.ts";
import { Sql, sql } from "../clickhouse/sql.ts";
import { type Db, type Store, toJsonLines } from "../clickhouse/store.ts";
import { UserError } from "../user-error.ts";
import { checkTopology, defineTable } from "./topology.ts";

/** The format of release 0.1.0, commit 74432ae, which converts older stores and backups. */
const OLDEST_FORMAT = 7;

/** A store's format is the number of its last migration. This gives the format that this release writes. */
export const newestFormat = (migrations: Migration[] = readMigrations()): number =>
  Math.max(...migrations.map((migration) => migration.number));

export function refuseNewerFormat(what: string, stored: number, known: number = newestFormat()): void {
  if (stored <= known) return;
  throw new UserError(
    "conflict",
    `This ${what} was written by a newer Joinery (format ${stored}; this release reads up to ${known}). Upgrade Joinery.`,
  );
}

export function refuseOlderFormat(what: "store" | "backup", stored: number): void {
  if (stored >= OLDEST_FORMAT) return;
  const remedy = what === "store" ? "Open it once with" : "Restore it, and take a new backup, with";
  throw new UserError(
    "conflict",
    `This ${what} has format ${stored}, and this release reads format ${OLDEST_FORMAT} and later. ` +
      `${remedy} commit 74432ae (release 0.1.0) first. See "Upgrading" in docs/operations.md.`,
  );
}

/**
 * A new store whose first migrations were interrupted has a low format too, and must be finished. The commit log tells
 * the two apart: it is empty until a release has run all its migrations and written the store's identity.
 */
async function refuseOlderStore(db: Db): Promise<void> {
  const tables = await db.column<string>(sql`SELECT name FROM system.tables WHERE database = currentDatabase()`);
  if (!tables.includes("ledger") || !tables.includes("migrations")) return;
  // The commit log is read first, because another process may finish a new store between the two reads.
  if ((await db.rows(sql`SELECT 1 FROM ledger LIMIT 1`)).length === 0) return;
  const [format] = await db.column<number>(sql`SELECT number FROM migrations ORDER BY number DESC LIMIT 1`);
  if (format !== undefined) refuseOlderFormat("store", format);
}

/** Applies the missing migrations. Every statement can be run twice, so one that was interrupted is simply run again. */
export async function migrate(store: Store, migrations: Migration[] = readMigrations()): Promise<void> {
  await store.use("schema", refuseOlderStore);
  await checkTopology(store);
  const applied = await store.use("schema", async (db) => {
    await db.run(sql`
      CREATE TABLE IF NOT EXISTS migrations (number UInt32, name String, applied_at DateTime('UTC') DEFAULT now())
      ENGINE = MergeTree ORDER BY number
      SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1`);
    return db.column<number>(sql`SELECT number FROM migrations`);
  });
  refuseNewerFormat("store", Math.max(0, ...applied), newestFormat(migrations));
  for (const { number, name, statements } of migrations) {
    if (applied.includes(number)) continue;
    for (const statement of statements) await defineTable(store, new Sql(statement));
    await store.use("schema", (db) => db.insert("migrations", toJsonLines([{ number, name }])));
  }
}
