import { type Relation, type Sql, sql } from "./sql.ts";
import type { Db } from "./store.ts";

/** Stages the query that `prepare` gives, and drops the tables that `prepare` staged for that query to read. */
export function stagePrepared(
  db: Db,
  label: string,
  prepare: () => Promise<Sql>,
  engineOnDisk?: Sql,
): Promise<Relation> {
  const outer = db.currentScope();
  return db.withScope(async () => outer.adopt(await db.stage(label, await prepare(), engineOnDisk)));
}

/**
 * Gathers the rows of one query for each item in one table. What `prepare` stages for an item is dropped before the
 * next item, so memory does not grow with their number. Undefined if there are no items.
 */
export async function stageEach<Item>(
  db: Db,
  label: string,
  items: readonly Item[],
  prepare: (item: Item) => Promise<Sql>,
  engineOnDisk?: Sql,
): Promise<Relation | undefined> {
  const [first, ...rest] = items;
  if (first === undefined) return undefined;
  const table = await stagePrepared(db, label, () => prepare(first), engineOnDisk);
  for (const item of rest) await db.withScope(async () => db.run(sql`INSERT INTO ${table} ${await prepare(item)}`));
  return table;
}
