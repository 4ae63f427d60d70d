import { anyOf, identifier, isIn, list, type Relation, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { LINKING_IDS, PLACEHOLDERS } from "../../lib/events/placeholders.ts";
import type { HashUser } from "../../lib/events/user-hash.ts";
import type { Project } from "../../lib/project/project.ts";
import type { BatchRecord, ReadView } from "../../lib/store/read-view.ts";
import { localTablesOf } from "../../lib/store/topology.ts";
import { inBatch } from "./batch.ts";

// Up to format 7, a placeholder such as "undefined" was stored as an id, and made strangers one person. This takes
// them out of such a store, once. It is not a migration, since it needs the secret and also follows a restore.

/** A text in every mix of upper and lower case. */
function spellingsOf(text: string): string[] {
  return [...text].reduce(
    (starts, letter) =>
      [...new Set([letter, letter.toUpperCase()])].flatMap((end) => starts.map((start) => start + end)),
    [""],
  );
}

/** Each placeholder as such a store holds it in place of a user. */
export const placeholderUsers = (hashUser: HashUser): string[] => PLACEHOLDERS.flatMap(spellingsOf).map(hashUser);

async function clearTable(db: Db, table: Relation, hashUser: HashUser): Promise<void> {
  const users = await db.column<string>(sql`
    SELECT DISTINCT user_id FROM ${table} WHERE ${isIn(sql`user_id`, placeholderUsers(hashUser))}`);
  const columns = LINKING_IDS.map((name) => ({
    column: identifier(name),
    isPlaceholder: name === "user_id" ? isIn(sql`user_id`, users) : isIn(sql`lower(${identifier(name)})`, PLACEHOLDERS),
  }));
  const hasAny = anyOf(columns.map(({ isPlaceholder }) => isPlaceholder));
  if ((await db.rows(sql`SELECT 1 FROM ${table} WHERE ${hasAny} LIMIT 1`)).length === 0) return;
  const changes = columns.map(({ column, isPlaceholder }) => sql`${column} = if(${isPlaceholder}, '', ${column})`);
  await db.run(sql`ALTER TABLE ${table} UPDATE ${list(changes)} WHERE ${hasAny} SETTINGS mutations_sync = 1`);
}

/** The caller holds the `settle` mutex. If it is cut short, it is simply run again. */
export function clearStoredPlaceholders({ store, hashUser }: Project, db: Db): Promise<BatchRecord & ReadView> {
  return inBatch(store, db, async ({ number }) => {
    for (const { node, name } of ["events", "copies"].flatMap((table) => localTablesOf(store, table)))
      await store.use("settle", (home) => clearTable(home, tableNamed(name), hashUser), node);
    // Online stores load themselves again, since these events now count for nobody, or for their impression's user.
    return { placeholdersCleared: true, rewrittenAt: number };
  });
}
