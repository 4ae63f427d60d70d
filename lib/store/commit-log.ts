import { v4 as uuid } from "uuid";
import { type Sql, sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";

export interface Entry<Value> {
  number: number;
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

/** Writes an entry unless one with that kind and number exists, and returns the one that stands. */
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
