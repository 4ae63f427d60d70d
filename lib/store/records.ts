import { isIn, type Sql, sql } from "../clickhouse/sql.ts";
import { type Db, toJsonLines } from "../clickhouse/store.ts";
import { FAR_FUTURE } from "../time/instant.ts";

/** Small JSON values that change, such as alerts and receipts. The last write of an id replaces the earlier ones. */
export interface Records<Value> {
  /** The values that had not ended by `since`. */
  read(db: Db, since: number): Promise<Value[]>;
  find(db: Db, ids: readonly string[]): Promise<Value[]>;
  /** The values with the highest ids, in descending order. */
  last(db: Db, count: number): Promise<Value[]>;
  write(db: Db, values: readonly Value[]): Promise<void>;
}

/** Each write has a higher version than all before it of its kind, even if the engine's clock has stepped back. */
export async function writeRecords(
  db: Db,
  kind: string,
  rows: readonly { id: string; value: string; ends_at?: number }[],
): Promise<void> {
  if (rows.length === 0) return;
  const { next: version } = await db.one<{ next: number }>(sql`
    SELECT greatest(max(version) + 1, toUnixTimestamp64Micro(now64(6))) AS next FROM records WHERE kind = ${kind}`);
  await db.insert("records", toJsonLines(rows.map((row) => ({ kind, version, ...row }))));
}

/** One kind of thing in the `records` table. `endOf` gives null for one that has no end yet. */
export function defineRecords<Value extends { id: string }>(
  kind: string,
  endOf: (value: Value) => number | null,
): Records<Value> {
  async function select(db: Db, ids: Sql, since: number, order = sql`id`): Promise<Value[]> {
    const values = await db.column<string>(sql`
      SELECT argMax(value, version) FROM records WHERE kind = ${kind} AND ${ids}
      GROUP BY id HAVING argMax(ends_at, version) > ${since} ORDER BY ${order}`);
    return values.map((value) => JSON.parse(value));
  }
  return {
    read: (db, since) => select(db, sql`true`, since),
    find: (db, ids) => select(db, isIn(sql`id`, ids), -1),
    last: (db, count) => select(db, sql`true`, -1, sql`id DESC LIMIT ${count}`),
    write: (db, values) =>
      writeRecords(
        db,
        kind,
        values.map((value) => ({ id: value.id, ends_at: endOf(value) ?? FAR_FUTURE, value: JSON.stringify(value) })),
      ),
  };
}
