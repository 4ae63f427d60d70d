import { AS_ONE_BLOCK } from "../../lib/clickhouse/connection.ts";
import { type Relation, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { insertOnce } from "../../lib/store/commit-log.ts";
import { currentView, type ReadView } from "../../lib/store/read-view.ts";

// Applies an update to a health table exactly once. The table's cursor is one of its own rows, of the type `cursor`, so
// the changes and the new cursor are committed by one insert.

type HealthTable = "health_counts" | "health_fields";

export interface Step {
  db: Db;
  before: ReadView;
  now: ReadView;
  /** A temporary table in which the changes gather, until they are committed together. */
  changes: Relation;
}

export async function countedUpTo(db: Db, table: HealthTable): Promise<number> {
  const { counted } = await db.one<{ counted: number }>(sql`
    SELECT max(position) AS counted FROM ${tableNamed(table)} WHERE type = 'cursor'`);
  return counted;
}

/**
 * The version of the rules by which `health_counts` is counted. The cursor row keeps it in `schema_version`, so that it
 * is written in one insert with the counts and travels with them in a backup. Format 7 left it at 0.
 */
const COUNTING_RULES = 1;

const stageChanges = (db: Db, table: HealthTable): Promise<Relation> =>
  db.stage("changes", sql`SELECT * FROM ${tableNamed(table)} LIMIT 0`);

/** Writes the changes and the cursor in one atomic insert. Of two commits with the same name, only one takes effect. */
async function commit(
  { db, now, changes }: Step,
  table: HealthTable,
  name: string,
  isDone: () => Promise<boolean>,
): Promise<void> {
  await db.run(
    table === "health_counts"
      ? sql`INSERT INTO ${changes} (type, position, schema_version) VALUES ('cursor', ${now.position}, ${COUNTING_RULES})`
      : sql`INSERT INTO ${changes} (type, position) VALUES ('cursor', ${now.position})`,
  );
  await insertOnce(
    `${table}/${name}`,
    async () => (await isDone()) || undefined,
    (settings) =>
      db.run(sql`
        INSERT INTO ${tableNamed(table)} SELECT * FROM ${changes}
        SETTINGS ${settings}, deduplicate_insert_select = 'force_enable', ${AS_ONE_BLOCK}`),
  );
}

/** Corrects `health_counts`, exactly once, if it was counted by earlier rules. The cursor stays where it is. */
export async function convertCounts(db: Db, gather: (step: Step) => Promise<void>): Promise<void> {
  const readCursor = (): Promise<{ counted: number; rules: number }> =>
    db.one(sql`SELECT max(position) AS counted, max(schema_version) AS rules FROM health_counts WHERE type = 'cursor'`);
  const { counted, rules } = await readCursor();
  if (counted === 0 || rules >= COUNTING_RULES) return;
  const now = await currentView(db, counted);
  const step = { db, before: now, now, changes: await stageChanges(db, "health_counts") };
  await gather(step);
  await commit(step, "health_counts", `rules ${COUNTING_RULES}`, async () => (await readCursor()).rules > rules);
}

/** Adds to a table what the batches since its cursor changed, exactly once. */
export async function advance(db: Db, table: HealthTable, gather: (step: Step) => Promise<void>): Promise<void> {
  const now = await currentView(db);
  for (let counted = await countedUpTo(db, table); counted < now.position; counted = await countedUpTo(db, table)) {
    await db.withScope(async () => {
      const step = { db, before: await currentView(db, counted), now, changes: await stageChanges(db, table) };
      await gather(step);
      await commit(step, table, String(counted), async () => (await countedUpTo(db, table)) > counted);
    });
  }
}
