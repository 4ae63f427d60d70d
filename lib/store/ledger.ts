import { v4 as uuid } from "uuid";
import { sql } from "../clickhouse/sql.ts";
import type { Db } from "../clickhouse/store.ts";

export interface Entry<Value> {
  number: number;
  owner: string;
  value: Value;
}

const MOST_TOKENS = 5;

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
 * Writes an entry unless one with that kind and number exists, and returns the one that stands. Writers that
 * race send the same deduplication token, and the table keeps only the first insert.
 */
export async function claim<Value>(
  db: Db,
  kind: string,
  number: number,
  value: Value,
  owner: string = uuid(),
): Promise<Entry<Value> & { won: boolean }> {
  // A crash can record a token without its row. All writers then move on to the same next token.
  for (let attempt = 0; attempt <= MOST_TOKENS; attempt++) {
    const entry = await readEntry<Value>(db, kind, number);
    if (entry) return { ...entry, won: entry.owner === owner };
    await db.run(sql`
      INSERT INTO ledger (kind, number, owner, value)
      SETTINGS insert_deduplicate = 1, insert_deduplication_token = ${`${kind}/${number}/${attempt}`}
      VALUES (${kind}, ${number}, ${owner}, ${JSON.stringify(value)})`);
  }
  throw new Error(`The ledger did not take entry ${number} of ${kind}`);
}
