import { v4 as uuid } from "uuid";
import { type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";

// The commit log, stored in the table `ledger`. ClickHouse has no transactions, yet several processes must agree on
// facts such as "batch 12 is committed" or "revision 3 of feed@1 is this one".
//
// Invariant: each (kind, number) has at most one entry, and it never changes. A writer first stores its rows where no
// reader looks, and then publishes them by inserting one entry.
//
// Example: two builds both finish revision 3 and call `insertIfAbsent`. Both get the same entry back, and only one has
// `won`. The other's rows are never read.

export interface Entry<Value> {
  number: number;
  /** A random id of the attempt that wrote the entry. */
  owner: string;
  value: Value;
}

const MAX_TOKENS = 5;

/** Newest first. With `number`, only that entry. */
export async function readEntries<Value>(
  db: Db,
  kind: string,
  { number, limit = 1 }: { number?: number; limit?: number } = {},
): Promise<Entry<Value>[]> {
  const rows = await db.rows<Entry<string>>(sql`
    SELECT number, owner, value FROM ledger
    WHERE kind = ${kind} AND ${number === undefined ? sql`true` : sql`number = ${number}`}
    ORDER BY kind DESC, number DESC LIMIT ${limit}`);
  return rows.map((row) => ({ ...row, value: JSON.parse(row.value) }));
}

export async function readEntry<Value>(db: Db, kind: string, number?: number): Promise<Entry<Value> | undefined> {
  return (await readEntries<Value>(db, kind, { number }))[0];
}

/**
 * Lets exactly one of several racing writers insert, and returns what `read` then finds. They all send the same
 * deduplication token, and a table with a deduplication window keeps only the first insert.
 */
export async function insertOnce<Found>(
  token: string,
  read: () => Promise<Found | undefined>,
  insert: (settings: Sql) => Promise<void>,
): Promise<Found> {
  // A crash can record a token without its rows. All writers then move on to the same next token.
  for (let attempt = 0; attempt <= MAX_TOKENS; attempt++) {
    const found = await read();
    if (found !== undefined) return found;
    await insert(sql`insert_deduplicate = 1, insert_deduplication_token = ${`${token}/${attempt}`}`);
  }
  throw new Error(`The store did not take ${token}`);
}

/**
 * Writes an entry unless one with that kind and number exists. Returns the stored entry, and whether it is the
 * caller's.
 */
export async function insertIfAbsent<Value>(
  db: Db,
  kind: string,
  number: number,
  value: Value,
  owner: string = uuid(),
): Promise<Entry<Value> & { won: boolean }> {
  const entry = await insertOnce(
    `${kind}/${number}`,
    () => readEntry<Value>(db, kind, number),
    (settings) =>
      db.run(sql`
        INSERT INTO ledger (kind, number, owner, value) SETTINGS ${settings}
        VALUES (${kind}, ${number}, ${owner}, ${JSON.stringify(value)})`),
  );
  return { ...entry, won: entry.owner === owner };
}
